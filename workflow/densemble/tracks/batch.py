"""Tracks in memory: the lit pixels of many events, end to end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

WINDOW = ("min_column", "max_column", "min_row", "max_row")
# What training needs of a simulation.
TRUTH = ("true_phi", "true_energy", "true_x", "true_y", "true_z")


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

    def scaled(self, factor: float | np.ndarray) -> "Tracks":
        """With the charges multiplied by one factor, or by one for each pixel. No pixel goes dark."""
        if np.ndim(factor) == 0 and factor == 1:
            return self
        charge = self.charge * np.asarray(factor, np.float32)
        return replace(
            self, charge=np.rint(charge, out=charge).clip(1, 2**15 - 1, out=charge).astype(np.int16)
        )

    def take(self, chosen: np.ndarray | slice) -> "Tracks":
        """The events at the given indices, mask or slice. A plain slice shares this batch's memory."""
        events = {name: values[chosen] for name, values in self.events.items()}
        starts = self.offsets[:-1][chosen]
        offsets = offsets_of(self.offsets[1:][chosen] - starts)
        arrays = (self.column, self.row, self.charge)
        if isinstance(chosen, slice) and chosen.step in (None, 1):
            first = starts[0] if len(starts) else 0
            column, row, charge = (values[first : first + offsets[-1]] for values in arrays)
        else:
            # Imported here, so that what needs only the lattice or a file's header starts without numba.
            from densemble.tracks.ragged import gather

            column, row, charge = (gather(values, np.ascontiguousarray(starts), offsets) for values in arrays)
        return Tracks(offsets, column, row, charge, events)


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where runs of these lengths begin when laid end to end, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def row_spans(
    wanted: range, size: int, rows: np.ndarray | None
) -> Iterator[tuple[range, np.ndarray | slice]]:
    """Cut `wanted` into spans of at most `size` rows, each with the places in it of the rising `rows`.

    None stands for every row. A span that holds none of the rows is left out.
    """
    for first in wanted[::size]:
        span = range(first, min(first + size, wanted.stop))
        if rows is None:
            yield span, slice(None)
        elif len(chosen := rows[slice(*np.searchsorted(rows, [span.start, span.stop]))]):
            yield range(chosen[0], chosen[-1] + 1), chosen - chosen[0]


def concatenate(batches: Sequence[Tracks]) -> Tracks:
    """Join one or more batches, keeping the per-event values that all of them have."""
    shared = [name for name in batches[0].events if all(name in batch.events for batch in batches)]
    return Tracks(
        offsets_of(np.concatenate([batch.pixels for batch in batches])),
        np.concatenate([batch.column for batch in batches]),
        np.concatenate([batch.row for batch in batches]),
        np.concatenate([batch.charge for batch in batches]),
        {name: np.concatenate([batch.events[name] for batch in batches]) for name in shared},
    )
