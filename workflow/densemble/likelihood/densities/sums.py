"""A built-in shape, or a sum of them with a yield for each, started from the peaks that the data show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities import shapes
from densemble.likelihood.densities.density import Density, centre_and_spread
from densemble.likelihood.model import Model, Parameter
from densemble.likelihood.sample import FitSample

_PEAKS: dict[str, Callable[..., Any]] = {
    "gaussian": shapes.gaussian,
    "cauchy": shapes.cauchy,
    "voigt": shapes.voigt_profile,
    "crystal-ball": shapes.crystal_ball,
    "double-crystal-ball": shapes.crystal_ball,
}
# Beyond this power a Crystal Ball's tail is an exponential, and the likelihood flat.
_STEEPEST_TAIL = 100.0


class _Unknown(NamedTuple):
    """A parameter's start and bounds. `unit` is about the error that one event would give it."""

    start: float
    unit: float
    lower: float = -np.inf
    upper: float = np.inf


class _Peak(NamedTuple):
    location: float
    width: float
    share: float


def sum_of_shapes(model: Model, sample: FitSample) -> Density:
    span, total = model.range or (-np.inf, np.inf), float(sample.weights.sum())
    peaks = _peaks(model, sample)
    rest = max(1 - sum(peak.share for peak in peaks.values()), 0.1) / max(len(model.shapes) - len(peaks), 1)
    functions, unknowns = {}, {}
    for label, shape in model.shapes.items():
        if label in peaks:
            functions[label], own = _PEAKS[shape], _peak_unknowns(shape, peaks[label])
        else:
            functions[label], own = _background(shape, span, sample)
        if model.is_extended:
            share = peaks[label].share if label in peaks else rest
            own = {"yield": _Unknown(total * share, total * np.sqrt(share), 0), **own}
        unknowns[label] = own

    start, unit, lower, upper = np.array([each for own in unknowns.values() for each in own.values()]).T
    z, y = casadi.SX.sym("z", len(start)), casadi.SX.sym("y")
    symbols = iter(casadi.vertsplit(start + unit * z))
    parameters: dict[str, Any] = {}
    logs, yields, positive = {}, {}, []
    for label, own in unknowns.items():
        named = {name: next(symbols) for name in own}
        parameters |= {_full_name(model, label, name): symbol for name, symbol in named.items()}
        yields[label] = named.pop("yield", 1)
        logs[label] = functions[label](y, span, *named.values())
        if functions[label] is shapes.polynomial and named:
            checks = np.linspace(*span, 8 * len(named) - 6)
            positive += [shapes.chebyshev_series(check, span, *named.values()) for check in checks]
    # Taking the largest out of the sum keeps the tails from underflowing.
    largest = casadi.mmax(casadi.vertcat(*logs.values()))
    log_sum = largest + casadi.log(sum(yields[label] * casadi.exp(logs[label] - largest) for label in logs))
    centre, spread = centre_and_spread(sample)
    return Density(
        z,
        y,
        log_sum,
        parameters,
        np.zeros(len(start)),
        centre,
        spread,
        lower=np.where(_may_be_negative(model, parameters), -np.inf, (lower - start) / unit),
        upper=(upper - start) / unit,
        reach=0.25,
        positive=casadi.vertcat(*positive) if positive else None,
        log_total=casadi.log(casadi.SX(sum(yields.values()))),
        components={label: yields[label] * casadi.exp(logs[label]) for label in logs}
        if len(logs) > 1
        else {},
    )


def _may_be_negative(model: Model, parameters: dict[str, Any]) -> list[bool]:
    """The yields to which the user gave a negative lower bound."""
    lowest = {name: model.parameters.get(name, Parameter()).lower or 0 for name in parameters}
    return [name.endswith("_yield") and bound < 0 for name, bound in lowest.items()]


def _full_name(model: Model, label: str, name: str) -> str:
    return f"{label}_{name}" if model.is_extended else name


def _peak_unknowns(shape: str, peak: _Peak) -> dict[str, _Unknown]:
    rarity = peak.share**-0.5
    # Without a floor, a spike on one row would make the likelihood infinite.
    width = _Unknown(peak.width, peak.width * rarity, 1e-3 * peak.width)
    unknowns = {"location": _Unknown(peak.location, width.unit), "scale": width}
    if shape == "voigt":
        unknowns["half_width"] = _Unknown(peak.width / 2, width.unit, 0)
    for side in {"crystal-ball": [""], "double-crystal-ball": ["_low", "_high"]}.get(shape, []):
        unknowns[f"alpha{side}"] = _Unknown(1.5, 2 * rarity, 0.05, 10)
        unknowns[f"n{side}"] = _Unknown(3, 4 * rarity, 1.01, _STEEPEST_TAIL)
    return unknowns


