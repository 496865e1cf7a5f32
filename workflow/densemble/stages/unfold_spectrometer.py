"""Unfold the toy spectrometer's data, and compare the result with its truth."""

from densemble.stages import unfold
from densemble.storage.tables import write_table
from densemble.unfolding.spectrometer import closure_table, true_totals
from densemble.unfolding.tables import unfold_tables


class Job(unfold.Job):
    luminosity: float


def run(job: Job) -> None:
    model = unfold_tables(job.settings)
    truth = true_totals(model.cells_, list(model.projections_), model.terms_, job.luminosity)
    unfold.write_results(job, model, truth)
    write_table(job.output / "closure.csv", closure_table(model.estimates_, truth, len(model.terms_)))
