"""An unfolding's moments against each variable, its pulls and its correlation matrix."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from densemble.errors import InputError
from densemble.plots.style import COLOURS, figure
from densemble.unfolding.estimates import derived
from densemble.unfolding.estimator import BasisUnfolding


def draw_unfolding(folder: Path, model: BasisUnfolding, true_totals: np.ndarray | None = None) -> None:
    """Write three figures. `true_totals`, if known, are each cell's sums of 1, terms and variables."""
    _draw_moments(folder / "moments.png", model, true_totals)
    _draw_pulls(folder / "pulls.png", model, true_totals)
    _draw_correlation(folder / "correlation.png", model)


def plot_unfolding(
    model: BasisUnfolding, axes: Axes, quantity: str = "yield", variable: str | None = None
) -> Axes:
    """Draw the yield, a term's moment or a mean against a measured variable, by default the first."""
    projections = model.projections_ or {"all events": model.overall_}
    variable = variable or next(iter(projections))
    for given, known in ((quantity, model.estimates_.names), (variable, projections)):
        if given not in known:
            raise InputError(f"{given!r} is not one of {', '.join(known)}")
    estimates, x = projections[variable], _places(model, variable)
    row = estimates.names.index(quantity)
    y, total = estimates.values[:, row], estimates.total_errors[:, row]
    axes.errorbar(x, y, total, fmt="none", color=COLOURS[5], linewidth=5, label="with systematic")
    axes.errorbar(x, y, estimates.errors[:, row], fmt="o", markersize=3, color="k", label="unfolded")
    axes.set(xlabel=variable, ylabel=f"2⟨{quantity}⟩" if 0 < row <= len(model.terms_) else quantity)
    return axes


def _places(model: BasisUnfolding, variable: str) -> np.ndarray:
    """Each bin's mean of the variable or, for a histogram, its middle."""
    if not model.projections_:
        return np.zeros(1)
    estimates = model.projections_[variable]
    means = estimates.values[:, 1 + len(model.terms_) :]
    if means.size:
        return means[:, list(model.projections_).index(variable)]
    return np.mean(model.cells_.boxes, axis=0)[:, 0]


def _draw_moments(path: Path, model: BasisUnfolding, true_totals: np.ndarray | None) -> None:
    shown, variables = 1 + len(model.terms_), list(model.projections_) or ["all events"]
    with figure(path, max(1.5 + 1.9 * len(variables), 4.5), 1.2 + 1.5 * shown) as drawing:
        grid = drawing.subplots(shown, len(variables), sharex="col", sharey="row", squeeze=False)
        for (row, axis), axes in np.ndenumerate(grid):
            plot_unfolding(model, axes, model.estimates_.names[row], variables[axis]).label_outer()
            if true_totals is not None:
                x, cube = _places(model, variables[axis]), true_totals.reshape(*model.cells_.shape, -1)
                totals = np.moveaxis(cube, axis, 0).reshape(len(x), -1, cube.shape[-1]).sum(axis=1)
                truth = derived(totals, len(model.terms_))[:, row]
                axes.plot(x, truth, "--", color=COLOURS[1], linewidth=1, label="truth")
        drawing.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)


def _draw_pulls(path: Path, model: BasisUnfolding, true_totals: np.ndarray | None) -> None:
    estimates, pulls = model.estimates_, {}
    if true_totals is not None:
        residuals = estimates.values - derived(true_totals, len(model.terms_))
        pulls["(result − truth) / statistical error"] = residuals / estimates.errors
        pulls["(result − truth) / total error"] = residuals / estimates.total_errors
    elif estimates.shift is not None:
        pulls["shift on the richer basis / statistical error"] = estimates.shift / np.maximum(
            estimates.errors, 1e-300
        )
    # Without terms the means are all that there is to see; with them, one mean stands for the others.
    shown = min(len(estimates.names), 2 + len(model.terms_))
    with figure(path, 6.5, 0.9 + 1.1 * shown) as drawing:
        grid = drawing.subplots(shown, sharex=True, squeeze=False)[:, 0]
        for index, axes in enumerate(grid):
            axes.axhspan(-1, 1, color="0.92")
            for label, values in pulls.items():
                axes.plot(values[:, index], "o", markersize=2.5, label=label)
            axes.set_ylabel(estimates.names[index])
        grid[-1].set_xlabel("cell")
        grid[-1].xaxis.get_major_locator().set_params(integer=True)
        if pulls:
            drawing.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
        else:
            drawing.suptitle("No pulls: there is neither a truth nor a richer basis to compare with")


def _draw_correlation(path: Path, model: BasisUnfolding) -> None:
    estimates, shown = model.estimates_, 1 + len(model.terms_)
    order = np.arange(estimates.values.size).reshape(estimates.values.shape)[:, :shown].T.ravel()
    covariance, cells = estimates.full_covariance[np.ix_(order, order)], len(estimates.values)
    errors = np.sqrt(np.diag(covariance))
    with figure(path, 5.4, 4.5) as drawing:
        axes = drawing.subplots()
        correlation = covariance / np.outer(errors, errors)
        # The diagonal says nothing, and would leave no colours for the rest.
        np.fill_diagonal(correlation, np.nan)
        reach = np.nanmax(np.abs(correlation), initial=0.01)
        image = axes.imshow(correlation, cmap="RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest")
        middles = (np.arange(shown) + 0.5) * cells - 0.5
        axes.set_xticks(middles, estimates.names[:shown])
        axes.set_yticks(middles, estimates.names[:shown], rotation=90, va="center")
        axes.set_xlabel(f"each quantity in its {cells} cells")
        drawing.colorbar(image, label="correlation")
