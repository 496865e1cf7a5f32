"""A fitted density over its data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from densemble.likelihood.densities.density import centre_and_spread
from densemble.likelihood.model import ANGULAR, DISCRETE, Model
from densemble.likelihood.prior import TURN
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import FitSample
from densemble.plots.style import COLOURS, figure
from densemble.storage.rounding import with_error
from densemble.table_fit import TableFit

_DATA: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 2.5, "linewidth": 0.8}
_STEPS = 12  # of the curve, in each bin


def draw_fit(path: Path, fit: TableFit) -> None:
    with figure(path, height=4.4) as drawing:
        # A posterior's mean is shrunk by the prior, so the means follow no curve that the fit could predict.
        if _is_histogram(fit) and not fit.sample.posteriors:
            plot_fit(fit, *drawing.subplots(2, sharex=True, height_ratios=(4, 1)))
        else:
            plot_fit(fit, drawing.subplots())


def plot_fit(fit: TableFit, axes: Axes, pulls: Axes | None = None) -> Axes:
    """Draw the fit over its data. For one column of measured values, `pulls` takes the bins' pulls."""
    sample, model, names, degrees = fit.sample, fit.model, fit.columns.values, fit.columns.degrees
    if _is_histogram(fit):
        _histogram(axes, None if sample.posteriors else pulls, fit, sample, model, names[0], degrees)
    elif model.density == "binomial" and model.covariates:
        _rates(axes, fit, sample, model, names[0])
    elif sample.dimensions > 1:
        _plane(axes, fit, sample, names)
    else:
        _classes(axes, fit, sample, names[0])
    lines = [f"{name} = {_parameter_text(fit, name, degrees)}" for name in fit.names[:9]]
    if goodness := fit.goodness():
        lines.append(
            f"χ² = {goodness.chi_squared:.1f} / {goodness.degrees_of_freedom}, p = {goodness.p_value:.2g}"
        )
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(lines) > 3 else {}
    axes.legend(title="\n".join(lines), alignment="left", **place)
    return axes


def _is_histogram(fit: TableFit) -> bool:
    posteriors = fit.sample.posteriors
    is_class = fit.model.density in DISCRETE or (posteriors and posteriors.family == "softmax")
    return fit.sample.dimensions == 1 and not is_class


def _parameter_text(fit: Fit, name: str, degrees: bool) -> str:
    value, error = fit[name]
    if degrees and name in ("location", "angle"):
        return with_error(np.degrees(value), np.degrees(error), unit="°")
    return with_error(value, error)


