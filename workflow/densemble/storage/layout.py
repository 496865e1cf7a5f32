"""Where the table is in a text file as people save it: its separator, its header and its first row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby, islice, pairwise, takewhile

import pyarrow as pa

from densemble.errors import InputError
from densemble.storage.numerals import MISSING, possible_marks

# Text that was copied from a web page may bring its code fence.
COMMENT_MARK = r"(#+|%|!|//|```)"
# A spreadsheet writes #N/A and the like in place of a value, and that row is no comment.
COMMENT = re.compile(rf"[ \t]*(?!#(N/A|[A-Z/0]+[!?]|##+[,;\t|])){COMMENT_MARK}")
_SAMPLE_ROWS, _SAMPLE_ROWS_AND_COMMENTS = 300, 10_000
_FILE_NAME = re.compile(r".*\w\.(fits?|gz|parquet|reg|par|csv|txt|dat|root)", re.I)
_PROSE = {"the", "of", "on", "by", "from", "and", "with", "for", "to", "is", "are", "in", "this"}
_UNIT = re.compile(
    r"[\[(].*[\])]|[-=:+ ]{3,}|"
    r"(1/)?(([pnuµμmckMGT]?(eV|m|s|g|Hz|rad|sr|V|A|K|W|J|Pa|bar|pc|Jy)|[cT%°]|°C|deg|"
    r"(degree|radian|second|count|day|erg)s?|cts?|min|h|yr|mag|mas|arcsec|arcmin|ADC|MJD|a\.u\.)"
    r"((\^|\*\*)?-?\d|[²³])?([ /*·]|$))+"
)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    is_comment: bool = False

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.lower() not in MISSING]

    @property
    def has_number(self) -> bool:
        return any(map(possible_marks, self.cells))

    @property
    def is_data(self) -> bool:
        return self.has_number or any(map(_FILE_NAME.fullmatch, self.cells))

    @property
    def width(self) -> int:
        """Without empty cells at the end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


def split_rows(content: pa.Buffer, separator: str, comment: re.Pattern[str] = COMMENT) -> Iterator[Row]:
    """The rows that are not blank. A lone "" is how programs write a single column's missing value."""
    lines: Iterator[str] = io.TextIOWrapper(pa.BufferReader(content), "utf-8-sig")
    if separator == " ":
        lines = (re.sub(r"[ \t]+", " ", line).strip(" \n") + "\n" for line in lines)
    number = 0
    for line in lines:
        is_comment = bool(comment.match(line))
        # A quoted cell may go on over the next lines, but not in a comment.
        reader = csv.reader(chain([line], () if is_comment else lines), delimiter=separator)
        try:
            cells = next(reader)
        except csv.Error:
            raise InputError(f"line {number + 1}: a quote is never closed") from None
        number += reader.line_num
        if any(stripped := [_unquoted(cell.strip()) for cell in cells]) or cells == [""]:
            yield Row(number, stripped, is_comment)


def _unquoted(cell: str) -> str:
    """The csv module leaves the quotes of a cell that starts with a space."""
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def sample_rows(content: pa.Buffer, separator: str) -> list[Row]:
    rows, plain = [], 0
    for row in islice(split_rows(content, separator), _SAMPLE_ROWS_AND_COMMENTS):
        rows.append(row)
        if (plain := plain + (not row.is_comment)) == _SAMPLE_ROWS:
            break
    if not plain:
        raise InputError("the file is empty, or holds only comments")
    return rows


def find_separator(content: pa.Buffer) -> str:
    """A space stands for any run of spaces and tabs. A table of one column gets a tab."""
    lines = sample_rows(content, "\0")
    text = "".join(row.cells[0] for row in lines)
    samples = {separator: sample_rows(content, separator) for separator in "\t;|, " if separator in text}
    fitting = [separator for separator, rows in samples.items() if _is_split(rows, separator)]
    if fitting == ["\t", " "] and any(
        _holds_several_numbers(cell) for row in samples["\t"][-3:] for cell in row.cells
    ):
        fitting.reverse()
    elif fitting != [" "]:
        fitting = [separator for separator in fitting if separator != " "]
    if fitting:
        return max(fitting, key=lambda separator: _longest_even_run(samples[separator]))
    # Commas in the header alone, or in the data alone, are a fault that the reader then names.
    rows = [row for row in samples.get(",", lines) if not row.is_comment]
    first = next((index for index, row in enumerate(rows) if row.has_number), len(rows) - 1)
    near = rows[max(first - 1, 0) : first] + [row for row in rows if row.has_number]
    return (
        "," if any(len(row.cells) > 1 and not possible_marks(",".join(row.cells)) for row in near) else "\t"
    )


def _is_split(rows: list[Row], separator: str) -> bool:
    """Whether `separator` parts both the header and the data, and is not just in a title or in numbers."""
    plain = [row for row in rows if not row.is_comment]
    data = [row for row in plain if row.is_data or possible_marks(row.cells[-1].rpartition(",")[2])]
    data = data or plain * (separator != " ")
    if not data or 2 * sum(len(row.cells) > 1 for row in data) < len(data):
        return False
    above = [row for row in rows if row.line < data[0].line]
    nearest = max((index for index, row in enumerate(above) if not row.is_comment), default=0)
    if all(possible_marks(separator.join(row.cells)) for row in data) and above and above[nearest].is_comment:
        nearest = -1
    return not above or not data[0].is_data or any(len(row.cells) > 1 for row in above[nearest:])


