"""Nodes and weights for integrals over the true value, and the densities that blur it."""

from functools import cache
from typing import Any

import numpy as np

from densemble.likelihood.prior import TURN
from densemble.likelihood.terms import Focus

_FARTHEST = 1e12  # spreads from the centre; even a Cauchy has nothing beyond


@cache
def _legendre(order: int) -> tuple[np.ndarray, np.ndarray]:
    """On the interval from 0 to 1."""
    places, weights = np.polynomial.legendre.leggauss(order)
    return (places + 1) / 2, weights / 2


def rule(low: float, high: float, centre: float, spread: float, panels: int, order: int) -> tuple[Any, Any]:
    """Gauss–Legendre panels that widen with the distance from `centre`. Order 1 gives cells and midpoints."""
    ends = np.arcsinh(np.clip((np.array([low, high]) - centre) / spread, -_FARTHEST, _FARTHEST))
    step = (ends[1] - ends[0]) / panels
    places, weights = _legendre(order)
    stretched = ends[0] + step * (np.arange(panels)[:, None] + places)
    return centre + spread * np.sinh(stretched).ravel(), (
        spread * step * weights * np.cosh(stretched)
    ).ravel()


def box_rule(box: np.ndarray, focus: Focus, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes (count, dimensions) in a box, which follow the focus axis by axis, as in Genz (1992)."""
    places, shares = _legendre(order)
    whitened, weights = np.empty((1, 0)), np.ones(1)
    for axis, ends in enumerate(box):
        centre, spread = focus.centre[axis] + whitened @ focus.root[axis, :axis], focus.root[axis, axis]
        low, high = (1 + np.tanh((ends[:, None] - centre) / spread / 2)) / 2
        uniform = (low[:, None] + np.outer(high - low, places)).clip(1e-15, 1 - 1e-15)
        weights = (np.outer(weights * spread * (high - low), shares) / (uniform * (1 - uniform))).ravel()
        whitened = np.c_[whitened.repeat(order, axis=0), np.log(uniform / (1 - uniform)).ravel()]
    return focus.centre + whitened @ focus.root.T, weights


def component_density(family: str, distance: np.ndarray, scale: np.ndarray, dof: Any = None) -> np.ndarray:
    """A Gaussian, Student-t or von Mises density at `distance` from its location, in that precision."""
    height = 1 / (np.sqrt(TURN) * scale)
    if family == "von-mises":
        from scipy.special import i0e

        distance, height = 2 * np.sin(distance / 2), 1 / (TURN * i0e(scale**-2))
    squared = (distance / scale.astype(distance.dtype)) ** 2
    if family == "student-t":
        from scipy.special import gammaln

        height = np.exp(gammaln((dof + 1) / 2) - gammaln(dof / 2)) / (np.sqrt(np.pi * dof) * scale)
        dof = dof.astype(distance.dtype)
        squared = (dof + 1) * np.log1p(squared / dof)
    # The floor, at 12 σ in single precision, keeps clear of subnormal numbers, which are slow.
    return np.exp(-np.minimum(squared, -1.6 * np.log(np.finfo(distance.dtype).tiny)) / 2) * height.astype(
        distance.dtype
    )
