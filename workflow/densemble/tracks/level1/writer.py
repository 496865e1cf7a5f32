"""Level-1 files written from chunks, with flat memory."""

import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from astropy.io import fits
from isal import igzip

from densemble import __version__
from densemble.storage.atomic import atomic_path
from densemble.tracks.batch import WINDOW, Tracks, offsets_of
from densemble.tracks.fits_info import LEVEL1, STAMP_KEYWORD
from densemble.tracks.fits_stream import FITS_BLOCK
from densemble.tracks.info import TrackInfo
from densemble.tracks.lattice import COLUMNS, ROWS
from densemble.tracks.level1.columns import EVENT_COLUMNS, TRUTH_COLUMNS, WINDOW_COLUMNS
from densemble.tracks.level1.windows import enclose, filled_windows, window_sizes

_Column = tuple[str, str, str | None]  # name, format, unit


class _SpooledTable:
    """A table's rows and heap wait in scratch files, since its header must state their sizes."""

    def __init__(self, name: str, rows: IO[bytes], heap: IO[bytes]) -> None:
        self.name, self.rows, self.heap = name, rows, heap
        self.columns = fits.ColDefs([])

    def append(self, values: Mapping[_Column, np.ndarray]) -> None:
        if not values:
            return
        self.columns = self.columns or fits.ColDefs([fits.Column(*column) for column in values])
        rows = np.empty(len(next(iter(values.values()))), self.columns.dtype.newbyteorder(">"))
        for (name, *_), numbers in values.items():
            rows[name] = numbers
        self.rows.write(rows.data)

    def copy_to(self, file: IO[bytes], keywords: Mapping[str, Any]) -> None:
        if not self.columns:
            return
        row_bytes, heap_bytes = self.rows.tell(), self.heap.tell()
        header = fits.BinTableHDU.from_columns(self.columns, name=self.name).header
        header.update(keywords, NAXIS2=row_bytes // header["NAXIS1"], PCOUNT=heap_bytes)
        file.write(header.tostring().encode())
        for spool in (self.rows, self.heap):
            spool.seek(0)
            shutil.copyfileobj(spool, file, 1 << 20)
        file.write(bytes(-(row_bytes + heap_bytes) % FITS_BLOCK))


def write_level1(path: Path, chunks: Iterable[Tracks], provenance: Mapping[str, Any]) -> None:
    """Write EVENTS, then GTI and MONTE_CARLO where known. A name that ends in .gz is compressed."""
    info = TrackInfo.from_provenance(0, provenance)
    with atomic_path(path) as partial, ExitStack() as stack:

        def spooled(name: str) -> _SpooledTable:
            return _SpooledTable(
                name, *(stack.enter_context(TemporaryFile(dir=path.parent)) for _ in range(2))
            )

        events, good_times, truth = spooled("EVENTS"), spooled("GTI"), spooled("MONTE_CARLO")
        for chunk in chunks:
            _append_events(events, chunk)
            truth.append(_known(TRUTH_COLUMNS, chunk))
        if info.good_times is not None:
            start, stop = np.reshape(info.good_times, (-1, 2)).T
            good_times.append({("START", "D", "s"): start, ("STOP", "D", "s"): stop})

        file: Any = stack.enter_context(partial.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(igzip.IGzipFile("", "wb", fileobj=file, mtime=0))
        keywords = info.keywords | ({"DETNAM": info.detector_unit} if info.detector_unit else {})
        file.write(_primary_header(info, keywords).tostring().encode())
        events.copy_to(file, keywords | ({} if info.threshold is None else {"ZSUPTHR": info.threshold}))
        good_times.copy_to(file, keywords)
        truth.copy_to(file, {})


def _primary_header(info: TrackInfo, keywords: Mapping[str, Any]) -> fits.Header:
    header = fits.PrimaryHDU().header
    header.update(keywords, CREATOR=f"densemble {__version__}" + (", simulated" if info.simulation else ""))
    stamp = {"simulated": info.simulated, "simulation": info.simulation, "equalized": info.equalized}
    header["LONGSTRN"] = "OGIP 1.0"
    header[STAMP_KEYWORD] = json.dumps(LEVEL1.stamp(stamp), separators=(",", ":"))
    return header


def _known(columns: Mapping[str, _Column], chunk: Tracks) -> dict[_Column, np.ndarray]:
    return {column: chunk.events[name] for name, column in columns.items() if name in chunk.events}


def _append_events(table: _SpooledTable, chunk: Tracks) -> None:
    windows = _windows(chunk)
    sizes = window_sizes(windows)
    if (chunk.pixels[sizes == 0] > 0).any():
        raise ValueError("a track has pixels beyond the chip")
    edges = offsets_of(sizes)
    table.append(
        {
            **_known(EVENT_COLUMNS, chunk),
            **{(name, "I", None): side for name, side in zip(WINDOW_COLUMNS.values(), windows, strict=True)},
            ("ROI_SIZE", "J", None): sizes,
            ("PIX_PHAS", f"QI({COLUMNS * ROWS})", None): np.stack(
                [sizes, table.heap.tell() + 2 * edges[:-1]], axis=1
            ),
        }
    )
    values = filled_windows(edges, windows, chunk.offsets, chunk.column, chunk.row, chunk.charge)
    table.heap.write(values.astype(">i2").data)


def _windows(chunk: Tracks) -> np.ndarray:
    """The stored windows where they are usable, and otherwise the smallest that hold the pixels."""
    inverted = np.array([[COLUMNS], [-1], [ROWS], [-1]], np.int16)
    windows = np.repeat(inverted, len(chunk), axis=1)
    if all(name in chunk.events for name in WINDOW):
        stored = np.stack([chunk.events[name] for name in WINDOW])
        np.copyto(windows, stored, casting="unsafe", where=window_sizes(stored) > 0)
    enclose(windows, chunk.offsets, chunk.column, chunk.row)
    return windows
