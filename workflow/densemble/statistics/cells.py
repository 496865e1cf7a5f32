"""Decision-tree cells: a box cut along one axis after another, into equal counts or at given edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from densemble.compiled import compiled


@dataclass(frozen=True)
class Cells:
    """The leaves of the tree, numbered with the last level fastest. Each holds its lower edge only.

    Level k cuts along `axes[k]`; `cuts[k]` has a row of inner edges for each cell of the level above.
    """

    low: np.ndarray
    high: np.ndarray
    axes: tuple[int, ...] = ()
    cuts: tuple[np.ndarray, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(cuts.shape[1] + 1 for cuts in self.cuts)

    def __len__(self) -> int:
        return int(np.prod(self.shape))

    def split_at(self, axis: int, edges: Sequence[float] | np.ndarray) -> Self:
        """Cut every cell at these inner edges: one list for all, or a row for each cell."""
        cuts = np.full((len(self), np.shape(edges)[-1]), edges, dtype=float)
        return replace(self, axes=(*self.axes, axis), cuts=(*self.cuts, cuts))

    def split_evenly(self, axis: int, parts: int, points: np.ndarray) -> Self:
        """Cut every cell into parts that hold equal numbers of the points."""
        shares = np.arange(1, parts) / parts
        low = self.boxes[0][:, axis]
        edges = [
            np.quantile(points[rows, axis], shares) if len(rows) else np.full(parts - 1, low[cell])
            for cell, rows in enumerate(self.members(points))
        ]
        return self.split_at(axis, np.array(edges))

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Each point's cell. Beyond the box, len(self) + 2·axis + side of the first wall that it crosses."""
        points, cell = np.ascontiguousarray(points, dtype=float), np.zeros(len(points), dtype=np.int64)
        for axis, cuts in zip(self.axes, self.cuts, strict=True):
            _descend(points, axis, cuts, cell)
        _mark_outside(points, self.low, self.high, len(self), cell)
        return cell

    def members(self, points: np.ndarray) -> list[np.ndarray]:
        """The rows of the points in each cell."""
        cell = self.locate(points)
        order = np.argsort(cell.astype(np.min_scalar_type(cell.max(initial=0))), kind="stable")
        return np.split(order, np.cumsum(np.bincount(cell, minlength=len(self))[: len(self)]))[:-1]

    @cached_property
    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells' lower and upper corners."""
        low, high = self.low[None], self.high[None]
        for axis, cuts in zip(self.axes, self.cuts, strict=True):
            edges = np.column_stack([low[:, axis], cuts, high[:, axis]])
            low, high = (np.repeat(corner, cuts.shape[1] + 1, axis=0) for corner in (low, high))
            low[:, axis], high[:, axis] = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        return low, high


@compiled()
def _descend(points: np.ndarray, axis: int, cuts: np.ndarray, cells: np.ndarray) -> None:
    for row in range(len(points)):
        parent, part = np.uint64(cells[row]), 0
        for cut in range(cuts.shape[1]):
            part += points[row, axis] >= cuts[parent, cut]
        cells[row] = cells[row] * (cuts.shape[1] + 1) + part


@compiled()
def _mark_outside(
    points: np.ndarray, low: np.ndarray, high: np.ndarray, count: int, cells: np.ndarray
) -> None:
    for row in range(len(points)):
        for axis in range(len(low)):
            if not low[axis] <= points[row, axis] < high[axis]:
                cells[row] = count + 2 * axis + (points[row, axis] >= high[axis])
                break
