"""Bootstrap resamples as counts per event, for any stretch of a pool that need not fit in memory."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from densemble.compiled import compiled
from densemble.statistics.seeds import named_rng

# One block's counts for one group of replicates stay in the processor's cache.
_BLOCK, _GROUP = 2048, 32


class Resamples:
    """Each replicate draws `size` events (default: `pool`) with replacement from a pool of `pool` events.

    A replicate depends on `seed` and its own index alone: not on the other replicates, nor on how the pool is
    cut into chunks. Its draws are first shared among fixed blocks of the pool, then made within each block.
    """

    def __init__(self, pool: int, replicates: Sequence[int], seed: int, size: int | None = None) -> None:
        self.pool, self.replicates = pool, list(replicates)
        shares = np.diff([*range(0, pool, _BLOCK), pool]) / pool
        streams = [named_rng(seed, "replicate", index) for index in self.replicates]
        self._keys = np.array([rng.bit_generator.random_raw() for rng in streams], np.uint64)
        self._draws = np.array([rng.multinomial(size or pool, shares) for rng in streams])

    def counts(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """How often each replicate (a row) drew each of the events `start:stop` (a column)."""
        stop = self.pool if stop is None else stop
        return np.vstack([self._group_counts(group, start, stop).T for group in self._groups()])

    def sums(self, matrices: Sequence[Any], start: int = 0) -> list[np.ndarray]:
        """Each replicate's column sums, for CSR matrices with a row per event from `start` on.

        The matrices see the same resamples. Add the results of successive chunks.
        """
        stop = start + matrices[0].shape[0]
        edges = [start, *range(_BLOCK * (start // _BLOCK + 1), stop, _BLOCK), stop]
        results = [np.empty((len(self.replicates), matrix.shape[1])) for matrix in matrices]
        for group in self._groups():
            totals = [np.zeros(result[group].T.shape) for result in results]
            for low, high in pairwise(edges):
                counts = self._group_counts(group, low, high)
                for matrix, total in zip(matrices, totals, strict=True):
                    _accumulate(counts, matrix.indptr[low - start :], matrix.indices, matrix.data, total)
            for result, total in zip(results, totals, strict=True):
                result[group] = total.T
        return results

    def _groups(self) -> list[slice]:
        return [slice(first, first + _GROUP) for first in range(0, len(self.replicates), _GROUP)]

    def _group_counts(self, group: slice, start: int, stop: int) -> np.ndarray:
        if not 0 <= start <= stop <= self.pool:
            raise IndexError(f"events {start}:{stop} are outside the pool of {self.pool}")
        first, last = start // _BLOCK, -(-stop // _BLOCK)
        counts = np.zeros((min(last * _BLOCK, self.pool) - first * _BLOCK, len(self._keys[group])), np.int32)
        _draw(self._keys[group], self._draws[group], first, last, counts)
        return counts[start - first * _BLOCK : stop - first * _BLOCK]


@compiled()
def _draw(keys: np.ndarray, draws: np.ndarray, first: int, last: int, counts: np.ndarray) -> None:
    # SplitMix64 can start anywhere in its stream, where seeding NumPy for each block would take longer than
    # the block's draws. Each number gives two events.
    step, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    # The padding keeps the rows from competing for the same places in the cache.
    tallies = np.empty((len(keys), _BLOCK + 16), np.int32)
    for block in range(first, last):
        rows = counts[(block - first) * _BLOCK : (block - first + 1) * _BLOCK]
        length = np.uint64(len(rows))
        tallies[:] = 0
        for replicate, tally in enumerate(tallies):
            state = keys[replicate] + (np.uint64(block) << half) * step
            for remaining in range(draws[replicate, block], 0, -2):
                state += step
                bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                bits ^= bits >> np.uint64(31)
                tally[((bits >> half) * length) >> half] += 1
                tally[((bits & np.uint64(0xFFFFFFFF)) * length) >> half] += remaining > 1
        for event in range(len(rows)):
            for replicate in range(len(keys)):
                rows[event, replicate] = tallies[replicate, event]


@compiled()
def _accumulate(
    counts: np.ndarray, offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, total: np.ndarray
) -> None:
    for event in range(len(counts)):
        for entry in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            column, value = np.uint64(columns[entry]), values[entry]
            for replicate in range(counts.shape[1]):
                total[column, replicate] += value * counts[event, replicate]
