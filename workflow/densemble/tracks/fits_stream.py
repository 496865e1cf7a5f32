"""FITS binary tables read as streams, so that memory stays flat even for a gzipped file of many gigabytes.

Astropy parses the headers. Its own table reader would hold a whole gzipped table, and its heap, in memory.
"""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from astropy.io import fits
from isal import igzip, isal_zlib
from tqdm import tqdm

from densemble.errors import InputError

FITS_BLOCK = 2880
_CARD = 80
_MAX_HEADER_BLOCKS = 2000
# Heap arrays closer than this are fetched in one read.
_MAX_GAP = 1 << 14
_STRIDE = 1 << 23
_ROWS_AT_ONCE = 1 << 16
_SKIMMED = 1 << 16
_ALL_ONES = 2**32 - 1


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: truncated or damaged ({cause}); copy or download it again")


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_stream(path: Path) -> Iterator[BinaryIO]:
    """The file's uncompressed bytes."""
    try:
        with igzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
            yield cast(BinaryIO, stream)
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise damaged(path, error) from None


@dataclass(frozen=True)
class Field:
    """A column: its place in a row, and how stored numbers become values."""

    offset: int
    stored: np.dtype
    code: str  # the FITS type: X for bits, P or Q for a length and an offset into the heap
    element: np.dtype  # of the numbers themselves, wherever they lie
    scale: float
    zero: float

    def physical(self, values: np.ndarray) -> np.ndarray:
        if self.scale == 1 and self.zero == 0:
            return values.astype(values.dtype.newbyteorder("="))
        return values * np.float64(self.scale) + self.zero


