"""Exact sums of kernels at many points, and their derivatives by the bandwidths.

The evaluation points have a tree of their own. For each of its leaves, the kernels that reach it are gathered
once into rows that fit the processor's cache, so that the inner loops are vectorised. Walls and periods are
handled axis by axis, which keeps their cost linear in the number of dimensions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densemble.compiled import compiled
from densemble.kde import kernel
from densemble.kde.axes import Axis, Shape
from densemble.kde.expansions import Expansion, absorb, node_moments, release
from densemble.kde.tree import LEAF_SIZE, Tree, build_tree
from densemble.parallel import ordered_map

MAX_REPEATS = 10
_MAX_IMAGES = 4 * MAX_REPEATS + 8
_BATCH = 192
_LEAVES_PER_TASK = 16
_VECTORISE = {"reassoc", "contract", "nsz"}
_TINY = 1e-300


class _Batch(NamedTuple):
    """Gathered kernels, with a row for each axis, the box that they reach, and room to work in."""

    centres: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    box: np.ndarray
    kept: np.ndarray
    values: np.ndarray
    factors: np.ndarray
    images: np.ndarray
    image_counts: np.ndarray


@dataclass(frozen=True)
class Kernels:
    """Kernels that share one bandwidth. Weights and labels are in the tree's order."""

    tree: Tree
    weights: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, weights: np.ndarray, labels: np.ndarray, scale: np.ndarray) -> "Kernels":
        tree = build_tree(points, scale)
        return cls(tree, weights[tree.order], labels[tree.order])

    def sum_at(
        self,
        places: Tree,
        left_out: np.ndarray,
        half_width: np.ndarray,
        axes: Sequence[Axis],
        gamma: float,
        gradient: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Σ w_j K_j at each place, in its tree's order, without the kernels whose label is its `left_out`.

        The second result holds the derivatives by log h, or no columns unless they are asked for.
        """
        shape = Shape.of(axes, half_width)
        sums = np.zeros(len(left_out))
        slopes = np.zeros((len(left_out), len(axes) if gradient else 0))
        power = None if gamma == kernel.DEFAULT_GAMMA else int(gamma) if gamma % 1 == 0 else float(gamma)
        moments = None
        if not gradient and left_out.max() < 0:
            moments = node_moments(self.tree, self.weights, shape.half_width, gamma, len(left_out))

        def add(leaves: np.ndarray) -> None:
            room = _BATCH + LEAF_SIZE
            batch = _Batch(
                np.empty((len(axes), room)),
                np.empty(room),
                np.empty(room, dtype=np.int64),
                np.empty((2, len(axes))),
                np.empty(LEAF_SIZE, dtype=np.uint64),
                np.empty(room),
                np.empty((len(axes), room)),
                np.empty((len(axes), _MAX_IMAGES)),
                np.empty(len(axes), dtype=np.int64),
            )
            pending = np.empty(len(self.tree.child), dtype=np.int64)
            sources = (self.tree, self.weights, self.labels)
            work = (batch, None if moments is None else Expansion.of(moments), pending)
            _add_leaves(*sources, places, left_out, leaves, shape, power, *work, sums, slopes)

        leaves = np.flatnonzero(places.child == 0)
        tasks = np.array_split(leaves, min(math.ceil(len(leaves) / _LEAVES_PER_TASK), 128))
        list(ordered_map(add, tasks, threads=1 if len(tasks) == 1 else None))
        norm = np.prod(kernel.peak(gamma) / shape.half_width)
        return norm * sums, norm * (2 * gamma * slopes - sums[:, None])


@compiled(inline="always")
def _reaches(low: float, high: float, reach_low: float, reach_high: float, period: float) -> bool:
    # A mirror image is never nearer than the kernel itself, so only periods matter here.
    direct = (high >= reach_low) & (low <= reach_high)
    return direct | (low + period <= reach_high) | (high - period >= reach_low)


@compiled()
def _add_leaves(
    tree: Tree,
    weights: np.ndarray,
    labels: np.ndarray,
    places: Tree,
    left_out: np.ndarray,
    leaves: np.ndarray,
    shape: Shape,
    power: float | None,
    batch: _Batch,
    expansion: Expansion | None,
    pending: np.ndarray,
    sums: np.ndarray,
    slopes: np.ndarray,
) -> None:
    points, _, start, stop, child, low, high = tree
    centres, kept_weights, kept_labels, box, kept, _, _, _, _ = batch
    half_width, period, leaf_low, leaf_high = shape.half_width, shape.period, places.low, places.high
    for leaf in leaves:
        pending[0] = 0
        waiting, count = 1, 0
        while waiting:
            waiting -= 1
            node = np.uint64(pending[waiting])
            near = True
            for d in range(len(half_width)):
                reach = leaf_low[leaf, d] - half_width[d], leaf_high[leaf, d] + half_width[d]
                near &= _reaches(low[node, d], high[node, d], reach[0], reach[1], period[d])
            if expansion is not None:  # noqa: SIM102 (numba compiles this branch only where it is used)
                if near and absorb(expansion, tree, node, places, leaf, shape):
                    near = False
            if near and child[node]:
                pending[waiting], pending[waiting + 1] = child[node], child[node] + 1
                waiting += 2
            elif near:
                found = stop[node] - start[node]
                for k in range(found):
                    kept[k] = start[node] + k
                for d in range(len(half_width)):
                    reach = leaf_low[leaf, d] - half_width[d], leaf_high[leaf, d] + half_width[d]
                    if low[node, d] < reach[0] or high[node, d] > reach[1]:
                        tried, found = found, 0
                        for k in range(tried):
                            row = kept[np.uint64(found)] = kept[k]
                            found += _reaches(points[row, d], points[row, d], reach[0], reach[1], period[d])
                if not count:
                    for d in range(len(half_width)):
                        box[0, d], box[1, d] = np.inf, -np.inf
                for d in range(len(half_width) if found else 0):
                    box[0, d] = min(box[0, d], low[node, d] - half_width[d])
                    box[1, d] = max(box[1, d], high[node, d] + half_width[d])
                for k in range(found):
                    row, slot = kept[k], np.uint64(count + k)
                    kept_weights[slot], kept_labels[slot] = weights[row], labels[row]
                    for d in range(len(half_width)):
                        centres[d, slot] = points[row, d]
                count += found
            if count >= _BATCH or (count and not waiting):
                rows = places.start[leaf], places.stop[leaf]
                _add_batch(batch, count, places.points, left_out, rows, shape, power, sums, slopes)
                count = 0
        if expansion is not None:
            release(expansion, places, leaf, half_width, sums)


@compiled(inline="always")
def _base(distance: float, inverse_width: float) -> float:
    u = distance * inverse_width
    base = 1 - u * u
    return base if base > 0 else 0.0


@compiled(fastmath=_VECTORISE)
def _raised(base: float, power: float | None) -> float:
    # None stands for the default: the compiler then knows the power, and can vectorise.
    if power is None:
        square = base * base
        return square * square
    return base**power if base > 0 else 0.0


@compiled(fastmath=_VECTORISE)
def _add_batch(
    batch: _Batch,
    count: int,
    places: np.ndarray,
    left_out: np.ndarray,
    rows: tuple[int, int],
    shape: Shape,
    power: float | None,
    sums: np.ndarray,
    slopes: np.ndarray,
) -> None:
    centres, weights, labels, box, _, values, factors, images, image_counts = batch
    half_width, _, repeat, wall = shape
    found = 0
    for row in range(np.uint64(rows[0]), np.uint64(rows[1])):
        # The kernel is symmetric, so the images of the place stand for those of all the kernels.
        for d in range(len(half_width)):
            found = 0
            for side in range(1 + (wall[d] < np.inf)):
                image = 2 * wall[d] - places[row, d] if side else places[row, d]
                if repeat[d] < np.inf:
                    image += repeat[d] * np.ceil((box[0, d] - image) / repeat[d])
                while box[0, d] <= image <= box[1, d]:
                    images[d, found] = image
                    found += 1
                    image += repeat[d]
            image_counts[d] = found
            if not found:
                break
        if not found:
            continue
        label = left_out[row]
        for j in range(count):
            values[j] = weights[j] if labels[j] != label else 0.0
        for d in range(len(half_width)):
            found, inverse = image_counts[d], 1 / half_width[d]
            if found == 1:
                image = images[d, 0]
                for j in range(count):
                    values[j] *= _raised(_base(centres[d, j] - image, inverse), power)
                continue
            for j in range(count):
                factors[d, j] = 0
            for k in range(found):
                image = images[d, k]
                for j in range(count):
                    factors[d, j] += _raised(_base(centres[d, j] - image, inverse), power)
            for j in range(count):
                values[j] *= factors[d, j]
        total = 0.0
        for j in range(count):
            total += values[j]
        sums[row] += total
        for d in range(slopes.shape[1]):
            # Σ K u²/(1 − u²), each image with its share of the axis's factor.
            total, inverse = 0.0, 1 / half_width[d]
            for k in range(image_counts[d]):
                image = images[d, k]
                if image_counts[d] == 1:
                    for j in range(count):
                        base = _base(centres[d, j] - image, inverse)
                        total += values[j] * (1 - base) / (base + _TINY)
                else:
                    for j in range(count):
                        base = _base(centres[d, j] - image, inverse)
                        share = values[j] * _raised(base, power) * (1 - base)
                        total += share / (base * factors[d, j] + _TINY)
            slopes[row, d] += total
