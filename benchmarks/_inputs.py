"""Files for the `features` benchmark: skewed, correlated and weighted, unlike the tests' and the tuning's."""

from pathlib import Path

import numpy as np

from densemble.polarimetry.model import load_model
from densemble.polarimetry.reconstruct import reconstruct_file
from densemble.statistics.seeds import named_rng, named_seed
from densemble.storage.tables import write_table
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.to_file import simulate_file
from densemble.unfolding.spectrometer import simulate_data, simulate_monte_carlo

SOURCE = Source(power_law=1.7, degree=0.4, angle_deg=-25)


def nothing(size: int) -> None:
    """For a feature that makes its own input."""


def table(rows: int) -> None:
    rng = named_rng(0, "features", "table", rows)
    x, sigma = rng.beta(2, 6, rows), rng.uniform(0.5, 2, rows)
    y = rng.gamma(4, 1 + x)
    columns = {
        "x": x,
        "y": y,
        "z": rng.standard_t(5, rows) + 0.1 * y,
        "phi": rng.vonmises(0.4, x, rows),
        "weight": rng.uniform(0.2, 1, rows),
        "mass": 125 + 4 * rng.standard_cauchy(rows) + rng.normal(0, sigma),
        "sigma": sigma,
        "passed": 1.0 * (rng.logistic(size=rows) < 3 * x - 0.2 * y),
    }
    write_table(Path("table.csv"), {name: np.round(values, 7) for name, values in columns.items()})


def spectrometer(generated: int) -> None:
    rng = named_rng(0, "features", "spectrometer", generated)
    write_table(Path("simulation.parquet"), simulate_monte_carlo(rng, generated))
    write_table(Path("data.parquet"), simulate_data(rng, generated / 4))


def tracks(events: int) -> None:
    simulate_file("tracks.fits", SOURCE, Detector(), events, named_seed(0, "features", events))
    reconstruct_file("tracks.fits", "events.parquet", load_model())
    Path("observations.csv").write_text("observation,file\nsource,tracks.fits\n")
