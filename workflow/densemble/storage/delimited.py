"""The cells of a text table. Arrow splits them; a faulty file is gone through again to name the line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from densemble.errors import InputError
from densemble.storage.layout import (
    COMMENT,
    COMMENT_MARK,
    Row,
    find_header,
    find_separator,
    sample_rows,
    split_rows,
)
from densemble.storage.numerals import evident_marks, parse_numbers, possible_marks

_BLOCK_BYTES = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")
_SPACED_COMMENT = re.compile(rf"[ \t]*{COMMENT_MARK}\s")
# Among other labels, these may be labels too: #3, #00ff00, %loss.
_LABEL = re.compile(r"#[a-f]*\d[\da-f]*|#[a-f]{6}|(%|!|//)\S.*", re.I)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|somme|suma|gesamt|mean|average)\W*", re.I)


class Delimited:
    """`content` must be Arrow's own memory: its threads can abort an exiting Python by freeing Python's."""

    def __init__(self, content: pa.Buffer, separator: str | None = None) -> None:
        try:
            ends = pa.py_buffer(np.array([0, len(content)], np.int64))
            pa.LargeStringArray.from_buffers(1, ends, content).validate(full=True)
        except pa.ArrowInvalid:
            raise InputError("not UTF-8 text; save the table as 'CSV UTF-8' or Parquet") from None
        self._content, self._separator = content, separator or find_separator(content)
        sample = sample_rows(content, self._separator)
        self._header, self._start = find_header(sample, self._separator)
        self._above = [row for row in sample if row.line <= self._start and row.line != self._header.line]
        self.names = self._header.cells[: self._header.width]
        # If every row begins with a mark, as #1 and #2 do, those are labels.
        is_labelled = all(row.is_comment for row in sample if row.line > self._start)
        self._comment = _SPACED_COMMENT if is_labelled else COMMENT
        below = list(islice(self._data_rows(), 300))
        if not below:
            raise InputError("there are no rows of data below the header")
        self._marks = evident_marks(cell for row in below for cell in row.cells)
        self._starts_with_numbers = all(possible_marks(row.cells[0]) or not row.cells[0] for row in below)
        self._columns = self._read_by_arrow(len(below[0].cells)) or self._read_row_by_row()
        self.rows = len(self._columns[0])
        if (
            is_labelled
            and not pc.all(pc.match_substring_regex(self._columns[0], rf"^\s*{COMMENT_MARK}")).as_py()
        ):
            raise InputError("thousands of rows are commented out before the first that is not; delete them")
        self._refuse_summary_row()

    def column(self, index: int) -> pa.Array:
        return self._columns[index].combine_chunks()

    def parse(self, cells: pa.Array) -> pa.Array:
        return parse_numbers(cells, self._separator, self._marks)

    def place(self, row: int) -> str:
        return f"row {row + 1} (line {next(islice(self._data_rows(), row, None)).line})"

    def hint(self, name: str) -> str:
        """Why a column that the user sees in the file is not among `names`."""
        for row in self._above:
            if name.casefold() in (cell.lstrip("# ").casefold() for cell in row.cells):
                return (
                    f"; line {row.line} has that name, but line {self._header.line} reads as the header: "
                    "if that holds units, notes or a faulty value, delete it"
                )
        return ""

    def _body_rows(self) -> Iterator[Row]:
        rows = split_rows(self._content, self._separator, self._comment)
        return (row for row in rows if row.line > self._start)

    def _data_rows(self) -> Iterator[Row]:
        return (row for row in self._body_rows() if not row.is_comment)

    def _read_by_arrow(self, width: int) -> list[pa.ChunkedArray] | None:
        """None for rows that are uneven, oddly quoted, or perhaps commented out."""
        columns = self._split(max(width, len(self.names)))
        if not columns or any(_is_oddly_quoted(chunk) for column in columns for chunk in column.chunks):
            return None
        if any(map(_may_hold_blanks_or_marks, columns[0].chunks)):
            marked = pc.match_substring_regex(columns[0], rf"^\s*{COMMENT_MARK}")
            blank = reduce(pc.and_, map(_empty, columns))
            cells = columns[0].filter(marked).to_pylist()
            if cells and not (self._starts_with_numbers and all(map(self._comment.match, cells))):
                return None
            if len(columns) == 1 and pc.any(blank).as_py():
                return None
            if pc.any(skipped := pc.or_(marked, blank)).as_py():
                columns = [column.filter(pc.invert(skipped)) for column in columns]
        beyond = columns[len(self._header.cells) :]
        return columns if all(pc.all(_empty(column)).as_py() for column in beyond) else None

    def _split(self, width: int) -> list[pa.ChunkedArray] | None:
        *_, end = islice(_LINE_END.finditer(self._content), self._start)
        body = self._content[end.end() :]
        body = _single_spaced(body) if self._separator == " " else body
        names = [str(index) for index in range(width)]
        # Told that cells hold no line ends, Arrow is faster, but silently drops rows after a stray quote.
        quoted = any(b'"' in bytes(body[at : at + _BLOCK_BYTES]) for at in range(0, len(body), _BLOCK_BYTES))

        def skip_if_no_data(row: pyarrow.csv.InvalidRow) -> str:
            is_comment = self._comment.match(row.text) and not re.search(r"[\r\n]", row.text)
            return "skip" if is_comment or not row.text.strip(f" \t{self._separator}") else "error"

        # A Python handler is not safe on Arrow's threads, so only a file that needs it gets it.
        for handler in (None, skip_if_no_data):
            with suppress(pa.ArrowInvalid):
                return pyarrow.csv.read_csv(
                    body,
                    pyarrow.csv.ReadOptions(
                        column_names=names, use_threads=not handler, block_size=_BLOCK_BYTES
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self._separator, newlines_in_values=quoted, invalid_row_handler=handler
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                    ),
                ).columns
        return None

    def _read_row_by_row(self) -> list[pa.ChunkedArray]:
        width, rows = len(self.names), []
        for row in self._body_rows():
            if row.is_comment:
                if (
                    len(row.cells) == width
                    and not self._starts_with_numbers
                    and _LABEL.fullmatch(row.cells[0])
                ):
                    raise InputError(
                        f"line {row.line}: {row.cells[0]!r} may be a label, or comment the row out; "
                        "put the label in double quotes, or begin the comment with '# '"
                    )
                continue
            beyond = "".join(row.cells[len(self._header.cells) :])
            if len(row.cells) < width or (beyond and not beyond.startswith("#")):
                raise InputError(
                    f"line {row.line}: {len(row.cells)} cells, but the header on line "
                    f"{self._header.line} has {width}; look for a missing value, a note, or a "
                    f"{self._separator!r} that is not a separator, such as a decimal comma"
                )
            swallowed = (line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:])
            if any(Row(0, line.split(self._separator)).is_data for line in swallowed):
                raise InputError(f"a stray quote joins several rows, up to line {row.line}")
            rows.append(row.cells[:width])
        return [pa.chunked_array([cells], pa.string()) for cells in zip(*rows, strict=True)]

    def _refuse_summary_row(self) -> None:
        for column in self._columns:
            for row in range(max(self.rows - 3, 1), self.rows):
                cell = column[row].as_py()
                if _SUMMARY.fullmatch(cell.strip()) and cell not in column[:row][-1000:].to_pylist():
                    raise InputError(
                        f"{self.place(row)}: {cell!r} marks a row of totals, which would count as data; "
                        "delete the row, or rename it if it is data"
                    )


def _single_spaced(text: pa.Buffer) -> pa.Buffer:
    """With one space between cells and none at a line's ends, since Arrow takes each as a separator."""
    codes, result = np.frombuffer(text, np.uint8), pa.BufferOutputStream()
    start = 0
    while start < len(codes):
        end = _LINE_END.search(text, start + _BLOCK_BYTES)
        stop = end.end() if end else len(codes)
        block, start = np.append(codes[start:stop], np.uint8(ord("\n"))), stop
        block[block == ord("\t")] = ord(" ")
        kept = block[:-1][(block[:-1] != ord(" ")) | (block[1:] > ord(" "))].tobytes()
        result.write(kept.removeprefix(b" ").replace(b"\n ", b"\n").replace(b"\r ", b"\r"))
    return result.getvalue()


def _is_oddly_quoted(cells: pa.Array) -> bool:
    """A stray quote takes the following rows into its cell, and Arrow keeps one that follows a space."""
    text = bytes(cells.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text or (b'"' in text and b' "' in text)


def _may_hold_blanks_or_marks(cells: pa.Array) -> bool:
    """From each cell's first byte, which is several times faster than Arrow's searches."""
    starts = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    if not np.diff(starts).all():
        return True
    first = np.frombuffer(cells.buffers()[2] or b"", np.uint8).take(starts[:-1]).tobytes()
    return any(mark in first for mark in b" \t#%!/`")


def _empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))
