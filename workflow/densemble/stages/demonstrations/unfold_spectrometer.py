"""Unfold the toy spectrometer's data, and compare the result with its truth."""

from pathlib import Path

from densemble.settings import Settings
from densemble.stages import unfold
from densemble.storage.tables import write_table
from densemble.unfolding.settings import Specification, Unfolding
from densemble.unfolding.spectrometer import closure_table, true_totals
from densemble.unfolding.tables import unfolding_of


class Job(Settings):
    unfolding: Unfolding
    generated: int
    luminosity_ratio: float
    simulation: Path
    data: Path
    output: Path


def run(job: Job) -> None:
    ratio = job.unfolding.luminosity_ratio or job.luminosity_ratio
    tables = {"simulation": job.simulation, "data": job.data, "luminosity_ratio": ratio}
    settings = Specification.parse(job.unfolding.model_dump() | tables, "spectrometer.unfolding")
    model = unfolding_of(settings)
    luminosity = job.generated * job.luminosity_ratio
    truth = true_totals(model.cells_, list(model.projections_), model.terms_, luminosity)
    unfold.write_results(unfold.Job(settings=settings, output=job.output), model, truth)
    write_table(job.output / "closure.csv", closure_table(model.estimates_, truth, len(model.terms_)))
