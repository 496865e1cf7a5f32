"""A target asymmetry against x_B: in bins, directly and through the kernel, and as a curve."""

from pathlib import Path
from typing import Any

import numpy as np

from densemble.kde.harmonics import AzimuthalMoments
from densemble.kde.harmonics_tables import moments_table
from densemble.kde.settings import TargetExample
from densemble.kde.target import LUMINOSITY, TERM, planted_asymmetry, simulate_target
from densemble.plots.harmonics import plot_binnings
from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.storage.columns import join
from densemble.storage.tables import write_table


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
        {"method": np.full(len(model.parts_), f"{title}, {method}")} | moments_table(model)
        for title, models in panels.items()
        for method, model in models.items()
    ]
    table, curve = join(tables), fit(bandwidth=example.curve_bandwidth)
    write_table(job.output / "events.csv", events)
    write_table(job.output / "bins.csv", table | {"planted": planted_asymmetry(table["position"])})
    write_table(job.output / "curve.csv", moments_table(curve))
    panels["smooth curve"] = {"curve": curve}
    plot_binnings(job.output / "asymmetry.png", panels, planted_asymmetry, "x_B")
