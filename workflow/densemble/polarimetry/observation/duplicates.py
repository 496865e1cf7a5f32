"""Recognize events that are given twice, whatever the names, forms or clocks of their files."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from densemble.errors import InputError

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# The faintest tracks have so few pixels that a handful can agree by chance.
_CHANCE_SHARE, _CHANCE_COUNT = 1e-4, 2


def fingerprints(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A 64-bit digest of each row, sorted."""
    digest = np.zeros(1, np.uint64)
    for values in columns:
        digest = (digest ^ values.astype(np.float32).view(np.uint32)) * _MIXER
        digest ^= digest >> np.uint64(29)
    return np.sort(digest)


def check_distinct(files: Sequence[tuple[Path, np.ndarray]], notes: list[str]) -> None:
    """Refuse files that share events, given each one's fingerprints."""
    for (first, ours), (second, theirs) in combinations(files, 2):
        if not len(ours) or not len(theirs):
            continue
        shared = np.count_nonzero(np.take(ours, np.searchsorted(ours, theirs), mode="clip") == theirs)
        smaller = min(len(ours), len(theirs))
        if shared == smaller or shared > _CHANCE_COUNT + _CHANCE_SHARE * smaller:
            raise InputError(
                f"{second}: {shared:,} of its events are also in {first}, and counting them twice would make "
                "the errors too small; give each event once"
            )
    for path, digests in files:
        repeated = np.count_nonzero(digests[1:] == digests[:-1])
        if repeated > _CHANCE_COUNT + _CHANCE_SHARE * len(digests):
            notes.append(
                f"{repeated:,} events of {path.name} repeat others in it, so the errors are too small."
            )
