"""Where a smooth curve along a variable is evaluated, and the kernel weights at each of its points."""

from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.kde import kernel
from densemble.kde.axes import Axis
from densemble.kde.sample import centre_and_spread
from densemble.statistics.arrays import finite
from densemble.statistics.sums import effective_events

MAX_POINTS = 1000
_TRIMMED = 0.005


def curve_bandwidth(x: np.ndarray, weights: np.ndarray, gamma: float = kernel.DEFAULT_GAMMA) -> float:
    """A half-width from the variable's distribution alone, so that the curve's noise cannot steer it."""
    spread = centre_and_spread(x, weights, Axis("along"))[1]
    return float(kernel.reference_half_width(np.array([spread]), effective_events(weights), gamma)[0])


def curve_points(points: Any, x: np.ndarray) -> np.ndarray:
    """The given positions, or so many evenly spaced over all of `x` but its far tails."""
    if np.ndim(points):
        return increasing(points, least=1)
    first, last = np.quantile(x, [_TRIMMED, 1 - _TRIMMED])
    return np.linspace(first, last, checked_count(points))


def kernel_window(
    x: np.ndarray, point: float, half_width: float, gamma: float = kernel.DEFAULT_GAMMA
) -> tuple[slice, np.ndarray]:
    """The rows of sorted `x` that a kernel at `point` reaches, and its height there."""
    rows = slice(np.searchsorted(x, point - half_width, "right"), np.searchsorted(x, point + half_width))
    return rows, kernel.pdf((x[rows] - point) / half_width, gamma)


def checked_count(count: int) -> int:
    if not 1 <= count <= MAX_POINTS:
        raise InputError(f"{count} bins or points are beyond the limits; use 1 to {MAX_POINTS}")
    return count


def increasing(values: Any, least: int) -> np.ndarray:
    positions = finite(values, "the edges or points")
    checked_count(len(positions) - least + 1)
    if (np.diff(positions) <= 0).any():
        raise InputError(
            f"the edges or points {', '.join(f'{p:g}' for p in positions)} do not increase; "
            "give increasing ones, or use fewer bins if the variable has few values"
        )
    return positions
