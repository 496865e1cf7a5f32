"""Intervals and significance for a degree, which is the length of a Gaussian vector (Rice's distribution)."""

from functools import cache

import numpy as np
from scipy import special

ONE_SIGMA = 0.6826894921370859
DETECTION_LEVEL = 0.99
_TRUE_DEGREES = np.concatenate([np.linspace(0, 5, 101), np.linspace(5.5, 40, 70)])


def radius(level: float) -> float:
    """The radius, in standard deviations, that holds this share of a two-dimensional Gaussian."""
    return float(np.sqrt(-2 * np.log1p(-level)))


def significance(distance: float) -> float:
    """The two-sided Gaussian equivalent of a vector `distance` standard deviations from the origin."""
    return abs(float(special.ndtri_exp(-(distance**2) / 2 - np.log(2))))


def degree_interval(degree: float, error: float, level: float = ONE_SIGMA) -> tuple[float, float]:
    """The true degrees that the measured one does not reject, with Feldman and Cousins's construction.

    Outcomes are ordered by the likelihood ratio, profiled over the angle. The interval starts at 0 exactly
    when the degree is no detection at this level, so changing to an upper limit then spoils no coverage.
    """
    true, reach, measured = _TRUE_DEGREES, _reach(level), degree / error
    if measured > true[-1] - reach[-1]:
        return degree - reach[-1] * error, degree + reach[-1] * error
    low = true[true + reach >= measured].min() if measured > reach[0] else 0.0
    if low:
        before = np.searchsorted(true, low) - 1
        low = np.interp(measured, (true + reach)[before : before + 2], true[before : before + 2])
    return float(low * error), float(np.interp(measured, true - reach, true) * error)


@cache
def _reach(level: float) -> np.ndarray:
    """For each true degree, the distance from it within which the measured one falls this often."""
    true = _TRUE_DEGREES
    near, far = np.zeros(len(true)), np.full(len(true), radius(level))
    for _ in range(24):
        reach = (near + far) / 2
        below, above = special.chndtr([np.maximum(true - reach, 0) ** 2, (true + reach) ** 2], 2, true**2)
        enough = above - below >= level
        near, far = np.where(enough, near, reach), np.where(enough, reach, far)
    return far
