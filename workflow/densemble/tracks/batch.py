"""Tracks in memory: the lit pixels of many events, end to end."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Tracks:
    """Event `i` owns pixels `offsets[i]:offsets[i + 1]`, sorted by row and then by column.

    `events` holds one value per event, under whichever of these names are known: `time`, `trg_id`, the
    window's `min_column`, `max_column`, `min_row`, `max_row`, and from a simulation `true_energy` (keV),
    `true_phi`, `true_theta` (rad), `true_x`, `true_y`, `true_z` (mm) and `true_gain` (over the nominal gain).
    """

    offsets: np.ndarray  # int64, from 0
    column: np.ndarray  # int16
    row: np.ndarray  # int16
    charge: np.ndarray  # int16, ADC counts
    events: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def pixels(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, chosen: np.ndarray | slice) -> "Tracks":
        """The events at the given indices, mask or slice."""
        starts, counts = self.offsets[:-1][chosen], self.pixels[chosen]
        offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        pixel = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
        events = {name: values[chosen] for name, values in self.events.items()}
        return Tracks(offsets, self.column[pixel], self.row[pixel], self.charge[pixel], events)