def _histogram(
    axes: Axes, below: Axes | None, fit: Fit, sample: FitSample, model: Model, name: str, degrees: bool
) -> None:
    period = {"polarization": np.pi}.get(model.density, TURN) if model.density in ANGULAR else 0.0
    low, high = _window(fit, sample, model, period)
    period = max(period, high - low) if period else 0.0
    values = low + (sample.values[:, 0] - low) % period if period else sample.values[:, 0]
    edges = np.linspace(low, high, int(np.clip(2.5 * fit.effective_events**0.4, 8, 80)) + 1)
    counted = not period and model.is_custom and not (values % 1).any() and high - low < 200
    if counted:
        edges = np.arange(np.ceil(low) - 0.5, high + 1)
    total = sample.weights.sum() if model.is_extended else len(sample)
    weights = sample.shares * total
    counts, squares = (np.histogram(values, edges, weights=each)[0] for each in (weights, weights**2))
    steps = 1 if counted else _STEPS
    step = (edges[1] - edges[0]) / steps
    places = edges[0] + step * (np.arange(len(counts) * steps) + 0.5)
    folds = TURN / period if period and not model.range else 1.0
    scale, unit = total * (edges[1] - edges[0]), 180 / np.pi if degrees else 1.0
    curve = expected = scale * folds * _averaged(fit, sample, places)
    if sample.is_exact and not (period or counted or model.covariates):
        # Integrals, so that a peak narrower than a step is neither lost nor drawn too high.
        curve = expected = scale * fit.shares(np.linspace(low, high, len(places) + 1)) / step
    label = "point predictions" if sample.posteriors else "data"
    middles = (edges[1:] + edges[:-1]) / 2 * unit
    axes.errorbar(middles, counts, np.sqrt(squares), label=label, **_DATA)
    axes.plot(places * unit, curve, label="fit" if sample.is_exact else "fitted true density")
    for label, component in fit.components(places).items():
        axes.plot(places, scale * component, "--", linewidth=1, label=label)
    if sample.noise is not None:
        expected = scale * folds * _blurred(fit, sample, model, places)
        axes.plot(places * unit, expected, "--", label="with the noise")
    axes.set_ylabel("rows per bin" if np.ptp(weights) == 0 else "weighted rows per bin")
    axes.set_ylim(0 if counts.min() >= 0 else None)
    if below:
        expected = expected.reshape(-1, steps).mean(axis=1)
        # Each bin's own mean weight where it has rows, since weights may go with the value.
        typical = np.divide(squares, counts, out=np.full(len(counts), (weights**2).mean()), where=counts > 0)
        variance = np.maximum(expected, typical) * typical
        if weights.min() < 0:
            variance = np.maximum(squares, (weights**2).mean())
        below.bar(middles, (counts - expected) / np.sqrt(variance), middles[1] - middles[0])
        below.axhline(0, color="black", linewidth=0.6)
        below.set_ylabel("pull")
    (below or axes).set_xlabel(f"{name} ({'degrees' if degrees else 'radians'})" if period else name)


def _window(fit: Fit, sample: FitSample, model: Model, period: float) -> tuple[float, float]:
    low, high = model.range or (-np.inf, np.inf)
    if np.isfinite(high - low):
        return low, high
    if model.density == "von-mises":
        half = min(np.pi, 8 / np.sqrt(max(fit["concentration"][0], 1)) + (0 if sample.is_exact else np.pi))
        return fit["location"][0] - half, fit["location"][0] + half
    if period:
        return -period / 2, period / 2
    (centre,), (spread,) = centre_and_spread(sample)
    return max(sample.values.min(), centre - 6 * spread), min(sample.values.max(), centre + 6 * spread)


def _averaged(fit: Fit, sample: FitSample, places: np.ndarray, **options: bool) -> np.ndarray:
    """The density, averaged over the rows' covariates."""
    few = sample.thinned(200)
    if not sample.covariates.shape[1]:
        return fit.density(places, **options)
    values = np.concatenate([places] * len(few))
    return few.shares @ fit.density(values, few.covariates.repeat(len(places), axis=0), **options).reshape(
        len(few), -1
    )


def _blurred(fit: Fit, sample: FitSample, model: Model, places: np.ndarray) -> np.ndarray:
    """The density of measured values, at evenly spaced places."""
    step, few = places[1] - places[0], sample.thinned(200)
    sigma = np.clip(few.noise / step, 0.5, 2 * len(places))
    reach = int(5 * sigma.max()) + 1
    true = _averaged(fit, sample, places[0] + step * np.arange(-reach, len(places) + reach), truncated=False)
    kernel = few.shares @ (np.exp(-((np.arange(-reach, reach + 1) / sigma) ** 2) / 2) / sigma) / np.sqrt(TURN)
    blurred = np.convolve(true, kernel, "valid")
    return blurred / (blurred.sum() * step) if model.range else blurred


