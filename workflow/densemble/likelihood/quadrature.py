"""Nodes and weights for integrals over the true value, and the densities that blur it."""

from functools import cache
from typing import Any

import numpy as np

from densemble.likelihood.prior import TURN
from densemble.likelihood.terms import Focus

_FARTHEST = 1e12  # spreads from the centre; even a Cauchy has nothing beyond
_EDGE_SPREAD = 0.03
_LOGISTIC_UNIT = 0.6  # gives about the variance of a standard Gaussian


@cache
def _legendre(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes and weights on the interval from 0 to 1."""
    places, weights = np.polynomial.legendre.leggauss(order)
    return (places + 1) / 2, weights / 2


def rule(
    low: float, high: float, centre: float, spread: float, panels: int, order: int, edges: Any = ()
) -> tuple[Any, Any]:
    """Gauss–Legendre panels that widen with the distance from `centre`. Order 1 gives cells and midpoints.

    With `edges` there are about twice as many, which also end at each edge and narrow towards it.
    """
    ends = np.clip((np.array([low, high]) - centre) / spread, -_FARTHEST, _FARTHEST)
    edges = np.array([edge - centre for edge in edges if low < edge < high]) / spread
    if len(edges):
        nodes, weights = _rule_with_edges(ends, edges, 2 * panels, order)
    else:
        stretched, steps = _even_panels(np.arcsinh(ends), panels, order)
        nodes, weights = np.sinh(stretched), steps * np.cosh(stretched)
    return centre + spread * nodes, spread * weights


def _even_panels(breaks: np.ndarray, panels: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights in about so many panels, none of which crosses a break."""
    places, weights = _legendre(order)
    counts = np.maximum(np.round(np.diff(breaks) / np.ptp(breaks) * panels), 1).astype(int)
    steps = np.repeat(np.diff(breaks) / counts, counts)[:, None]
    starts = breaks[0] + np.cumsum(steps)[:, None] - steps
    return (starts + steps * places).ravel(), (steps * weights).ravel()


def _rule_with_edges(ends: np.ndarray, edges: np.ndarray, panels: int, order: int) -> tuple[Any, Any]:
    def stretch(x: np.ndarray) -> np.ndarray:
        return np.arcsinh(x) + np.arcsinh((x[:, None] - edges) / _EDGE_SPREAD).mean(axis=1)

    stretched, steps = _even_panels(stretch(np.r_[ends[0], edges, ends[1]]), panels, order)
    below, above = (np.full(len(stretched), end) for end in np.arcsinh(ends))
    for _ in range(50):
        middle = (below + above) / 2
        short = stretch(np.sinh(middle)) < stretched
        below, above = np.where(short, middle, below), np.where(short, above, middle)
    nodes = np.sinh(middle)
    slopes = 1 / np.hypot(1, nodes) + (1 / np.hypot(_EDGE_SPREAD, nodes[:, None] - edges)).mean(axis=1)
    return nodes, steps / slopes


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


def scattered_rule(focus: Focus, count: int = 1 << 17) -> tuple[np.ndarray, np.ndarray]:
    """Random nodes over all of a space that has too many dimensions for a grid, always the same."""
    whitened = np.random.default_rng(0).logistic(size=(count, len(focus.centre)))
    weights = (4 * np.cosh(whitened / 2) ** 2 * np.diag(focus.root) * _LOGISTIC_UNIT).prod(axis=1) / count
    return focus.centre + _LOGISTIC_UNIT * whitened @ focus.root.T, weights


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
