"""Whole nodes of kernels at once, in one or two dimensions.

Within its support a kernel of whole γ is a polynomial. So a node whose kernels all cover a leaf of places
adds a polynomial there, which follows from the node's moments. Nothing is truncated: the sum stays exact.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import binom

from densemble.compiled import compiled
from densemble.kde.axes import Shape
from densemble.kde.tree import Tree

_MAX_GAMMA = 8
_FEWEST_POINTS, _FEWEST_PLACES = 20_000, 5_000
# Clear of the support's edge, where the polynomial's terms would cancel to less than their rounding.
_CLEARANCE = 1.1


class Expansion(NamedTuple):
    """Each node's Σ w εᵖ ηᵠ, for its kernels' offsets in half-widths, and one thread's room to work in."""

    moments: np.ndarray
    binomials: np.ndarray
    taylor: np.ndarray
    shifts: np.ndarray
    partial: np.ndarray
    polynomial: np.ndarray

    @classmethod
    def of(cls, moments: np.ndarray) -> "Expansion":
        terms, order = moments.shape[2], np.arange(moments.shape[2])
        shifts = np.ones((2, terms, terms))
        binomials = binom(order + order[:, None], order)
        return cls(moments, binomials, np.empty(terms + 2), shifts, *np.zeros((2, *moments.shape[1:])))


def node_moments(
    tree: Tree, weights: np.ndarray, half_width: np.ndarray, gamma: float, places: int
) -> np.ndarray | None:
    """The nodes' moments; None if plain sums are faster or the only way. One axis is padded to two."""
    if len(half_width) > 2 or gamma % 1 or gamma > _MAX_GAMMA:
        return None
    if len(weights) < _FEWEST_POINTS or places < _FEWEST_PLACES:
        return None
    terms = 2 * int(gamma) + 1
    moments = np.zeros((len(tree.child), terms if len(half_width) == 2 else 1, terms))
    _sum_moments(tree, weights, half_width, moments)
    return moments


@compiled(fastmath={"contract"})
def _sum_moments(tree: Tree, weights: np.ndarray, half_width: np.ndarray, moments: np.ndarray) -> None:
    points, _, start, stop, _, low, high = tree
    last, powers = len(half_width) - 1, np.ones(moments.shape[2])
    for node in range(len(moments)):
        if high[node, 0] - low[node, 0] > 2 * half_width[0]:
            continue
        for row in range(start[node], stop[node]):
            first = ((low[node, 0] + high[node, 0]) / 2 - points[row, 0]) / half_width[0]
            second = ((low[node, last] + high[node, last]) / 2 - points[row, last]) / half_width[last]
            for q in range(1, len(powers)):
                powers[q] = powers[q - 1] * second
            factor = weights[row]
            for p in range(moments.shape[1]):
                for q in range(len(powers)):
                    moments[node, p, q] += factor * powers[q]
                factor *= first


@compiled(fastmath={"contract"})
def absorb(expansion: Expansion, tree: Tree, node: np.uint64, places: Tree, leaf: int, shape: Shape) -> bool:
    """Add a node to the leaf's polynomial, unless the edge of some kernel comes near the leaf."""
    moments, _, _, shifts, partial, polynomial = expansion
    dimensions = len(shape.half_width)
    for fill in range(2):
        for d in range(dimensions):
            sources, targets = (
                (tree.low[node, d], tree.high[node, d]),
                (places.low[leaf, d], places.high[leaf, d]),
            )
            if not _shift(expansion, sources, targets, shape, d, fill == 1):
                return False
    partial[:] = 0
    rows, terms = polynomial.shape
    for p in range(rows):
        for k in range(rows - p):
            for q in range(terms):
                partial[p, q] += shifts[0, k, p] * moments[node, k, q]
        for k in range(terms):
            for q in range(terms):
                polynomial[p, q] += partial[p, k] * shifts[1, k, q]
    return True


@compiled(fastmath={"contract"})
def _shift(
    expansion: Expansion,
    sources: tuple[float, float],
    targets: tuple[float, float],
    shape: Shape,
    d: int,
    fill: bool,
) -> bool:
    """Whether each image of the targets is wholly covered or wholly missed, along one axis.

    With `fill`, make the matrix from the sources' moments to the coefficients about the targets' middle.
    """
    width, repeat, wall = shape.half_width[d], shape.repeat[d], shape.wall[d]
    centre, middle = (sources[0] + sources[1]) / 2, (targets[0] + targets[1]) / 2
    extent = (sources[1] - sources[0] + targets[1] - targets[0]) / 2
    taylor, terms = expansion.taylor, len(expansion.binomials)
    shift = expansion.shifts[d + 2 - len(shape.half_width)]
    if fill:
        shift[:] = 0
    for side in range(1 + (wall < np.inf)):
        distance = (2 * wall - middle if side else middle) - centre
        if repeat < np.inf:
            distance += repeat * np.ceil((-width - extent - distance) / repeat)
        while abs(distance) <= width + extent:
            if abs(distance) + _CLEARANCE * extent >= width:
                return False
            if fill:
                _kernel_about(distance / width, taylor)
                for k in range(terms):
                    sign = 1.0
                    for p in range(terms - k):
                        shift[k, p] += sign * expansion.binomials[k, p] * taylor[2 + k + p]
                        sign *= 1 - 2 * side
            distance += repeat
    return True


@compiled(inline="always")
def _kernel_about(u: float, taylor: np.ndarray) -> None:
    """The coefficients of (1 − (u + v)²)^γ in v, after two zeros."""
    taylor[:] = 0
    taylor[2] = 1
    for done in range((len(taylor) - 3) // 2):
        for k in range(2 * done + 4, 1, -1):
            taylor[k] = (1 - u) * (1 + u) * taylor[k] - 2 * u * taylor[k - 1] - taylor[k - 2]


@compiled(fastmath={"contract"})
def release(expansion: Expansion, places: Tree, leaf: int, half_width: np.ndarray, sums: np.ndarray) -> None:
    """Add the leaf's polynomial to the sum at each of its places, and clear it."""
    polynomial, last = expansion.polynomial, len(half_width) - 1
    points, low, high = places.points, places.low, places.high
    # The offsets of a leaf too wide to have absorbed anything could overflow.
    if not polynomial.any():
        return
    for row in range(places.start[leaf], places.stop[leaf]):
        first = (points[row, 0] - (low[leaf, 0] + high[leaf, 0]) / 2) / half_width[0]
        second = (points[row, last] - (low[leaf, last] + high[leaf, last]) / 2) / half_width[last]
        total = 0.0
        for p in range(len(polynomial) - 1, -1, -1):
            inner = 0.0
            for q in range(polynomial.shape[1] - 1, -1, -1):
                inner = inner * second + polynomial[p, q]
            total = total * first + inner
        sums[row] += total
    polynomial[:] = 0
