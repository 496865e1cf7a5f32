"""Recognize events that are given twice, whatever the names, forms or clocks of their files."""

from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.domain import SHAPE_COLUMNS
from densemble.polarimetry.observation.exposure import Exposure

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# The faintest tracks have so few pixels that a handful can agree by chance.
_CHANCE_SHARE, _CHANCE_COUNT = 1e-4, 2
# In a list without positions, about so many angles and channels can be told apart.
_FEWEST_DISTINCT = 2e8


class SeenEvents:
    def __init__(self) -> None:
        self._pieces: list[tuple[Path, np.ndarray]] = []

    def add(self, exposure: Exposure) -> None:
        """Refuse events that repeat each other or earlier ones, for they would make the errors too small."""
        ours, path = _fingerprints(exposure), exposure.path
        if not len(ours):
            return
        if (repeated := np.count_nonzero(ours[1:] == ours[:-1])) > _by_chance(len(ours), len(ours)):
            raise InputError(
                f"{path}: {repeated:,} of its events repeat others in it, which would make the errors too "
                "small; make it again with each event once"
            )
        for other, theirs in self._pieces:
            shared = np.count_nonzero(np.take(theirs, np.searchsorted(theirs, ours), mode="clip") == ours)
            if shared == min(len(ours), len(theirs)) or shared > _by_chance(len(ours), len(theirs)):
                raise InputError(
                    f"{path}: {shared:,} of its events are also in {other}, and counting them twice would "
                    "make the errors too small; give each event once"
                )
        self._pieces.append((path, ours))


def _by_chance(first: int, second: int) -> float:
    return _CHANCE_COUNT + _CHANCE_SHARE * min(first, second) + first * second / _FEWEST_DISTINCT


def _fingerprints(exposure: Exposure) -> np.ndarray:
    """A sorted 64-bit digest for each event, of the columns that survive copying and barycentring."""
    events = exposure.events
    if "pha" in events:
        columns = [events[name] for name in (*SHAPE_COLUMNS, "phi_moments")]
    else:
        position = (events[name] for name in ("sky_x", "sky_y") if name in events)
        columns = [events["stokes"].real, events["stokes"].imag, events["energy"], *position]
    digest = np.zeros(len(exposure), np.uint64)
    for values in columns:
        digest = (digest ^ values.astype(np.float32).view(np.uint32)) * _MIXER
        digest ^= digest >> np.uint64(29)
    return np.sort(digest)
