"""A toy polarized target's planted asymmetry against x_B: in bins, through the kernel, and as a curve."""

from pathlib import Path
from typing import Any

import numpy as np

from densemble.kde.harmonics import AzimuthalMoments
from densemble.kde.settings import TargetExample
from densemble.plots.harmonics import draw_binnings
from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.storage.columns import join
from densemble.storage.tables import write_table

LUMINOSITY = (0.6, 0.4)
TERM = "sin(phi-phi_S)"
_POLARIZATION = (0.8, -0.7)
_X_RANGE = (0.023, 0.3)


def planted_asymmetry(x: np.ndarray) -> np.ndarray:
    """A_UT of sin(φ − φ_S) against x_B."""
    return 0.05 + 1.5 * x


def simulate_target(rng: np.random.Generator, events: int) -> dict[str, np.ndarray]:
    """Events that an uneven acceptance kept, with the columns x, phi, phi_S and polarization."""
    # About a third pass the two rejections; the constant covers small samples' fluctuations.
    size = 5 * events + 500
    x = _X_RANGE[0] + np.ptp(_X_RANGE) * rng.beta(1.6, 4.5, size)
    phi, spin_angle = rng.uniform(0, 2 * np.pi, (2, size))
    polarization = rng.choice(_POLARIZATION, size, p=LUMINOSITY)
    rate = 1 + polarization * planted_asymmetry(x) * np.sin(phi - spin_angle)
    # The last term would fake the asymmetry in a plain moment.
    acceptance = 1 + 0.3 * np.cos(phi) - 0.2 * np.cos(2 * spin_angle) + 0.3 * np.sin(phi - spin_angle)
    kept = np.flatnonzero(rng.random(size) * 1.4 * 1.8 < rate * acceptance)[:events]
    return {"x": x[kept], "phi": phi[kept], "phi_S": spin_angle[kept], "polarization": polarization[kept]}


class Job(Settings):
    seed: int
    settings: TargetExample
    output: Path


def run(job: Job) -> None:
    example = job.settings
    events = simulate_target(named_rng(job.seed, "target"), example.events)
    angles = np.column_stack([events["phi"], events["phi_S"]])

    def fit(**parameters: Any) -> AzimuthalMoments:
        model = AzimuthalMoments(TERM, luminosity=LUMINOSITY, **parameters)
        return model.fit(angles, along=events["x"], polarization=events["polarization"])

    panels = {
        f"{bins} bins": {
            "direct": fit(bins=bins),
            "through the KDE": fit(bins=bins, bandwidth=example.bandwidth),
        }
        for bins in example.bins
    }
    tables = [
        {"method": np.full(len(model.parts_), f"{title}, {method}")} | model.columns()
        for title, models in panels.items()
        for method, model in models.items()
    ]
    table, curve = join(tables), fit(bandwidth=example.curve_bandwidth)
    write_table(job.output / "events.csv", events)
    write_table(job.output / "bins.csv", table | {"planted": planted_asymmetry(table["position"])})
    write_table(job.output / "curve.csv", curve.columns())
    panels["smooth curve"] = {"curve": curve}
    draw_binnings(job.output / "asymmetry.png", panels, planted_asymmetry, "x_B")