def _rates(axes: Axes, fit: Fit, sample: FitSample, model: Model, name: str) -> None:
    """Observed rates against the only covariate, or against the linear predictor of several."""
    slopes, single = fit.values[1:], len(model.covariates) == 1
    along = sample.covariates[:, 0] if single else fit.values[0] + sample.covariates @ slopes
    trials = np.ones(len(sample)) if sample.trials is None else sample.trials
    successes = sample.posteriors.weight[:, 1] if sample.posteriors else sample.values[:, 0]
    levels = np.unique(along)
    if len(levels) > 30:
        levels = np.quantile(along, np.linspace(0, 1, 16)[:-1])
    group, weights = np.searchsorted(levels, along, "right") - 1, sample.shares
    parts = (trials, trials * along, successes, weights * trials)
    sums = np.array([np.bincount(group, weights * part) for part in parts], np.float64)
    total, place, rate, squares = sums[:, sums[0] > 0]
    rate, events = rate / total, total**2 / squares
    # Wilson's interval, which is not empty at a rate of 0 or 1.
    middle = (rate * events + 0.5) / (events + 1)
    half = np.sqrt(np.maximum(rate * (1 - rate), 0) * events + 0.25) / (events + 1)
    label = "mean predicted probability" if sample.posteriors else "data"
    axes.errorbar(
        place / total, rate, np.abs([rate - middle + half, middle + half - rate]), label=label, **_DATA
    )
    places = np.linspace(along.min(), along.max(), 200)
    covariates = places if single else np.outer(places - fit.values[0], slopes / (slopes @ slopes))
    axes.plot(places, fit.density(np.ones(len(places)), covariates), label=f"{model.link} fit")
    axes.set(xlabel=model.covariates[0] if single else "linear predictor", ylabel=f"rate of {name}")


def _classes(axes: Axes, fit: Fit, sample: FitSample, name: str) -> None:
    if sample.posteriors:
        seen = sample.shares @ sample.posteriors.weight
    elif sample.trials is not None:
        rate = (sample.shares @ sample.values[:, 0]) / (sample.shares @ sample.trials)
        seen = np.array([1 - rate, rate])
    else:
        seen = np.bincount(sample.values[:, 0].astype(int), sample.shares, 2)
    classes = np.arange(len(seen))
    axes.bar(classes, _averaged(fit, sample, classes), color=COLOURS[5], label="fit")
    axes.errorbar(classes, seen, label="mean predicted probability" if sample.posteriors else "data", **_DATA)
    axes.set(xlabel=name, ylabel="share", xticks=classes)


def _plane(axes: Axes, fit: Fit, sample: FitSample, names: Sequence[str]) -> None:
    """The first two dimensions, with the contours that hold 68% and 95% of the fitted density."""
    few, (centre, spread) = sample.thinned(3000), centre_and_spread(sample)
    label = "point predictions" if sample.posteriors else "data"
    axes.scatter(
        few.values[:, 0], few.values[:, 1], 4, "black", alpha=0.35, linewidths=0, label=label, rasterized=True
    )
    grid = np.stack(
        np.meshgrid(*(centre[axis] + spread[axis] * np.linspace(-5, 5, 70) for axis in (0, 1))), -1
    )
    if "correlation_1_2" in fit.names:
        location, scale = (
            np.array([fit[f"{kind}_{axis}"][0] for axis in (1, 2)]) for kind in ("location", "scale")
        )
        correlation, (a, b) = fit["correlation_1_2"][0], np.moveaxis((grid - location) / scale, -1, 0)
        height = np.exp(-(a * a + b * b - 2 * correlation * a * b) / (2 - 2 * correlation**2))
    else:
        # A user's density has no marginal that is known, so further dimensions are held at their centres.
        points = np.c_[grid.reshape(-1, 2), np.tile(centre[2:], (grid[..., 0].size, 1))]
        height = _averaged(fit, sample, points).reshape(grid.shape[:2])
    levels = np.unique(np.quantile(height, [0.05, 0.32], method="inverted_cdf", weights=height))
    axes.contour(grid[..., 0], grid[..., 1], height, levels, colors=COLOURS[0])
    axes.plot([], [], color=COLOURS[0], label="fit: 68% and 95%")
    labels = names if len(names) > 1 else [f"{names[0]}_{axis}" for axis in (1, 2)]
    axes.set(xlabel=labels[0], ylabel=labels[1])
