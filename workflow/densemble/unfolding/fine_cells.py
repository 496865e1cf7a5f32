"""The bases of a regularised solution: cells finer than the resolution, which reach beyond the ranges."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densemble.statistics.cells import Cells
from densemble.unfolding.basis import Basis
from densemble.unfolding.design import Design, parents_of
from densemble.unfolding.events import Simulation, stack
from densemble.unfolding.resolution import MeasuredAxis
from densemble.unfolding.settings import Unfolding

MAX_REGULARISED = 1200  # functions
# A regularised solution has this many cells to a resolution, as long as one axis has no more than are ample.
_FINE_PER_RESOLUTION, _AMPLE_FINE = 1.5, 160
_MIGRATION = 3.5  # resolutions
_ENOUGH_FOR_CUTS = 500_000


def fine_design(
    design: Design, settings: Unfolding, simulation: Simulation, axes: Sequence[MeasuredAxis]
) -> Design | None:
    """The design on fine cells, or None if even the coarsest would be too many."""
    report, own_cells = design.report, any(v.measured_limits for v in settings.variables)
    if simulation.relative_errors is not None:
        fits = max(len(report.cells), len(design.test.cells)) <= MAX_REGULARISED
        ratio = Basis.on(report.cells, report.names, report.functions, np.mean(report.cells.boxes, axis=0))
        return replace(design, ratio=ratio) if fits else None
    step = 1 + len(simulation.weights) // _ENOUGH_FOR_CUTS
    points = stack(simulation.generated.variables, slice(None, None, step), len(simulation.weights[::step]))
    cells, numbers = report.cells, np.arange(len(report.cells))
    if settings.background != "subtract":
        cells, numbers = _guarded(report.cells, axes, points)
    blurs, room = blur(report.cells, axes), (_AMPLE_FINE if len(axes) == 1 else 2 * _AMPLE_FINE) / len(cells)
    splits = np.ceil(_FINE_PER_RESOLUTION / np.maximum(np.median(blurs, axis=0), 1e-9)).clip(2, 8).astype(int)
    while splits.prod() > max(room / math.sqrt(len(report.functions)), 1):
        splits[splits.argmax()] -= 1
    for axis, parts in enumerate(splits):
        cells = cells.split_evenly(axis, parts, points) if parts > 1 else cells
    ratio = Basis.on(cells, report.names, report.functions, points)
    test = replace(
        design.test if own_cells else ratio, functions=report.functions, smoothing=design.test.smoothing
    )
    if max(len(cells), len(test.cells)) * len(report.functions) > MAX_REGULARISED:
        return None
    sidebands = settings.background == "fit" or (settings.background is None and not own_cells)
    return replace(
        design, ratio=ratio, test=test, parents=parents_of(numbers, report, ratio), sidebands=sidebands
    )


def blur(cells: Cells, axes: Sequence[MeasuredAxis]) -> np.ndarray:
    """The resolution over the width, for each cell and axis."""
    low, high = cells.boxes
    resolutions = [axis.resolution(centres) for axis, centres in zip(axes, (low + high).T / 2, strict=True)]
    return np.transpose(resolutions) / np.maximum(high - low, 1e-300)


def _guarded(cells: Cells, axes: Sequence[MeasuredAxis], points: np.ndarray) -> tuple[Cells, np.ndarray]:
    """The tree with more cells beyond each wall, and each one's old number; len(cells) for a new one."""
    guarded = Cells(cells.low.copy(), cells.high.copy())
    margins: list[tuple[int, int]] = []
    widths = (cells.boxes[1] - cells.boxes[0])[[0, -1]]
    for level, (axis, cuts) in enumerate(zip(axes, cells.cuts, strict=True)):
        walls = np.array([cells.low[level], cells.high[level]])
        simulated = [walls[0] - points[:, level].min(), points[:, level].max() - walls[1]]
        reach = np.minimum(_MIGRATION * axis.resolution(walls), simulated)
        counts = np.round(reach / widths[:, level]).clip(1, 4 if len(axes) == 1 else 1).astype(int) * (
            reach > 0
        )
        below = np.linspace(walls[0] - reach[0], walls[0], counts[0] + 1) if counts[0] else walls[:1]
        above = np.linspace(walls[1], walls[1] + reach[1], counts[1] + 1) if counts[1] else walls[1:]
        rows = np.c_[np.tile(below[1:], (len(cuts), 1)), cuts, np.tile(above[:-1], (len(cuts), 1))]
        parents = np.pad(np.arange(len(cuts)).reshape(cells.shape[:level]), margins, "edge") if level else 0
        guarded.low[level], guarded.high[level] = below[0], above[-1]
        guarded = guarded.split_at(level, rows[np.ravel(parents)])
        margins.append((counts[0], counts[1]))
    numbers = np.pad(np.arange(len(cells)).reshape(cells.shape), margins, constant_values=len(cells))
    return guarded, numbers.ravel()