@dataclass(frozen=True)
class Table:
    """A binary table whose data begin `start` bytes into the stream. Column names are in upper case."""

    path: Path
    header: dict[str, Any]
    start: int

    @property
    def rows(self) -> int:
        return self.header["NAXIS2"]

    @cached_property
    def heap(self) -> range:
        """The bytes of the stream that hold variable-length arrays."""
        size = self.header["NAXIS1"] * self.rows
        first = self.header.get("THEAP", size)
        if not isinstance(first, int) or not size <= first <= size + self.header["PCOUNT"]:
            raise damaged(self.path, "THEAP lies outside its table")
        return range(self.start + first, self.start + size + self.header["PCOUNT"])

    @cached_property
    def fields(self) -> dict[str, Field]:
        fields, offset = {}, 0
        with _parsing(self.path):
            for number in range(1, self.header["TFIELDS"] + 1):
                form = fits.Column("any", self.header[f"TFORM{number}"]).format
                element = _stored_type(form.p_format if form.format in "PQ" else form).base
                scale, zero = self.header.get(f"TSCAL{number}", 1), self.header.get(f"TZERO{number}", 0)
                field = Field(offset, _stored_type(form), form.format, element, float(scale), float(zero))
                fields[str(self.header.get(f"TTYPE{number}", number)).strip().upper()] = field
                offset += field.stored.itemsize
        if not 0 < offset == self.header["NAXIS1"]:
            raise damaged(self.path, "a table's columns do not add up to its width")
        return fields

    def read_rows(self, stream: BinaryIO, first: int, count: int) -> np.ndarray:
        """Raw rows, for `column` and `descriptors`."""
        width = self.header["NAXIS1"]
        rows = np.empty(count * width, np.uint8)
        _fill(stream, self.start + first * width, rows, self.path)
        return rows.reshape(count, width)

    def column(self, rows: np.ndarray, name: str) -> np.ndarray:
        """One number per row."""
        field = self.fields.get(name)
        if field is None or field.stored.shape not in ((), (1,)) or field.stored.base.kind not in "iuf":
            raise InputError(
                f"{self.path}: {self.header.get('EXTNAME')} needs a column {name} of single numbers"
            )
        return field.physical(self._stored(rows, field)[:, 0])

    def bits(self, rows: np.ndarray, name: str) -> np.ndarray:
        """A status as 16 bits. Bit 0 is an integer's lowest, and the first of an array of bits or flags."""
        field = self.fields[name]
        if field.code not in "XL" or not field.stored.itemsize:
            return (np.nan_to_num(self.column(rows, name).astype(float)) % 2**16).astype(np.uint16)
        raw = rows[:, field.offset : field.offset + field.stored.itemsize]
        flags = np.unpackbits(raw[:, :2], axis=1) if field.code == "X" else raw[:, :16] == ord("T")
        packed = np.packbits(flags, axis=1, bitorder="little")
        return np.pad(packed, ((0, 0), (0, 2 - packed.shape[1]))).view("<u2")[:, 0]

    def blocks(self, stream: BinaryIO, rows: range | None = None) -> Iterator[np.ndarray]:
        """These raw rows, or all, a few at a time. There is always at least one block."""
        rows = range(self.rows) if rows is None else rows
        for first in rows[::_ROWS_AT_ONCE] or [rows.start]:
            yield self.read_rows(stream, first, min(_ROWS_AT_ONCE, rows.stop - first))

    def descriptors(self, rows: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The lengths of a column's variable-length arrays, and where in the stream each begins."""
        field = self.fields[name]
        if field.code not in "PQ" or field.element.kind not in "iuf" or field.stored.shape != (2,):
            raise InputError(f"{self.path}: {name} must be a column of variable-length arrays of numbers")
        size, width = len(self.heap), field.stored.base.itemsize
        if size > 256**width:
            raise damaged(self.path, f"{name} has 32-bit offsets into a heap of over 4 GB")
        # Unsigned, because writers use all 32 bits for heaps of 2 to 4 GB.
        lengths, offsets = (
            np.minimum(self._stored(rows, field).view(f">u{width}").astype(np.uint64), size + 1)
            .astype(np.int64)
            .T
        )
        offsets = np.where(lengths > 0, offsets, 0)
        if (offsets + lengths * field.element.itemsize > size).any():
            raise damaged(self.path, f"{name} points outside its table")
        return lengths, self.heap.start + offsets

    def read_arrays(
        self, stream: BinaryIO, name: str, starts: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fetch arrays in one forward pass. Return raw bytes, and where among them each array begins."""
        return _read_runs(stream, starts, lengths * self.fields[name].element.itemsize, self.path)

    @staticmethod
    def _stored(rows: np.ndarray, field: Field) -> np.ndarray:
        return rows[:, field.offset : field.offset + field.stored.itemsize].view(field.stored.base)


@dataclass(frozen=True)
class Layout:
    primary: dict[str, Any]
    tables: dict[str, Table]  # by EXTNAME in upper case; the first of each name


def read_layout(path: Path) -> Layout:
    """Find a file's tables and check that it is whole. One with gzip or checksums is read through, once."""
    status = path.stat()
    return _read_layout(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def skim_keywords(path: Path, names: str) -> dict[str, str]:
    """As text, those that match a pattern in the first two headers. Quick, and it checks nothing."""
    with open_stream(path) as stream:
        headers = b"XTENSION=".join(stream.read(_SKIMMED).split(b"XTENSION=", 2)[:2]).decode("latin1")
    card = re.compile(rf"({names}) *= +'?([^'/]*)")
    found = (card.match(headers, place, place + _CARD) for place in range(0, len(headers), _CARD))
    return {match[1]: match[2].strip() for match in found if match}


def parse_header(blocks: bytes) -> fits.Header:
    """A byte that FITS forbids, as in a target's accented name, becomes a question mark."""
    return fits.Header.fromstring(re.sub(rb"[^ -~]", b"?", blocks))


def _read_runs(
    stream: BinaryIO, starts: np.ndarray, sizes: np.ndarray, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    places = np.zeros(len(starts), np.int64)
    order = np.flatnonzero(sizes)
    if not len(order):
        return np.empty(0, np.uint8), places
    order = order[np.argsort(starts[order], kind="stable")]
    begins, ends = starts[order], np.maximum.accumulate((starts + sizes)[order])
    opens = np.concatenate([[True], begins[1:] > ends[:-1] + _MAX_GAP])
    span_starts = begins[opens]
    span_sizes = ends[np.roll(opens, -1)] - span_starts
    span_places = np.cumsum(span_sizes) - span_sizes
    buffer = np.empty(span_sizes.sum(), np.uint8)
    for start, size, place in zip(span_starts.tolist(), span_sizes, span_places, strict=True):
        _fill(stream, start, buffer[place : place + size], path)
    places[order] = begins + (span_places - span_starts)[np.cumsum(opens) - 1]
    return buffer, places


@lru_cache(maxsize=16)
def _read_layout(path: Path, version: tuple[int, ...]) -> Layout:
    """`version` is there to renew the cache when the file changes."""
    headers: list[dict[str, Any]] = []
    tables: dict[str, Table] = {}
    with open_stream(path) as stream:
        block = stream.read(FITS_BLOCK)
        if not block.startswith(b"SIMPLE  ="):
            raise InputError(
                f"{path}: {'not a FITS or Parquet file' if block else 'empty'}; name an event file"
            )
        while block.strip(b"\0 \r\n"):
            if headers and not block.startswith(b"XTENSION="):
                raise damaged(path, "an extension does not begin where it should")
            header, header_sum = _read_header(stream, block, path)
            headers.append(header)
            start, size = stream.tell(), _data_size(header, path)
            if header.get("XTENSION") == "BINTABLE":
                tables.setdefault(str(header.get("EXTNAME")).strip().upper(), Table(path, header, start))
            expected = _expected_sum(header, header_sum)
            found = _pass_over(stream, size + -size % FITS_BLOCK, path, summed=expected is not None)
            if expected is not None and (found - expected) % _ALL_ONES:
                raise InputError(
                    f"{path}: damaged, for its events fail their checksum; copy or download it again, or if "
                    "you changed them, update the checksum with ftchecksum"
                )
            block = stream.read(FITS_BLOCK)
        while block := stream.read(1 << 20):
            if block.strip(b"\0 \r\n"):
                raise damaged(path, "a header is blank")
    return Layout(headers[0], tables)


def _expected_sum(header: dict[str, Any], header_sum: int) -> int | None:
    """Of the events' 32-bit words, in ones' complement. DATASUM still holds after a keyword is edited."""
    # Published responses have stale checksums, and a small table's damage shows in its values.
    if str(header.get("EXTNAME")).strip().upper() != "EVENTS":
        return None
    if (stated := str(header.get("DATASUM", "")).strip()).isdecimal():
        return int(stated)
    return -header_sum if str(header.get("CHECKSUM", "")).strip("0 ") else None


def _word_sum(content: bytes | np.ndarray) -> int:
    return int(np.frombuffer(content, ">u4").sum(dtype=np.uint64))


def _pass_over(stream: BinaryIO, size: int, path: Path, summed: bool) -> int:
    """Move on by `size` bytes, which must be there, and return their words' sum if that is asked for."""
    total = 0
    with tqdm(desc=f"Checking {path.name}", total=size, unit="B", unit_scale=True, delay=3) as progress:
        for done in range(0, size, _STRIDE):
            step = min(_STRIDE, size - done)
            last = np.empty(step if summed else 4, np.uint8)
            _fill(stream, stream.tell() + step - len(last), last, path)
            total += _word_sum(last)
            progress.update(step)
    return total


def _read_header(stream: BinaryIO, block: bytes, path: Path) -> tuple[dict[str, Any], int]:
    """The keywords, and the sum of the header's words."""
    blocks = [block]
    while not any(block[card : card + 8] == b"END     " for card in range(0, FITS_BLOCK, _CARD)):
        if len(block) < FITS_BLOCK or len(blocks) > _MAX_HEADER_BLOCKS:
            raise damaged(path, "a header has no end")
        blocks.append(block := stream.read(FITS_BLOCK))
    if len(block) < FITS_BLOCK:
        raise damaged(path, "it ends within a header")
    header: dict[str, Any] = {}
    with _parsing(path):
        for card in parse_header(b"".join(blocks)).cards:
            # Real files hold the odd malformed card. It matters only if it is one that shapes the data.
            try:
                value = card.value
            except fits.VerifyError:
                if card.keyword.startswith(("TZERO", "TSCAL", "THEAP", "TTYPE", "EXTNAME")):
                    raise
                continue
            if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
                header.setdefault(card.keyword, value)
    return header, _word_sum(b"".join(blocks))


def _data_size(header: dict[str, Any], path: Path) -> int:
    with _parsing(path):
        axes = [header[f"NAXIS{axis}"] for axis in range(1, header["NAXIS"] + 1)]
        heap = header["PCOUNT"] if "XTENSION" in header else 0
        numbers = [*axes, heap, abs(header["BITPIX"])]
        if not all(isinstance(number, int) and number >= 0 for number in numbers):
            raise ValueError("a size is not a whole number")
        if header.get("XTENSION") == "BINTABLE" and (len(axes), header["BITPIX"]) != (2, 8):
            raise ValueError("a table has the wrong shape")
        size = abs(header["BITPIX"]) // 8 * (math.prod(axes) + heap) if axes else 0
        # Deflate packs at most 1032 bytes into one.
        if size > 1032 * path.stat().st_size:
            raise ValueError("it promises more data than the file can hold")
    return size


def _stored_type(form: str) -> np.dtype:
    return fits.Column("any", form).dtype.newbyteorder(">")


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except KeyError as error:
            raise damaged(path, f"a header lacks {error}") from None
        except (fits.VerifyError, ValueError, TypeError) as error:
            raise damaged(path, f"bad header: {' '.join(str(error).split())}") from None


def _fill(stream: BinaryIO, start: int, buffer: np.ndarray, path: Path) -> None:
    stream.seek(start)
    if stream.readinto(buffer) != len(buffer):  # type: ignore[attr-defined]
        raise damaged(path, "it ends before its data do")
