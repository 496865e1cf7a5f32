"""Track files of either format: IXPE Level-1 FITS, plain or gzipped, and densemble's Parquet."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.parquet import is_parquet, open_parquet, read_columns
from densemble.tracks.batch import Tracks, concatenate, offsets_of, row_spans
from densemble.tracks.info import TrackInfo
from densemble.tracks.parquet import BLOCK, block_sizes, parquet_info, read_block, write_parquet

_FITS_ENDINGS = (".fits", ".fit", ".fits.gz", ".fit.gz")


def track_info(path: Path | str) -> TrackInfo:
    """What a file says about its tracks. A file that holds none, or is truncated, raises an InputError."""
    path = Path(path)
    if is_parquet(path):
        return parquet_info(path)
    # FITS code is imported on demand: machines that only train or predict need no astropy.
    from densemble.tracks.level1.reader import level1_info

    return level1_info(path)


def track_columns(path: Path | str) -> dict[str, np.ndarray]:
    """Every event's time, identifier and mission's values, to choose rows by. No pixel is decoded."""
    path = Path(path)
    if is_parquet(path):
        with open_parquet(path) as file:
            names = [n for n in file.schema_arrow.names if n.startswith(("time", "trg_id", "mission_"))]
        return read_columns(path, names=names)
    from densemble.tracks.level1.reader import level1_columns

    return level1_columns(path)


def track_chunks(
    path: Path | str,
    events: int = BLOCK,
    start: int = 0,
    stop: int | None = None,
    rows: np.ndarray | None = None,
) -> Iterator[Callable[[], Tracks]]:
    """Yield functions that each decode the next at most `events` of the events `start:stop`.

    `rows`, in rising order, keeps only those events; the others' pixels are not decoded.
    Iterating does the serial work; threads may call the functions. There is always at least one.
    """
    path = Path(path)
    if is_parquet(path):
        return _parquet_chunks(path, events, start, stop, rows)
    from densemble.tracks.level1.reader import level1_chunks

    return level1_chunks(path, events, start, stop, rows)


def read_tracks(path: Path | str, start: int = 0, stop: int | None = None) -> Tracks:
    """The events `start:stop`, all in memory."""
    return concatenate([decode() for decode in track_chunks(path, start=start, stop=stop)])


def read_chosen(path: Path | str, chosen: Sequence[int]) -> Tracks:
    """Events by their row, counted from 0, in the order given."""
    total = track_info(path).events
    if beyond := [event for event in chosen if not 0 <= event < total]:
        raise InputError(f"{path}: there is no event {beyond[0]}; it has {total:,}, counted from 0")
    rows, order = np.unique(chosen, return_inverse=True)
    return concatenate([decode() for decode in track_chunks(path, rows=rows)]).take(order)


def write_tracks(path: Path | str, chunks: Iterable[Tracks], provenance: Mapping[str, Any]) -> None:
    """Write one or more chunks in the format that the name asks for.

    `provenance` holds the fields of `TrackInfo` that are known, and anything else worth keeping in Parquet.
    """
    path = Path(path)
    name = path.name.lower()
    refuse_overwrite(path)
    if name.endswith(".parquet"):
        write_parquet(path, chunks, provenance)
    elif name.endswith(_FITS_ENDINGS):
        from densemble.tracks.level1.writer import write_level1

        write_level1(path, chunks, provenance)
    else:
        raise InputError(f"{path}: a track file's name must end in .parquet, .fits or .fits.gz")


def _parquet_chunks(
    path: Path, events: int, start: int, stop: int | None, rows: np.ndarray | None
) -> Iterator[Callable[[], Tracks]]:
    edges = offsets_of(np.array(block_sizes(path), np.int64)).tolist()
    wanted = range(edges[-1])[start:stop]
    parts = [
        partial(_read_part, path, block, part, chosen)
        for block, (low, high) in enumerate(pairwise(edges))
        for span, chosen in row_spans(range(max(wanted.start, low), min(wanted.stop, high)), events, rows)
        for part in [slice(span.start - low, span.stop - low)]
    ]
    return iter(parts or [partial(_read_part, path, 0, slice(0), slice(None))])


def _read_part(path: Path, block: int, part: slice, chosen: np.ndarray | slice) -> Tracks:
    return read_block(path, block).take(part).take(chosen)
