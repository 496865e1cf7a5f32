"""A k-d tree of bounding boxes."""

from typing import NamedTuple

import numpy as np

from densemble.compiled import compiled

LEAF_SIZE = 128
_PROBES = 16


class Tree(NamedTuple):
    """Node k holds `points[start[k]:stop[k]]`. Its children are `child[k]` and the next; 0 is none."""

    points: np.ndarray
    order: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    child: np.ndarray
    low: np.ndarray
    high: np.ndarray


def build_tree(points: np.ndarray, scale: np.ndarray, leaf_size: int = LEAF_SIZE) -> Tree:
    """Sort a copy of the points into leaves that are about cubic in units of `scale`."""
    points, order = np.array(points, dtype=float, order="C"), np.arange(len(points))
    # Room for the worst case; pages that are never touched cost nothing.
    start, stop, child = np.zeros((3, 2 * len(points) + 1), dtype=np.int64)
    nodes = _split(points, order, np.array(scale, dtype=float), leaf_size, start, stop, child)
    low, high = (np.full((nodes, points.shape[1]), limit) for limit in (np.inf, -np.inf))
    tree = Tree(points, order, start[:nodes].copy(), stop[:nodes].copy(), child[:nodes].copy(), low, high)
    _bound(tree)
    return tree


@compiled()
def _split(
    points: np.ndarray,
    order: np.ndarray,
    scale: np.ndarray,
    leaf_size: int,
    start: np.ndarray,
    stop: np.ndarray,
    child: np.ndarray,
) -> int:
    stop[0] = len(points)
    node, nodes = 0, 1
    while node < nodes:
        first, last = start[node], stop[node]
        if last - first > max(leaf_size, _PROBES):
            # The mean of a few probes is nearly as good a pivot as the median, and needs only one pass.
            axis, pivot, widest = 0, 0.0, -1.0
            stride = (last - first) // _PROBES
            for d in range(points.shape[1]):
                mean, spread = 0.0, 0.0
                for probe in range(_PROBES):
                    mean += points[first + probe * stride, d] / _PROBES
                for probe in range(_PROBES):
                    spread += abs(points[first + probe * stride, d] - mean)
                if spread / scale[d] > widest:
                    axis, pivot, widest = d, mean, spread / scale[d]
            middle = first
            for row in range(first, last):
                # Swapping every row avoids a branch that no processor can predict.
                below = points[row, axis] < pivot
                for d in range(points.shape[1]):
                    points[row, d], points[middle, d] = points[middle, d], points[row, d]
                order[row], order[middle] = order[middle], order[row]
                middle += below
            if not first < middle < last:
                middle = (first + last) // 2
            child[node] = nodes
            start[nodes], stop[nodes], start[nodes + 1], stop[nodes + 1] = first, middle, middle, last
            nodes += 2
        node += 1
    return nodes


@compiled()
def _bound(tree: Tree) -> None:
    points, _, start, stop, child, low, high = tree
    for node in range(len(child) - 1, -1, -1):
        left = child[node]
        for d in range(points.shape[1]):
            if left:
                low[node, d] = min(low[left, d], low[left + 1, d])
                high[node, d] = max(high[left, d], high[left + 1, d])
            else:
                for row in range(start[node], stop[node]):
                    low[node, d] = min(low[node, d], points[row, d])
                    high[node, d] = max(high[node, d], points[row, d])
