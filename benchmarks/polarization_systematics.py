"""`densemble polarization` on other detectors than the calibrated one: Geant4's, and a faulty one."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks._observations import plus_minus, reconstructed
from benchmarks._timing import reference_data
from densemble.polarimetry.events import EVENTS
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.storage.parquet import write_columns
from densemble.tracks.simulation.settings import Asymmetry, Detector, Source

FAULT = Asymmetry(stretch=0.04, angle_deg=20, x_gradient=0.006, energy_index=-1)


def _stored(folder, model, source, detector, events, seed):
    columns, path = reconstructed(model, source, detector, events, seed), folder / f"{seed}.parquet"
    write_columns(
        path,
        columns,
        EVENTS,
        {"model": model.hash, "thresholds": model.thresholds.model_dump(), "simulated": True},
    )
    return columns, path


def _geant4():
    for path in sorted((reference_data() / "geant4").glob("*.fits.gz")) if reference_data() else []:
        estimate = measure_polarization([path], Analysis(gas_only=True)).estimate
        degree, angle = (
            plus_minus(estimate.degree, estimate.degree_error),
            plus_minus(estimate.angle_deg, estimate.angle_error_deg, 1),
        )
        yield {
            "case": f"Geant4 {path.name.removesuffix('.fits.gz')}",
            "result": f"degree {degree} at {angle}°",
        }


def _planted(folder, model):
    detector = Detector(asymmetry=FAULT)
    _, source = _stored(folder, model, Source(power_law=3, degree=0.2, angle_deg=45), detector, 120_000, 31)
    _, flat = _stored(folder, model, Source(power_law=2), detector, 240_000, 32)
    for region, side in (((-5, 0, -5, 5), "left"), ((0, 5, -5, 5), "right")):
        for unpolarized, state in (((), "raw"), ((flat,), "subtracted")):
            estimate = measure_polarization(
                [source], Analysis(detector_region=region, unpolarized=unpolarized)
            ).estimate
            q, u = plus_minus(estimate.q, estimate.q_error), plus_minus(estimate.u, estimate.u_error)
            yield {"case": f"planted fault, {side} half, {state}", "result": f"q {q}, u {u} (true 0, 0.2)"}


def run():
    model = load_model()
    with TemporaryDirectory() as folder:
        return [*_geant4(), *_planted(Path(folder), model)]