def _background(
    shape: str, span: shapes.Span, sample: FitSample
) -> tuple[Callable[..., Any], dict[str, _Unknown]]:
    if shape == "exponential":
        return shapes.exponential, {"rate": _rate(sample.values[:, 0], sample, span)}
    if shape == "power-law":
        rate = _rate(np.log(sample.values[:, 0]), sample, (np.log(span[0]), np.log(span[1])))
        return shapes.power_law, {"index": _Unknown(rate.start + 1, rate.unit, rate.lower + 1)}
    degree = 0 if shape == "uniform" else int(shape.removeprefix("polynomial"))
    return shapes.polynomial, {f"c{order}": _Unknown(0, 1) for order in range(1, degree + 1)}


def _rate(values: np.ndarray, sample: FitSample, span: shapes.Span) -> _Unknown:
    """Roughly the exponential that has the values' mean."""
    mean = np.average(values, weights=np.abs(sample.shares))
    below, above = mean - span[0], span[1] - mean
    if not min(below, above) > 0:
        raise InputError("all the values lie on one end of the range, so they have no slope to fit")
    return _Unknown(1 / below - 1 / above, 1 / below + 1 / above, -np.inf if np.isfinite(above) else 0)


def _peaks(model: Model, sample: FitSample) -> dict[str, _Peak]:
    """Peaks that the user placed claim their bumps first; others take the strongest left, in rising order."""
    labels = [label for label, shape in model.shapes.items() if shape in _PEAKS]
    (centre,), (spread,) = centre_and_spread(sample)
    whole = _Peak(centre, spread, 1 / len(model.shapes))
    candidates = _bumps(sample, centre, spread) if labels and len(model.shapes) > 1 else np.empty((0, 4))
    given = {label: model.parameters.get(_full_name(model, label, "location")) for label in labels}
    peaks: dict[str, _Peak] = {}
    for label in sorted(labels, key=lambda label: given[label] is None):
        place = given[label] or Parameter()
        low, high = (
            -np.inf if place.lower is None else place.lower,
            np.inf if place.upper is None else place.upper,
        )
        low, high = (low, high) if place.start is None else (place.start, place.start)
        near = candidates[np.abs(candidates[:, 0].clip(low, high) - candidates[:, 0]) <= candidates[:, 1]]
        if len(near):
            peak = _Peak(*near[near[:, 3].argmax(), :3])
            apart = np.abs(candidates[:, 0] - peak.location) > 2 * np.maximum(candidates[:, 1], peak.width)
            candidates = candidates[apart]
        elif peaks and given[label] is None:
            # No other bump: a second Gaussian is then meant for the tails of the first.
            last = [*peaks.values()][-1]
            peak = _Peak(last.location, 2.5 * last.width, last.share / 2)
        else:
            peak = (
                whole if len(model.shapes) == len(labels) else _Peak(centre, spread / 10, len(sample) ** -0.5)
            )
        scale = model.parameters.get(_full_name(model, label, "scale"), Parameter())
        width = scale.start or min(max(peak.width, scale.lower or 0), scale.upper or np.inf)
        peaks[label] = _Peak(float(np.clip(peak.location, low, high)), width, peak.share)
    free = [label for label in labels if given[label] is None]
    return peaks | dict(zip(free, sorted(peaks[label] for label in free), strict=True))


def _bumps(sample: FitSample, centre: float, spread: float) -> np.ndarray:
    """Windows of every width that hold more than both their neighbours: place, σ, share and significance."""
    low, high = sample.span[0].clip(centre - 50 * spread, centre + 50 * spread)
    # Bins finer than the values' rounding would each look like a peak.
    gaps = np.diff(np.unique(sample.thinned(20_000).values))
    bins = int(np.clip((high - low) / gaps.min(initial=np.inf) / 2, 16, 16_384))
    sums, squares = (
        np.r_[0, np.histogram(sample.values[:, 0], bins, (low, high), weights=weights)[0].cumsum()]
        for weights in (sample.shares, sample.shares**2)
    )
    found, step, one_row = [np.empty((0, 4))], (high - low) / bins, squares[-1] / len(sample)
    for width in np.unique((1.4 ** np.arange(30)).astype(int)):
        first = np.arange(width, bins - 2 * width + 1, max(width // 4, 1))
        ends = first + width * np.arange(-1, 3)[:, None]
        (left, middle, right), noise = np.diff(sums[ends], axis=0), np.diff(squares[ends], axis=0)
        excess = middle - (left + right) / 2
        significance = excess / np.sqrt([1, 2, 1] @ noise / 2 + one_row)
        rows = np.c_[
            low + step * (first + width / 2), np.full(len(first), step * width / 3), excess, significance
        ]
        found.append(rows[(significance > 3) & (middle > np.maximum(left, right))])
    return np.vstack(found)
