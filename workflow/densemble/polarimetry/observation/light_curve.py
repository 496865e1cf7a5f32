"""The net count rate against time or pulse phase."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from densemble.polarimetry.observation.exposure import Exposure, by_file, within
from densemble.polarimetry.observation.good_times import file_times

Clock = Literal["time", "phase"]
_MOST_STEPS, _EVENTS_PER_STEP = 64, 400


@dataclass(frozen=True)
class LightCurve:
    """A light curve or pulse profile, in net counts a second of all detector units together.

    A point source's events count by their chances. The rate is NaN between `edges` that hold no good time.
    """

    axis: Clock
    edges: np.ndarray
    rate: np.ndarray
    rate_error: np.ndarray

    def as_dict(self) -> dict[str, Any]:
        rates = {
            name: [None if np.isnan(value) else value for value in getattr(self, name).tolist()]
            for name in ("rate", "rate_error")
        }
        return {"axis": self.axis, "edges": self.edges.tolist(), **rates}


def light_curve(
    exposures: Sequence[Exposure], axis: Clock, bins: np.ndarray, band: tuple[float, float]
) -> LightCurve:
    """In the bins with these edges, each cut into as many equal steps as the counts allow."""
    count, events = len(bins) - 1, sum(map(len, exposures))
    steps = max(min(_MOST_STEPS, events // _EVENTS_PER_STEP) // count, 1)
    edges = np.interp(np.arange(count * steps + 1) / steps, np.arange(count + 1), bins)
    (net, variance, seconds), units = np.zeros((3, count * steps)), set()
    for pieces in by_file(exposures):
        live = _live_seconds(pieces, axis, edges)
        own_net, own_variance = _net_counts(pieces, axis, edges, band)
        net, variance, seconds = net + own_net, variance + own_variance, seconds + live
        units |= {pieces[0].unit} if live.any() else set()
    seconds = np.where(seconds > 0, seconds, np.nan) / max(len(units), 1)
    return LightCurve(axis, edges, net / seconds, np.sqrt(variance) / seconds)


def _net_counts(
    pieces: Sequence[Exposure], axis: Clock, edges: np.ndarray, band: tuple[float, float]
) -> np.ndarray:
    """Between the edges, and their variance."""
    sums = np.zeros((2, len(edges) - 1))
    for events in (piece.events for piece in pieces):
        place = bin_of(events[axis], edges, axis)
        counted = (place >= 0) & within(events["energy"], *band)
        share = (events["factor"] * events.get("chance", 1))[counted].astype(float)
        sums += [np.bincount(place[counted], values, len(edges) - 1) for values in (share, share**2)]
    return sums


def bin_of(values: np.ndarray, edges: np.ndarray, axis: Clock) -> np.ndarray:
    """The bin of each value, or −1. Phases wrap, and the last bin includes its upper edge."""
    if axis == "phase":
        values = (values - edges[0]) % 1 + edges[0]
    place = np.searchsorted(edges[:-1], values, "right") - 1
    return np.where(values <= edges[-1], place, -1).astype(np.int16)


def _live_seconds(pieces: Sequence[Exposure], axis: Clock, edges: np.ndarray) -> np.ndarray:
    """Of one file, between the edges. Its good times are taken to cover all phases evenly."""
    if (times := file_times(pieces)) is None or not len(times):
        return np.zeros(len(edges) - 1)
    lengths = np.diff(times)[:, 0]
    elapsed = np.cumsum(np.column_stack([np.zeros(len(times)), lengths]))
    before = np.interp(edges, times.ravel(), elapsed) if axis == "time" else edges * lengths.sum()
    return np.diff(before) * pieces[0].live_share
