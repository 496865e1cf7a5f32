"""A sample made ready for the choice of bandwidths: free of units and of row order, with its ties found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densemble.errors import InputError
from densemble.kde.axes import Axis
from densemble.statistics.sums import effective_events

_QUARTILE_RANGE_PER_SIGMA = 1.349
# Values that differ only by the rounding of a subtraction or a change of units are ties.
_DECIMALS = 9
_FAR = 1e100


@dataclass(frozen=True)
class StandardSample:
    """Sorted points in units of `spread` about their median.

    Rows with equal `rows` are copies in a table that was repeated whole; those with equal `groups` are
    identical for any reason. `steps` is each axis's rounding step, or 0 if none of its values recur.
    """

    points: np.ndarray
    weights: np.ndarray
    order: np.ndarray
    axes: tuple[Axis, ...]
    spread: np.ndarray
    rows: np.ndarray
    groups: np.ndarray
    steps: np.ndarray

    @property
    def effective_points(self) -> float:
        return effective_events(np.bincount(self.rows, self.weights))


def standardise(points: np.ndarray, weights: np.ndarray, axes: Sequence[Axis]) -> StandardSample:
    used = np.flatnonzero(weights)
    if len(used) < 2:
        raise _single_point()
    weights = weights[used] / weights.max()
    centre, spread = np.transpose(
        [centre_and_spread(column, weights, axis) for column, axis in zip(points[used].T, axes, strict=True)]
    )
    points = np.round(np.clip((points[used] - centre) / spread, -_FAR, _FAR), _DECIMALS)
    order = np.lexsort((weights, *points.T))
    points, weights = points[order], weights[order]
    groups = np.concatenate([[0], np.cumsum((points[1:] != points[:-1]).any(axis=1))])
    copies = np.gcd.reduce(np.bincount(groups))
    rows = np.arange(len(points)) // copies
    if effective_events(np.bincount(rows, weights)) < 1.5:
        raise _single_point()
    scaled = tuple(
        Axis(axis.name, (axis.low - middle) / unit, (axis.high - middle) / unit, axis.periodic)
        for axis, middle, unit in zip(axes, centre, spread, strict=True)
    )
    steps = np.array([_rounding_step(column) for column in points[::copies].T])
    return StandardSample(points, weights, used[order], scaled, spread, rows, groups, steps)


def _single_point() -> InputError:
    return InputError(
        "the sample is a single effective point (one row holds nearly all the weight), "
        "so no bandwidth can be chosen; give a bandwidth, or check the weights"
    )


def centre_and_spread(values: np.ndarray, weights: np.ndarray, axis: Axis) -> tuple[float, float]:
    """The median, and a Gaussian's width from the quartiles or, if those coincide, from the variance."""
    if np.ptp(values) <= 8 * np.spacing(np.abs(values).max()):
        raise InputError(
            f"column {axis.name!r} is constant ({values[0]:g}), so no bandwidth can be chosen for it; "
            "leave it out, or give a bandwidth"
        )
    if axis.periodic:
        # Put the seam opposite the mean direction, so that a peak across it is not taken for a wide one.
        mean = np.angle(weights @ np.exp(2j * math.pi * values / axis.repeat)) * axis.repeat / (2 * math.pi)
        values = Axis(axis.name, mean - axis.repeat / 2, mean + axis.repeat / 2, periodic=True).fold(values)
    # The small offset keeps a quantile off the boundary between two points, where rounding would decide.
    shares = np.array([0.25, 0.5, 0.75]) + 1e-10
    lower, median, upper = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    spread = (upper - lower) / _QUARTILE_RANGE_PER_SIGMA
    if spread <= 8 * np.spacing(abs(median)):
        spread = math.sqrt(np.average((values - median) ** 2, weights=weights))
    return median, spread


def _rounding_step(values: np.ndarray) -> float:
    gaps = np.diff(np.unique(values))
    # A low quantile, not the least gap: a few values are often typed with another last digit.
    return float(np.quantile(gaps, 0.1, method="lower")) if 0 < len(gaps) < len(values) - 1 else 0.0
