"""The built-in shapes of signals and backgrounds, each normalised over a range in closed form."""

from collections.abc import Callable
from typing import Any

import casadi
import numpy as np

from densemble.likelihood.densities.special import log_normal_cdf, voigt, voigt_cdf

Span = tuple[float, float]
_ROOT_TURN = np.sqrt(2 * np.pi)


def _between(cdf: Callable[[Any], Any], span: Span, whole: Any = 1) -> Any:
    low, high = span
    return (cdf(high) if np.isfinite(high) else whole) - (cdf(low) if np.isfinite(low) else 0)


def _normal_cdf(x: Any) -> Any:
    return (1 + casadi.erf(x / np.sqrt(2))) / 2


def gaussian(y: Any, span: Span, location: Any, scale: Any) -> Any:
    """Like each shape here, this returns the logarithm of the density."""
    low, high = span
    # Mirrored if need be, so that a range in the upper tail keeps its precision.
    if np.isfinite(high - low):
        middle, half = -casadi.fabs((low + high) / 2 - location) / scale, (high - low) / 2 / scale
        inner = _between(lambda end: _normal_cdf((end - location) / scale), span)
        tail = casadi.exp(log_normal_cdf(middle + half)) - casadi.exp(log_normal_cdf(middle - half))
        mass = casadi.if_else(middle + half < -3, tail, inner)
    else:
        mass = _between(lambda end: _normal_cdf((end - location) / scale), span)
    return -(((y - location) / scale) ** 2) / 2 - casadi.log(_ROOT_TURN * scale * mass)


def cauchy(y: Any, span: Span, location: Any, scale: Any) -> Any:
    mass = _between(lambda end: casadi.atan((end - location) / scale) + np.pi / 2, span, np.pi)
    return casadi.log(scale / mass / (scale**2 + (y - location) ** 2))


def voigt_profile(y: Any, span: Span, location: Any, scale: Any, half_width: Any) -> Any:
    mass = _between(lambda end: voigt_cdf(end - location, half_width, scale), span)
    return casadi.log(voigt(y - location, half_width, scale) / mass)


def crystal_ball(
    y: Any,
    span: Span,
    location: Any,
    scale: Any,
    alpha: Any,
    n: Any,
    alpha_high: Any = None,
    n_high: Any = None,
) -> Any:
    """A Gaussian that turns into a power −n at `alpha` scales below its peak, and perhaps above it too."""

    def log_tail(depth: Any, start: Any, power: Any) -> Any:
        return -(start**2) / 2 - power * casadi.log1p(start / power * casadi.fmax(depth - start, 0))

    def beyond(depth: Any, start: Any, power: Any) -> Any:
        """The integral outwards from so many scales off the peak."""
        if start is None:
            return _ROOT_TURN * _normal_cdf(-depth)
        reach = power / start + casadi.fmax(depth - start, 0)
        core = _normal_cdf(-casadi.fmin(depth, start)) - _normal_cdf(-start)
        return casadi.exp(log_tail(depth, start, power)) * reach / (power - 1) + _ROOT_TURN * core

    whole = beyond(0, alpha, n) + beyond(0, alpha_high, n_high)

    def cdf(end: float) -> Any:
        t = (end - location) / scale
        return casadi.if_else(t < 0, beyond(-t, alpha, n), whole - beyond(t, alpha_high, n_high))

    t = (y - location) / scale
    height = casadi.if_else(t < -alpha, log_tail(-t, alpha, n), -(t**2) / 2)
    if alpha_high is not None:
        height = casadi.if_else(t > alpha_high, log_tail(t, alpha_high, n_high), height)
    return height - casadi.log(scale * _between(cdf, span, whole))


def exponential(y: Any, span: Span, rate: Any) -> Any:
    """exp(−rate × y). In a finite range the rate may have either sign."""
    low, high = span
    if not np.isfinite(high):
        return casadi.log(rate) - rate * (y - low)
    half = rate * (high - low) / 2
    # log(sinh(h) / h), by its series where the closed form cancels.
    size = casadi.fmax(casadi.fabs(half), 0.01)
    closed = size + casadi.log(-casadi.expm1(-2 * size) / (2 * size))
    excess = casadi.if_else(casadi.fabs(half) <= 0.01, half**2 / 6 - half**4 / 180, closed)
    return -rate * (y - (low + high) / 2) - excess - np.log(high - low)


def power_law(y: Any, span: Span, index: Any) -> Any:
    """y to the power −index."""
    return exponential(casadi.log(y), (np.log(span[0]), np.log(span[1])), index - 1) - casadi.log(y)


def chebyshev_series(y: Any, span: Span, *coefficients: Any) -> Any:
    """1 + Σ cₙ Tₙ(x), where x runs from −1 to 1 over the range."""
    x = (2 * y - span[0] - span[1]) / (span[1] - span[0])
    total, before, last = 1, 1, x
    for coefficient in coefficients:
        total, before, last = total + coefficient * last, last, 2 * x * last - before
    return total


def polynomial(y: Any, span: Span, *coefficients: Any) -> Any:
    mean = 1 + sum(c / (1 - order**2) for order, c in enumerate(coefficients, 1) if order % 2 == 0)
    return casadi.log(casadi.SX(chebyshev_series(y, span, *coefficients) / mean / (span[1] - span[0])))
