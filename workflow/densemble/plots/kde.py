"""A kernel density's marginals: each column alone, and each pair."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from densemble.errors import InputError
from densemble.kde.density import ClaraKDE
from densemble.plots.style import figure

MAX_COLUMNS = 5
# An outlier must not squeeze everything else into one pixel.
_TRIM = 0.002


def draw_density(path: Path, model: ClaraKDE) -> None:
    """Draw the first few columns; the histograms on the diagonal are the sample's."""
    count = min(model.n_features_in_, MAX_COLUMNS)
    with figure(path, 3.5 + 1.5 * count, 2 + 1.6 * count) as drawing:
        grid: Any = drawing.subplots(count, count, sharex="col", squeeze=False)
        for row, column in np.ndindex(count, count):
            axes, names = grid[row, column], model.columns_
            if column > row:
                axes.remove()
            else:
                plot_density(model, axes, list(dict.fromkeys([names[column], names[row]])))
                if row < count - 1:
                    axes.set_xlabel("")


def plot_density(model: ClaraKDE, axes: Axes, columns: str | Sequence[int | str] | None = None) -> Axes:
    """Draw the marginal of one column or of two; by default, of the first two."""
    marginal = model.marginal([columns] if isinstance(columns, str) else columns or model.columns_[:2])
    if marginal.n_features_in_ > 2:
        raise InputError("columns: a density is drawn against one column or two")
    (_draw_one if marginal.n_features_in_ == 1 else _draw_pair)(axes, marginal)
    axes.set_xlabel(str(marginal.columns_[0]))
    return axes


def _draw_one(axes: Axes, model: ClaraKDE) -> None:
    x = model.grid(400, _TRIM)[:, 0]
    edges = np.linspace(x[0], x[-1], int(np.clip(2 * len(model.weights_) ** 0.45, 10, 80)))
    counts = np.histogram(model.points_[:, 0], edges, weights=model.weights_)[0]
    axes.stairs(counts / np.diff(edges) / model.weights_.sum(), edges, fill=True, color="0.85")
    axes.plot(x, model.density(x))
    axes.set_ylabel("density")


def _draw_pair(axes: Axes, model: ClaraKDE, side: int = 70) -> None:
    points = model.grid(side, _TRIM)
    x, y, density = (values.reshape(side, side) for values in (*points.T, model.density(points)))
    axes.contourf(x, y, density, 10, cmap="Blues")
    axes.set_ylabel(str(model.columns_[1]))