def _holds_several_numbers(cell: str) -> bool:
    return " " in cell and not possible_marks(cell) and all(map(possible_marks, cell.split()))


def _longest_even_run(rows: list[Row]) -> int:
    runs = groupby(len(row.cells) for row in rows if not row.is_comment)
    return max((len(list(run)) for width, run in runs if width > 1), default=0)


def find_header(rows: list[Row], separator: str) -> tuple[Row, int]:
    """The row of names, and the last line before the data, which is lower if a row of units follows."""
    rows = [_without_mark(row, separator) if row.is_comment else row for row in rows]
    plain = [row for row in rows if not row.is_comment]
    first = next((row for row in plain if row.has_number), plain[0])
    units = [row for above, row in pairwise(rows) if row.line < first.line and _are_units(row, above)]
    header = _plain_header([row for row in plain if row not in units])
    first = next((row for row in plain if row.is_data), plain[-1])
    if not header or header.width < first.width:
        typical = sorted(plain, key=lambda row: row.width)[len(plain) // 2]
        comments = [row for row in rows if row.is_comment and row.line < first.line and row not in units]
        header = _commented_header(comments, typical) or header
    if not header:
        raise InputError(f"line {first.line} holds data; add a header with a name for each column")
    below = takewhile(units.__contains__, (row for row in rows if row.line > header.line))
    return header, max(row.line for row in (header, *below))


def _plain_header(rows: list[Row]) -> Row | None:
    """The fullest row of text above the first full row of data; of equals, the lowest."""
    data = [row for row in rows if row.is_data]
    numbers = [cell for row in data for cell in row.cells if possible_marks(cell)]
    # In a table of text, a year or an identifier does not mark where the data begin.
    is_text = 2 * len(numbers) <= len(rows) and all(map(str.isdecimal, numbers)) and rows[-1].width > 1
    if not data or (is_text and not rows[0].is_data):
        return max(rows, key=lambda row: len(row.filled))
    filled = Counter(len(row.filled) for row in reversed(data)).most_common(1)[0][0]
    first = next(row for row in data if len(row.filled) >= filled)
    above = [row for row in rows if row.line < first.line and not row.is_data]
    header = max(reversed(above), key=lambda row: len(row.filled), default=None)
    # "Run,7" may be a detail of the export, above the real header, or a header that has a number in it.
    if _labels(first, data[-1]):
        later = (row for row in rows[:-1] if row.line > first.line and not row.is_data)
        real = next((row for row in later if len(row.filled) >= filled), None)
        repeated = real and header and header.cells == real.cells
        if real and not repeated and all(_labels(row, data[-1]) for row in data if row.line < real.line):
            return real
        if not header or len(header.filled) < filled - 1:
            return first
    return header


def _labels(row: Row, data: Row) -> bool:
    """Whether `row` has text where `data` has a number."""
    pairs = zip(row.cells, data.cells, strict=False)
    return any(a.lower() not in MISSING and not possible_marks(a) and possible_marks(b) for a, b in pairs)


def _are_units(row: Row, above: Row) -> bool:
    """Or a rule of dashes. Single letters, as in "m,s", are more often names."""
    is_below_names = (above.line + 1, above.is_comment) == (row.line, row.is_comment) and not above.is_data
    is_unlike_names = any(len(cell) > 1 for cell in row.filled) or 0 < len(row.filled) < above.width
    is_dimensionless = row.width > 1 and set(row.cells) == {"-"}
    return (
        is_below_names
        and above.width >= row.width
        and (is_unlike_names or is_dimensionless)
        and all(map(_UNIT.fullmatch, row.filled))
    )


def _without_mark(comment: Row, separator: str) -> Row:
    """Between other separators than spaces, a lone # or "% lost" may be a column's name."""
    first, *rest = comment.cells
    if separator == " ":
        return replace(comment, cells=[*re.sub(f"^{COMMENT_MARK}", "", first).split(), *rest])
    return replace(comment, cells=[first.lstrip("# ") or first, *rest])


def _commented_header(comments: list[Row], data: Row) -> Row | None:
    """The lowest comment that has a name for each column, and does not read as a remark."""
    named = []
    for row in comments:
        if row.cells[:1] == ["#"] and row.width > len(data.cells):
            row = replace(row, cells=row.cells[1:])
        if data.width <= row.width <= len(data.cells) and not all(map(possible_marks, row.filled)):
            named.append(row)
    # A remark may still be the header, as "# from to" is, if it comes last and is the only one that fits.
    is_alone = len(named) == 1 and named[0].line == comments[-1].line
    return next((row for row in reversed(named) if is_alone or not _is_remark(row)), None)


def _is_remark(row: Row) -> bool:
    words = " ".join(row.cells).lower().split()
    return row.has_number or any(word in _PROSE or word[-1] in ":=" for word in words)
