"""CSV and its relatives as people save them: find the separator and the header, and keep every data row."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.storage.numerals import MISSING, evident_marks, parse_numbers, possible_marks

_SAMPLE_ROWS = 300
_PIECE_BYTES = 1 << 22
# The csv module leaves the quotes of a cell that starts with a space.
_QUOTED = re.compile(r'^"(.*)"$')
_SUMMARY = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|somme|suma|gesamt|mean|average)\W*", re.I)


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(cell.lower() not in MISSING for cell in self.cells)

    @property
    def numeric(self) -> bool:
        return any(map(possible_marks, self.cells))

    @property
    def width(self) -> int:
        """Without empty cells at the end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


class Delimited:
    """The cells of a text table, as text."""

    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        self._content = content
        try:
            content.decode()
        except UnicodeDecodeError:
            raise InputError(f"{path}: not UTF-8 text; save the table as 'CSV UTF-8' or Parquet") from None
        self._separator = self._choose_separator()
        sample = list(islice(self._rows(self._separator), _SAMPLE_ROWS))
        self._header = self._choose_header(sample)
        self._above = [row for row in sample if row.line < self._header.line]
        below = [row for row in sample if row.line > self._header.line]
        if not below:
            raise InputError(f"{path}: there are no rows of data below the header")
        self.names = self._header.cells[: self._header.width]
        self.names[0] = self.names[0].removeprefix("# ")
        self._marks = evident_marks(cell for row in below for cell in row.cells)
        self._columns = self._read_body(len(below[0].cells))
        self.rows = len(self._columns[0])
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
            if name.casefold() in map(str.casefold, row.cells):
                return (
                    f"; line {row.line} has that name, but line {self._header.line} holds no numbers and so "
                    "reads as the header: if it is a row of units or notes, delete it"
                )
        return ""

    def _rows(self, separator: str) -> Iterator[_Row]:
        """The rows that are not blank. A lone "" is how programs write a single column's missing value."""
        lines = io.TextIOWrapper(io.BytesIO(self._content), "utf-8-sig")
        reader = csv.reader(lines, delimiter=separator)
        try:
            for cells in reader:
                row = _Row(reader.line_num, [_QUOTED.sub(r"\1", cell.strip()) for cell in cells])
                if row.width or cells == [""]:
                    yield row
        except csv.Error:
            raise InputError(f"{self._path}, line {reader.line_num}: a quote is never closed") from None

    def _data_rows(self) -> Iterator[_Row]:
        return (row for row in self._rows(self._separator) if row.line > self._header.line)

    def _choose_separator(self) -> str:
        for separator in "\t;|,":
            rows = list(islice(self._rows(separator), _SAMPLE_ROWS))
            if not rows:
                raise InputError(f"{self._path}: the file is empty")
            if any(len(row.cells) > 1 for row in rows) and _is_split(rows, separator):
                return separator
        words = [row.cells[0].removeprefix("#").split() for row in rows]
        if len(words[-1]) > 1 and all(map(possible_marks, words[-1])) and " " in "".join(rows[0].cells):
            bare = re.sub(rb"(?m)^[ #]+| +(?=\r?$)", b"", self._content.removeprefix(codecs.BOM_UTF8))
            self._content = re.sub(rb" +", b"\t", bare)
        return "\t"

    def _choose_header(self, rows: list[_Row]) -> _Row:
        """The fullest row of text above the first full row with a number; of equals, the lowest."""
        data = [row for row in rows if row.numeric]
        if not data:
            return max(rows, key=lambda row: row.filled)
        filled = Counter(row.filled for row in reversed(data)).most_common(1)[0][0]
        first = next(row for row in data if row.filled >= filled)
        above = [row for row in rows if row.line < first.line and not row.numeric]
        header = max(reversed(above), key=lambda row: row.filled, default=None)
        # "Run,7" may be a detail of the export, above the real header, or a header that has a number in it.
        if _labels(first, data[-1]):
            later = (row for row in rows[:-1] if row.line > first.line and not row.numeric)
            real = next((row for row in later if row.filled >= filled), None)
            repeated = real and header and header.cells == real.cells
            if real and not repeated and all(_labels(row, data[-1]) for row in data if row.line < real.line):
                return real
            if not header or header.filled < filled - 1:
                return first
        if not header:
            raise InputError(f"{self._path}: line {first.line} holds numbers; add a header of column names")
        return header

    def _read_body(self, width: int) -> list[pa.ChunkedArray]:
        start = 0
        for end in islice(re.finditer(rb"\r\n?|\n", self._content), self._header.line):
            start = end.end()
        names = [str(index) for index in range(max(width, len(self.names)))]
        quoted = self._content.find(b'"', start) >= 0
        # Without quotes every line end is a row's end, so threads can share the text.
        guesses = () if quoted else range(start + _PIECE_BYTES, len(self._content), _PIECE_BYTES)
        cuts = sorted(
            {start, len(self._content), *(self._content.find(b"\n", at) + 1 or start for at in guesses)}
        )
        try:
            pieces = ordered_map(lambda span: self._read_piece(span, names, quoted), pairwise(cuts))
            columns = pa.concat_tables(pieces).columns
        except pa.ArrowInvalid:
            return self._read_row_by_row()
        if pc.any(_empty(columns[0])).as_py():
            if len(columns) == 1:
                return self._read_row_by_row()
            kept = pc.invert(reduce(pc.and_, map(_empty, columns)))
            columns = [column.filter(kept) for column in columns]
        if not all(pc.all(_empty(column)).as_py() for column in columns[len(self._header.cells) :]):
            return self._read_row_by_row()
        # A quote that is stray or never closed would swallow the rows after it.
        if quoted and any(
            pc.any(pc.match_substring_regex(column, r'^\s+"|[\r\n]')).as_py() for column in columns
        ):
            return self._read_row_by_row()
        return columns

    def _read_piece(self, span: tuple[int, int], names: list[str], quoted: bool) -> pa.Table:
        blank = f" \t{self._separator}"
        return pyarrow.csv.read_csv(
            pa.py_buffer(self._content)[slice(*span)],
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 20),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=quoted,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _read_row_by_row(self) -> list[pa.ChunkedArray]:
        """Slower, for files with blank or uneven rows; it knows each row's line."""
        width, rows = len(self.names), []
        for row in self._data_rows():
            if len(row.cells) < width or any(row.cells[len(self._header.cells) :]):
                raise InputError(
                    f"{self._path}, line {row.line}: {len(row.cells)} cells, but the header on line "
                    f"{self._header.line} has {width}; look for a missing value, a note, or a "
                    f"{self._separator!r} that is not a separator, such as a decimal comma"
                )
            swallowed = (line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:])
            if any(_Row(0, line.split(self._separator)).numeric for line in swallowed):
                raise InputError(f"{self._path}: a stray quote joins several rows, up to line {row.line}")
            rows.append(row.cells[:width])
        return [pa.chunked_array([cells], pa.string()) for cells in zip(*rows, strict=True)]

    def _refuse_summary_row(self) -> None:
        for column in self._columns:
            for row in range(max(self.rows - 3, 1), self.rows):
                cell = column[row].as_py()
                if _SUMMARY.fullmatch(cell.strip()) and cell not in column[:row][-1000:].to_pylist():
                    raise InputError(
                        f"{self._path}, {self.place(row)}: {cell!r} marks a row of totals, which would count "
                        "as data; delete the row, or rename it if it is data"
                    )


def _is_split(rows: list[_Row], separator: str) -> bool:
    """Whether `separator` parts the data into columns, and is not just in a title or in decimal commas."""
    data = [row for row in rows if row.numeric or possible_marks(row.cells[-1].rpartition(",")[2])] or rows
    split = [row for row in data if len(row.cells) > 1]
    above = [row for row in rows if row.line < data[0].line]
    header_is_split = not above or len(above[-1].cells) > 1
    if separator != ",":
        return header_is_split and 2 * len(split) >= len(data)
    return header_is_split or not all(possible_marks(",".join(row.cells)) for row in split if row.numeric)


def _labels(row: _Row, data: _Row) -> bool:
    """Whether `row` has text where `data` has a number."""
    pairs = zip(row.cells, data.cells, strict=False)
    return any(a.lower() not in MISSING and not possible_marks(a) and possible_marks(b) for a, b in pairs)


def _empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))
