"""Numbers as people write them: with a decimal point or comma, and perhaps with groups of thousands."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "."}
_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f'’"
_FORMS = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eEdD][-+−]?\d+)?$"
    for mark, other in _OTHER.items()
}
_PATTERNS = {mark: re.compile(form, re.ASCII) for mark, form in _FORMS.items()}
MISSING_CAUSE = "the value is missing; fill it in or delete the row"
_TRUTH = {"true|yes": "1", "false|no": "0"}


class NumeralError(Exception):
    """The cell at `index` is not a number, or could be either of two."""

    def __init__(self, index: int, cause: str) -> None:
        self.index, self.cause = index, cause


@lru_cache(4096)
def possible_marks(cell: str) -> tuple[str, ...]:
    """The decimal marks under which `cell` is a number: none for text, both for 12 or 1,234."""
    return tuple(mark for mark, pattern in _PATTERNS.items() if pattern.match(cell))


def evident_marks(cells: Iterable[str]) -> set[str]:
    return {marks[0] for marks in map(possible_marks, cells) if len(marks) == 1}


def without_gaps(cells: pa.Array) -> pa.Array:
    """The cells with null for each spelling of a missing value."""
    is_gap = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(MISSING))
    return pc.if_else(is_gap, pa.scalar(None, cells.type), cells)


def parse_numbers(cells: pa.Array, separator: str = ",", file_marks: Iterable[str] = ()) -> pa.Array:
    """Text as float64. The file's `separator` and `evident_marks` decide cases such as 1,234."""
    file_marks = set(file_marks)
    first = [cell for cell in cells[:100].to_pylist() if cell]
    evident = evident_marks(map(str.strip, first))
    if any(cell != cell.strip() for cell in first):
        cells = pc.utf8_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        if evident == {","} and b"." not in (text := bytes(cells.buffers()[2])):
            buffers = [*cells.buffers()[:2], pa.py_buffer(text.replace(b",", b"."))]
            return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset).cast(
                pa.float64()
            )
        if evident or (separator != ";" and "," not in file_marks):
            return cells.cast(pa.float64())
    cells = pc.utf8_trim_whitespace(cells)
    if _first(cells, f"(?i)^({'|'.join(_TRUTH)})$", matching=False) is None:
        for words, digit in _TRUTH.items():
            cells = pc.replace_substring_regex(cells, f"(?i){words}", digit)
    mark = _decimal_mark(cells, separator, file_marks)
    if _first(cells, f"[{_OTHER[mark]}{_SPACES}−]") is not None:
        cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_SPACES}]", "")
        cells = pc.replace_substring(cells, "−", "-")
    # Fortran writes its exponents with a D.
    cells = pc.replace_substring(pc.ascii_lower(cells), "d", "e")
    return pc.replace_substring(cells, mark, ".").cast(pa.float64())


def _decimal_mark(cells: pa.Array, separator: str, file_marks: set[str]) -> str:
    misfits = {mark: _first(cells, form, matching=False) for mark, form in _FORMS.items()}
    fitting = [mark for mark, index in misfits.items() if index is None]
    if not fitting:
        row = max(index for index in misfits.values() if index is not None)
        cell = cells[row].as_py()
        if cell.lower() in MISSING:
            raise NumeralError(row, MISSING_CAUSE)
        if possible_marks(cell):
            raise NumeralError(row, f"{cell!r} has another decimal mark than the rows above; use one only")
        raise NumeralError(row, f"{cell!r} is not a number; correct it or delete the row")
    # A cell such as 1,234 is a thousand or so under one mark, and about one under the other.
    index = _first(cells, r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$")
    if index is None:
        return fitting[0]
    cell = cells[index].as_py()
    mark = cell[-4]
    if fitting == [mark]:
        return mark
    if len(fitting) == 1:
        if _first(cells, f"[{fitting[0]}]") is None:
            return fitting[0]
    elif mark in file_marks or (not file_marks and _customary(cells, mark, separator)):
        return mark
    raise NumeralError(
        index,
        f"{cell!r} is ambiguous: {mark!r} may be a decimal mark or separate thousands; "
        "save the table with decimal points and no thousands separators",
    )


def _customary(cells: pa.Array, mark: str, separator: str) -> bool:
    """Whether `mark` is the usual decimal mark of such files, and no cell such as 987 speaks against it."""
    return (mark == "." or separator == ";") and _first(cells, r"^[-+−]?\d{2,3}$") is None


def _first(cells: pa.Array, pattern: str, matching: bool = True) -> int | None:
    matches = pc.match_substring_regex(cells, pattern)
    found = pc.indices_nonzero(matches if matching else pc.invert(matches))
    return found[0].as_py() if len(found) else None
