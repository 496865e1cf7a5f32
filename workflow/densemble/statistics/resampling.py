"""Bootstrap resamples as counts per event, for any stretch of a pool that need not fit in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from densemble.statistics.seeds import named_rng

_BLOCK = 1 << 14


class Resamples:
    """Each replicate draws `size` events (default: `pool`) with replacement from a pool of `pool` events.

    A replicate depends on `seed` and its own index alone: not on the other replicates, nor on how the pool is
    cut into chunks. Its draws are first shared among fixed blocks of the pool, then made within each block.
    """

    def __init__(self, pool: int, replicates: Sequence[int], seed: int, size: int | None = None) -> None:
        self.pool, self.replicates, self._seed = pool, list(replicates), seed
        self._lengths = np.diff([*range(0, pool, _BLOCK), pool])
        self._draws = [
            named_rng(seed, "replicate", index).multinomial(size or pool, self._lengths / pool)
            for index in self.replicates
        ]

    def counts(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """How often each replicate (a row) drew each of the events `start:stop` (a column)."""
        return np.hstack([counts for _, counts in self._pieces(start, self.pool if stop is None else stop)])

    def sums(self, matrices: Sequence[Any], start: int = 0) -> list[np.ndarray]:
        """Each replicate's column sums, for matrices with a row per event from `start` on.

        The matrices (dense, or sparse by rows) see the same resamples. Add the results of successive chunks.
        """
        totals = [np.zeros((matrix.shape[1], len(self.replicates))) for matrix in matrices]
        for rows, counts in self._pieces(start, start + matrices[0].shape[0]):
            by_event = np.ascontiguousarray(counts.T).astype(np.float64)
            for total, matrix in zip(totals, matrices, strict=True):
                total += matrix[rows].T @ by_event
        return [total.T for total in totals]

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[slice, np.ndarray]]:
        if not 0 <= start <= stop <= self.pool:
            raise IndexError(f"events {start}:{stop} are outside the pool of {self.pool}")
        for block in range(start // _BLOCK, -(-stop // _BLOCK)):
            first, length = block * _BLOCK, self._lengths[block]
            counts = np.empty((len(self.replicates), length), np.int32)
            for row, (index, draws) in enumerate(zip(self.replicates, self._draws, strict=True)):
                rng = named_rng(self._seed, "replicate", index, block)
                counts[row] = np.bincount(rng.integers(0, length, draws[block], np.uint16), minlength=length)
            low, high = max(start, first), min(stop, first + length)
            yield slice(low - start, high - start), counts[:, low - first : high - first]
