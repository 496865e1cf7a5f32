"""Tracks in Parquet: a row per event, with its lit pixels in the lists `column`, `row` and `charge`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densemble.errors import InputError
from densemble.storage.formats import Format
from densemble.storage.parquet import open_parquet, stamp_of, table_writer
from densemble.tracks.batch import Tracks
from densemble.tracks.info import TrackInfo
from densemble.tracks.lattice import COLUMNS, ROWS

TRACKS = Format("tracks", 1)
BLOCK = 8192
_PIXEL_RANGES = {"column": (0, COLUMNS - 1), "row": (0, ROWS - 1), "charge": (1, 2**15 - 1)}
_UNITS = {
    "charge": "ADC",
    "time": "s",
    "true_energy": "keV",
    "true_phi": "rad",
    "true_theta": "rad",
    "true_x": "mm",
    "true_y": "mm",
    "true_z": "mm",
}


def write_parquet(path: Path, chunks: Iterable[Tracks], provenance: Mapping[str, Any]) -> None:
    """Write row groups of at most `BLOCK` events. There must be a chunk, if only an empty one."""
    encodings = {f"{name}.list.element": "BYTE_STREAM_SPLIT" for name in _PIXEL_RANGES}
    options = {"column_encoding": encodings, "write_statistics": False}
    with table_writer(path, TRACKS, provenance, _UNITS, **options) as append:
        for chunk in chunks:
            pixels = {
                name: pa.LargeListArray.from_arrays(chunk.offsets, getattr(chunk, name))
                for name in _PIXEL_RANGES
            }
            for start in range(0, max(len(chunk), 1), BLOCK):
                append(
                    {name: values[start : start + BLOCK] for name, values in (chunk.events | pixels).items()}
                )


def parquet_info(path: Path) -> TrackInfo:
    with open_parquet(path, TRACKS) as file:
        return TrackInfo.from_provenance(file.metadata.num_rows, stamp_of(file))


def block_sizes(path: Path) -> list[int]:
    """The number of events in each row group."""
    with open_parquet(path, TRACKS) as file:
        metadata = file.metadata
        return [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]


def read_block(path: Path, index: int) -> Tracks:
    """One row group. Threads may call this together."""
    with open_parquet(path, TRACKS) as file:
        table = file.read_row_group(index, use_threads=False)
    offsets, pixels = None, []
    for name, (low, high) in _PIXEL_RANGES.items():
        if name not in table.column_names:
            raise InputError(f"{path}: the tracks have no `{name}` column; make the file again")
        lists = table[name].combine_chunks()
        values = np.asarray(lists.values)
        offsets = np.array(lists.offsets, np.int64) if offsets is None else offsets
        # Compiled loops index by these values unchecked.
        if (
            not np.array_equal(offsets, lists.offsets)
            or not low <= values.min(initial=low) <= values.max(initial=low) <= high
        ):
            raise InputError(
                f"{path}: damaged, the `{name}` lists do not describe pixels; make the file again"
            )
        pixels.append(values.astype(np.int16))
    assert offsets is not None
    events = {name: np.array(table[name]) for name in table.column_names if name not in _PIXEL_RANGES}
    return Tracks(offsets, pixels[0], pixels[1], pixels[2], events)
