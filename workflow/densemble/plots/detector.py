"""A detector's real tracks beside its simulation's."""

from pathlib import Path

import numpy as np

from densemble.plots.style import COLOURS, figure
from densemble.polarimetry.detector.shapes import SHAPES, measure_shapes
from densemble.tracks.batch import Tracks


def draw_shapes(path: Path, real: Tracks, simulated: Tracks, threshold: int) -> None:
    """A histogram of the charge and of each shape. All but skew and curvature are logarithms."""
    tables = [np.column_stack(measure_shapes(tracks, threshold)) for tracks in (real, simulated)]
    measured, expected = (table[np.isfinite(table).all(axis=1)].T for table in tables)
    bins = int(np.clip(np.sqrt(measured.shape[1]) * 0.7, 10, 40))
    with figure(path, 9, 8) as drawing:
        panels = drawing.subplots(4, 4).ravel()
        for axes, name, seen, ours in zip(panels, ("charge", *SHAPES), measured, expected, strict=False):
            low, high = np.quantile(np.r_[seen, ours[: len(seen)]], [0.003, 0.997])
            edges = np.linspace(low, high, bins + 1)
            counts = np.histogram(seen, edges)[0]
            axes.stairs(
                np.histogram(ours, edges)[0] * len(seen) / len(ours),
                edges,
                color=COLOURS[1],
                label="simulated",
            )
            axes.errorbar(
                (edges[1:] + edges[:-1]) / 2, counts, np.sqrt(counts), fmt=".", ms=3, lw=0.8, label="real"
            )
            axes.set(xlabel=name if name in ("skew", "curvature") else f"ln {name}", ylabel="tracks")
        for axes in panels[1 + len(SHAPES) :]:
            axes.set_axis_off()
        panels[1 + len(SHAPES)].legend(*panels[0].get_legend_handles_labels(), loc="center")
