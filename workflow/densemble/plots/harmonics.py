"""Azimuthal moments: overall, in bins, or as a curve with its error band."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from densemble.kde.harmonics import AzimuthalMoments
from densemble.plots.style import COLOURS, figure
from densemble.statistics.terms import parse_terms


def draw_moments(path: Path, model: AzimuthalMoments) -> None:
    """A panel for each term along the variable, or one panel of the whole sample's moments."""
    panels: list[str | None] = [str(term) for term in model.terms_] if model.parts_ else [None]
    columns = min(len(panels), 2 if len(panels) < 5 else 4)
    rows = -(-len(panels) // columns)
    with figure(path, 1.5 + 3 * columns, 1 + 2 * rows) as drawing:
        for place, term in enumerate(panels, 1):
            plot_moments(model, drawing.add_subplot(rows, columns, place), term)


def plot_moments(model: AzimuthalMoments, axes: Axes, terms: str | Sequence[str] | None = None) -> Axes:
    """Draw these terms, by default all: along the variable if there is one, and else side by side."""
    shown = parse_terms(terms) if terms else model.terms_
    values, errors = np.transpose([model[str(term)] for term in shown])
    if not model.parts_:
        axes.errorbar(values, [str(term) for term in shown], xerr=errors, fmt="o")
        axes.axvline(0, color="0.7", linewidth=0.8, zorder=0)
        axes.set_xlabel("amplitude")
        return axes
    for term, colour in zip(shown, cycle(COLOURS)):
        _draw(axes, model, model.terms_.index(term), colour, label=str(term))
    axes.set(xlabel=model.along_name_, ylabel=str(shown[0]) if len(shown) == 1 else "amplitude")
    if len(shown) > 1:
        axes.legend()
    return axes


def draw_binnings(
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
