"""Level-1 files in chunks. Every length and offset is checked here, before compiled code sees it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from densemble.errors import InputError
from densemble.storage.columns import join
from densemble.tracks.batch import Tracks, offsets_of, row_spans
from densemble.tracks.fits_info import events_table, fits_info, mission_values
from densemble.tracks.fits_stream import Table, damaged, is_gzipped, open_stream, read_layout
from densemble.tracks.info import TrackInfo
from densemble.tracks.level1.columns import EVENT_COLUMNS, TRUTH_COLUMNS, WINDOW_COLUMNS
from densemble.tracks.level1.windows import lit_pixels, window_sizes
from densemble.tracks.ragged import gather

_DIAGNOSTIC_BIT, _DIAGNOSTIC_OFFSET = 1, 256
_EQUALIZED_SCALE = 8
# A chunk ends early once its windows hold this many pixels; 8192 usual events hold about 7 million.
_MAX_CHUNK_PIXELS = 1 << 24


@dataclass(frozen=True)
class _Chunk:
    events: dict[str, np.ndarray]
    sizes: np.ndarray  # pixels to read for each event
    diagnostic: np.ndarray
    starts: dict[str, np.ndarray]  # where each column's arrays begin
    # A gzipped file's bytes are fetched in order, before decoding. A plain file's are left to the threads.
    fetched: dict[str, tuple[np.ndarray, np.ndarray]]


def level1_info(path: Path) -> TrackInfo:
    _pixel_columns(events_table(path))
    return fits_info(path)


def level1_columns(path: Path) -> dict[str, np.ndarray]:
    """What the rows say of every event, without their pixels."""
    table = events_table(path)
    with open_stream(path) as stream:
        blocks = (_event_values(table, rows) for rows in table.blocks(stream))
        return join([{n: v for n, v in values.items() if n not in WINDOW_COLUMNS} for values in blocks])


def level1_chunks(
    path: Path, events: int, start: int, stop: int | None, chosen_rows: np.ndarray | None
) -> Iterator[Callable[[], Tracks]]:
    table, truth = events_table(path), read_layout(path).tables.get("MONTE_CARLO")
    names = _pixel_columns(table)
    wanted = range(table.rows)[start:stop]
    with ExitStack() as stack:
        # Rows, truth and each array column lie far apart. A stream for each keeps gzip moving forwards.
        row_stream, truth_stream = (stack.enter_context(open_stream(path)) for _ in range(2))
        heap_streams = {name: stack.enter_context(open_stream(path)) for name in names if is_gzipped(path)}
        for span, chosen in list(row_spans(wanted, events, chosen_rows)) or [(range(0), slice(None))]:
            rows = table.read_rows(row_stream, span.start, len(span))[chosen]
            values = _event_values(table, rows)
            # After a filter that left MONTE_CARLO alone, its rows no longer belong to the events.
            if truth and truth.rows == table.rows:
                values |= _truth_values(truth, truth.read_rows(truth_stream, span.start, len(span))[chosen])
            for chunk in _split(table, rows, values, names, heap_streams):
                yield partial(_decode, table, chunk)


def _pixel_columns(table: Table) -> list[str]:
    """The column of charges, and then the one that marks the main track if it is to be used."""
    if "PIX_PHAS_EQ" in table.fields:
        return [name for name in ("PIX_PHAS_EQ", "PIX_TRK") if name in table.fields]
    if "PIX_PHAS" in table.fields:
        return ["PIX_PHAS"]
    level2 = {"Q", "U"} <= table.fields.keys()
    cause = "this is a Level-2 file, which holds no tracks" if level2 else "EVENTS has no PIX_PHAS column"
    raise InputError(
        f"{table.path}: {cause}; name a Level-1 file with its pixels, as in the archive's event_l1"
    )


def _event_values(table: Table, rows: np.ndarray) -> dict[str, np.ndarray]:
    values = {name: table.column(rows, column) for name, column in WINDOW_COLUMNS.items()}
    values |= {
        name: table.column(rows, column)
        for name, (column, *_) in EVENT_COLUMNS.items()
        if column in table.fields
    }
    for name, numbers in values.items():
        if not np.isfinite(numbers).all():
            raise damaged(table.path, f"an event's {name} is not a number")
        if name in WINDOW_COLUMNS:
            values[name] = np.clip(numbers.astype(float), -1, 2**15 - 1).astype(np.int16)
    if "trg_id" in values:
        values["trg_id"] = np.clip(values["trg_id"].astype(float), -(2**53), 2**53).astype(np.int64)
    return values | mission_values(table, rows)


def _truth_values(table: Table, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {
        name: table.column(rows, column)
        for name, (column, *_) in TRUTH_COLUMNS.items()
        if column in table.fields
    }


def _split(
    table: Table,
    rows: np.ndarray,
    values: dict[str, np.ndarray],
    names: list[str],
    heap_streams: dict[str, BinaryIO],
) -> Iterator[_Chunk]:
    descriptors = {name: table.descriptors(rows, name) for name in names}
    sizes = _readable_sizes(table.path, values, [lengths for lengths, _ in descriptors.values()])
    raw_with_status = names == ["PIX_PHAS"] and "DU_STATUS" in table.fields
    status = table.bits(rows, "DU_STATUS") if raw_with_status else np.zeros(len(rows), np.uint16)
    diagnostic = status & (1 << _DIAGNOSTIC_BIT) > 0
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _MAX_CHUNK_PIXELS)) + 1
    for part in map(slice, [0, *cuts], [*cuts, None]):
        events = {name: numbers[part] for name, numbers in values.items()}
        starts = {name: descriptors[name][1][part] for name in names}
        fetched = {
            name: table.read_arrays(stream, name, starts[name], sizes[part])
            for name, stream in heap_streams.items()
        }
        yield _Chunk(events, sizes[part], diagnostic[part], starts, fetched)


def _readable_sizes(path: Path, values: dict[str, np.ndarray], lengths: list[np.ndarray]) -> np.ndarray:
    """An event whose pixels do not fill its window is read as empty. Many such mean a broken file."""
    sizes = window_sizes(np.stack([values[name] for name in WINDOW_COLUMNS]))
    fits_window = (np.stack(lengths) == sizes).all(axis=0)
    broken = np.count_nonzero(~fits_window & (lengths[0] > 0))
    if broken > max(len(sizes) // 10, 10) or 0 < broken == len(sizes):
        raise damaged(
            path, f"the pixels of {broken} in {len(sizes)} events do not fill a window on the 300×352 chip"
        )
    return sizes * fits_window


def _array_values(table: Table, chunk: _Chunk, name: str) -> np.ndarray:
    if chunk.fetched:
        buffer, places = chunk.fetched[name]
    else:
        with open_stream(table.path) as stream:
            buffer, places = table.read_arrays(stream, name, chunk.starts[name], chunk.sizes)
    field = table.fields[name]
    edges = offsets_of(chunk.sizes) * field.element.itemsize
    if not np.array_equal(places, edges[:-1]):
        buffer = gather(buffer, places, edges)
    return field.physical(buffer.view(field.element))


def _decode(table: Table, chunk: _Chunk) -> Tracks:
    arrays = {name: _array_values(table, chunk, name) for name in chunk.starts}
    if "PIX_PHAS" in arrays:
        counts = _as_counts(arrays["PIX_PHAS"])
    else:
        counts = _as_counts(arrays["PIX_PHAS_EQ"] / np.float32(_EQUALIZED_SCALE))
    if "PIX_TRK" in arrays:
        counts *= arrays["PIX_TRK"] == 0
    if chunk.diagnostic.any():
        counts = np.maximum(counts, 0) - np.repeat(
            chunk.diagnostic * np.int16(_DIAGNOSTIC_OFFSET), chunk.sizes
        )
    windows = np.stack([chunk.events[name] for name in WINDOW_COLUMNS])
    return Tracks(*lit_pixels(counts, offsets_of(chunk.sizes), windows), chunk.events)


def _as_counts(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.int16:
        return values
    return np.rint(np.fmin(np.fmax(values, np.float32(0)), 2**15 - 1)).astype(np.int16)
