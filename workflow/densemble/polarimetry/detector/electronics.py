"""What the windows round the tracks show of the electronics: their noise, and the trigger's threshold."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from densemble.tracks.batch import WINDOW, Tracks
from densemble.tracks.simulation.readout import PAD_COLUMNS, PAD_ROWS

_RIM = 2  # pixels
_FEWEST_PIXELS, _TRIGGER_TRACKS = 200, 2_000


@dataclass(frozen=True)
class Noise:
    """In ADC counts."""

    own: float
    coherent: float
    error: float


def measure_noise(tracks: Tracks, zero_suppression: int) -> Noise | None:
    """The noise on the windows' rims, which hold no track. None without windows, or with too few hits."""
    if not set(WINDOW) <= tracks.events.keys():
        return None
    left, right, top, bottom = (tracks.events[name].astype(int) for name in WINDOW)
    event = np.repeat(np.arange(len(tracks)), tracks.pixels)
    inward = [
        tracks.column - left[event],
        right[event] - tracks.column,
        tracks.row - top[event],
        bottom[event] - tracks.row,
    ]
    on_rim = np.min(inward, axis=0) < _RIM
    width, height = right - left + 1, bottom - top + 1
    area = np.maximum(width * height - (width - 2 * _RIM).clip(0) * (height - 2 * _RIM).clip(0), 1)
    if on_rim.sum() < _FEWEST_PIXELS:
        return None

    # The fall from the lowest charges that were kept to higher ones. A stray piece of track hardly moves it.
    charge, edge = tracks.charge[on_rim], zero_suppression + 0.5
    higher = np.quantile(charge, 0.7, method="lower") + 0.5
    share = np.mean(charge > higher)
    if not 0 < share < (1 - 1e-3):
        return None
    total = brentq(
        lambda sigma: norm.logsf(higher / sigma) - norm.logsf(edge / sigma) - np.log(share), 0.05, 1e4
    )

    # A pedestal that an event's pixels share makes their count scatter by more than chance.
    count, rate = np.bincount(event[on_rim], minlength=len(tracks)), on_rim.sum() / area.sum()
    excess = np.sum((count - rate * area) ** 2 - area * rate * (1 - rate)) / np.sum(area**2.0)
    coherent = min(np.sqrt(max(excess, 0)) * total / norm.pdf(norm.isf(rate)), 0.9 * total)
    return Noise(
        float(np.sqrt(total**2 - coherent**2)), float(coherent), float(total * 2 / np.sqrt(len(charge)))
    )


def measure_trigger(tracks: Tracks) -> float | None:
    """The trigger's threshold, from the brightest 2×2 cells in the windows' padding, which fell just short.

    None if the file keeps no windows, or if they are not padded as IXPE's are.
    """
    if not set(WINDOW) <= tracks.events.keys():
        return None
    tracks = tracks.take(slice(None, None, len(tracks) // _TRIGGER_TRACKS + 1))
    left, right, top, bottom = (tracks.events[name] for name in WINDOW)
    event = np.repeat(np.arange(len(tracks)), tracks.pixels)
    cells, cell = np.unique(
        (event << 16) + (tracks.row // 2).astype(int) * 256 + tracks.column // 2, return_inverse=True
    )
    owner, row, column = cells >> 16, 2 * (cells >> 8 & 255), 2 * (cells & 255)
    inside = (column >= left[owner] + PAD_COLUMNS) & (column <= right[owner] - PAD_COLUMNS)
    inside &= (row >= top[owner] + PAD_ROWS) & (row <= bottom[owner] - PAD_ROWS)
    brightest = np.zeros((2, len(tracks)))
    np.maximum.at(brightest, (inside.astype(int), owner), np.bincount(cell, tracks.charge))
    threshold = float(np.quantile(brightest[0], 0.9))
    return threshold if threshold > 0 and np.mean(brightest[1] >= 0.9 * threshold) > 0.95 else None
