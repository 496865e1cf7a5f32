"""Azimuthal moments: overall, in bins, or as a curve with its error band."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from densemble.kde.harmonics import AzimuthalMoments
from densemble.plots.style import COLOURS, figure


def plot_moments(path: Path, model: AzimuthalMoments, along: str | None) -> None:
    names = [str(term) for term in model.terms_]
    columns = min(len(names), 2 if len(names) < 5 else 4) if model.parts_ else 1
    rows = -(-len(names) // columns) if model.parts_ else 1
    with figure(path, 1.5 + 3 * columns, 1 + 2 * rows) as drawing:
        if not model.parts_:
            axes = drawing.subplots()
            axes.errorbar(model.overall_.values, names, xerr=model.overall_.errors, fmt="o")
            axes.axvline(0, color="0.7", linewidth=0.8, zorder=0)
            axes.set_xlabel("amplitude")
            return
        for index, name in enumerate(names):
            axes = drawing.add_subplot(rows, columns, index + 1, xlabel=along, ylabel=name)
            _draw(axes, model, index, COLOURS[0])


def plot_binnings(
    path: Path,
    panels: Mapping[str, Mapping[str, AzimuthalMoments]],
    truth: Callable[[np.ndarray], np.ndarray],
    along: str,
) -> None:
    """The first term of several fits in each titled panel, against the truth."""
    with figure(path, 0.6 + 2.3 * len(panels), 2.8) as drawing:
        grid = drawing.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (title, models) in zip(grid, panels.items(), strict=True):
            for place, (label, model) in enumerate(models.items()):
                colour = COLOURS[model.bandwidth_ is not None]
                _draw(axes, model, 0, colour, label=label, markerfacecolor="none" if place else colour)
            axes.set(title=title, xlabel=along)
        x = np.linspace(*grid[0].get_xlim())
        for axes in grid:
            axes.plot(x, truth(x), "k--", linewidth=1, label="planted", scalex=False)
        grid[0].set_ylabel(f"A_UT {model.terms_[0]}")
        grid[0].legend(loc="lower right")


def _draw(axes: Axes, model: AzimuthalMoments, term: int, colour: str, **style: Any) -> None:
    x, values, errors = np.transpose([(p.position, p.values[term], p.errors[term]) for p in model.parts_])
    axes.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    if model.edges_ is None:
        axes.fill_between(x, values - errors, values + errors, color=colour, alpha=0.25, linewidth=0)
        axes.plot(x, values, color=colour, **style)
    else:
        axes.errorbar(x, values, errors, fmt="o", color=colour, markersize=4, linewidth=1, **style)
