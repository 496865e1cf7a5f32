"""Basis functions at events, stored by cell, and the sums of their outer products."""

from typing import NamedTuple

import numpy as np

from densemble.compiled import compiled


class Blocks(NamedTuple):
    """Event i has entries `start[i]:start[i + 1]`: each a cell, and the values of that cell's functions."""

    start: np.ndarray
    cell: np.ndarray
    values: np.ndarray

    @classmethod
    def constant(cls, events: int) -> "Blocks":
        """The function 1, whose outer product with other functions is their plain sum."""
        return cls(np.arange(events + 1), np.zeros(events, dtype=np.int64), np.ones((events, 1)))

    def among(self, present: np.ndarray) -> "Blocks":
        """The same entries as the `present` rows of a longer list of events, whose others have none."""
        return self._replace(start=self.start[np.concatenate([[0], np.cumsum(present)])])

    def per_collision(self, factors: np.ndarray, collisions: np.ndarray | None) -> "Blocks":
        """Multiply each event by its factor, and add the events of each collision."""
        values = self.values * np.repeat(factors, np.diff(self.start))[:, None]
        return Blocks(self.start if collisions is None else self.start[collisions], self.cell, values)


class OuterSum:
    """Σ w · left · rightᵀ over events, for bases with these numbers of (cells, functions in a cell)."""

    def __init__(self, left: tuple[int, int], right: tuple[int, int] = (1, 1)) -> None:
        self._blocks = np.zeros((left[0], right[0], left[1], right[1]))

    def add(self, left: Blocks, right: Blocks, weights: np.ndarray | None = None) -> None:
        weights = np.ones(len(left.start) - 1) if weights is None else np.array(weights, dtype=float)
        _add_outer(self._blocks, left, right, weights)

    @property
    def total(self) -> np.ndarray:
        """The sum, indexed by left cell, left function, right cell, right function."""
        return self._blocks.transpose(0, 2, 1, 3)


@compiled(fastmath={"contract"})
def _add_outer(blocks: np.ndarray, left: Blocks, right: Blocks, weights: np.ndarray) -> None:
    left_start, left_cell, left_values = left
    right_start, right_cell, right_values = right
    for event in range(len(weights)):
        for i in range(np.uint64(left_start[event]), np.uint64(left_start[event + 1])):
            for j in range(np.uint64(right_start[event]), np.uint64(right_start[event + 1])):
                row, column = np.uint64(left_cell[i]), np.uint64(right_cell[j])
                for p in range(blocks.shape[2]):
                    factor = weights[event] * left_values[i, p]
                    for q in range(blocks.shape[3]):
                        blocks[row, column, p, q] += factor * right_values[j, q]
