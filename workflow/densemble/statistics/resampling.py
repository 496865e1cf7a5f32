"""Bootstrap resamples as counts per event, for any stretch of a pool that need not fit in memory."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from densemble.compiled import compiled
from densemble.statistics.seeds import named_rng

# A stretch's counts for one group of replicates stay in the processor's cache. A group of 2ⁿ would crowd them
# into a few of its lines.
_BITS, _GROUP = 10, 200
_BLOCK = 1 << _BITS
_STRETCH = 8 * _BLOCK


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
        # At a mean of 64, the chance of a count above 255 is below 1e-70.
        self._type = np.uint8 if (size or pool) <= 64 * pool else np.uint32

    def counts(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """How often each replicate (a row) drew each of the events `start:stop` (a column)."""
        stop = self.pool if stop is None else stop
        return self._counts(slice(None), start, stop).T[: len(self.replicates)].astype(np.int64)

    def sums(self, matrices: Sequence[Any], start: int = 0) -> list[np.ndarray]:
        """Each replicate's column sums, for CSR matrices with a row per event from `start` on.

        The matrices see the same resamples. Add the results of successive chunks.
        """
        firsts = range(0, len(self.replicates), _GROUP)
        groups = [self._group_sums(slice(first, first + _GROUP), matrices, start) for first in firsts]
        return [np.hstack(totals).T[: len(self.replicates)].copy() for totals in zip(*groups, strict=True)]

    def _group_sums(self, group: slice, matrices: Sequence[Any], start: int) -> list[np.ndarray]:
        stop = start + matrices[0].shape[0]
        totals = [np.zeros((matrix.shape[1], self._padded(group))) for matrix in matrices]
        for low, high in pairwise([start, *range(_STRETCH * (start // _STRETCH + 1), stop, _STRETCH), stop]):
            counts = self._counts(group, low, high)
            for matrix, total in zip(matrices, totals, strict=True):
                _accumulate(counts, matrix.indptr[low - start :], matrix.indices, matrix.data, total)
        return totals

    def _padded(self, group: slice) -> int:
        """The group's size, in whole words of counts."""
        return -(-len(self._keys[group]) // 8) * 8

    def _counts(self, group: slice, start: int, stop: int) -> np.ndarray:
        if not 0 <= start <= stop <= self.pool:
            raise IndexError(f"events {start}:{stop} are outside the pool of {self.pool}")
        first, last = start // _BLOCK, -(-stop // _BLOCK)
        counts = np.zeros((min(last * _BLOCK, self.pool) - first * _BLOCK, self._padded(group)), self._type)
        _draw(self._keys[group], self._draws[group], first, last, counts.view(np.uint64), 8 * counts.itemsize)
        return counts[start - first * _BLOCK : stop - first * _BLOCK]


@compiled(inline="always")
def _random(key: np.uint64, position: int) -> np.uint64:
    """SplitMix64, which can start anywhere in its stream; seeding NumPy takes longer than a block's draws."""
    bits = key + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled()
def _draw(keys: np.ndarray, draws: np.ndarray, first: int, last: int, words: np.ndarray, width: int) -> None:
    """A word holds an event's counts, of `width` bits each, in several replicates.

    One word of every event in a block fits in the processor's first cache, which the whole block would not.
    """
    each, lanes, tally = 64 // _BITS, 64 // width, np.empty(_BLOCK, np.uint64)
    for block in range(first, last):
        rows = words[(block - first) * _BLOCK : (block - first + 1) * _BLOCK]
        for column in range(words.shape[1]):
            tally[:] = 0
            for replicate in range(column * lanes, min((column + 1) * lanes, len(keys))):
                key, wanted = keys[replicate], draws[replicate, block]
                one = np.uint64(1) << np.uint64(width * (replicate % lanes))
                # In a full block, one random number gives several events.
                numbers = wanted // each if len(rows) == _BLOCK else 0
                for number in range(numbers):
                    bits = _random(key, (block << 32) + number)
                    for part in range(each):
                        tally[(bits >> np.uint64(part * _BITS)) & np.uint64(_BLOCK - 1)] += one
                for draw in range(numbers * each, wanted):
                    bits = _random(key, (block << 32) + draw) >> np.uint64(_BITS)
                    tally[(bits * np.uint64(len(rows))) >> np.uint64(64 - _BITS)] += one
            for event in range(len(rows)):
                rows[event, column] = tally[event]


@compiled(fastmath={"contract"})
def _accumulate(
    counts: np.ndarray, offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, total: np.ndarray
) -> None:
    for event in range(len(counts)):
        for entry in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            column, value = np.uint64(columns[entry]), values[entry]
            for replicate in range(counts.shape[1]):
                total[column, replicate] += value * counts[event, replicate]
