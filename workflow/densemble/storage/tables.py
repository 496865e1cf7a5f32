"""The one reader and writer of users' tables. It gives columns by name, with checks that name a bad row."""

import copy
import difflib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from densemble.errors import InputError, naming
from densemble.parallel import ordered_map
from densemble.storage.atomic import atomic_path
from densemble.storage.columns import matching
from densemble.storage.delimited import Delimited
from densemble.storage.formats import Format
from densemble.storage.numerals import MISSING_CAUSE, NumeralError, without_gaps
from densemble.storage.parquet import write_columns
from densemble.storage.streams import read_bytes as read_bytes
from densemble.storage.table_formats import open_source
from densemble.storage.typed import Typed, to_arrow

TABLE = Format("tables", 1)
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^(\s*([=@]|[-+].*[^\d.])|[\t\r])"
_EVENT_KINDS = ("events", "predictions")
_EVENT_COLUMNS = ("flag", "phi_first", "phi_moments", "weight_moments")


class _Subset:
    """Chosen rows of a source. With `entries`, each entry of its lists is a row, and other cells repeat."""

    def __init__(self, source: "_Source", rows: np.ndarray, entries: np.ndarray | None = None) -> None:
        self._source, self._rows, self._entries = source, rows, entries
        self.names: list[str] = source.names
        self.rows = len(rows)
        self.parse: Callable[[pa.Array], pa.Array] = source.parse
        self.hint: Callable[[str], str] = source.hint

    def column(self, index: int) -> pa.Array:
        column = self._source.column(index)
        return column.flatten() if self._entries is not None and _is_list(column) else column.take(self._rows)

    def file_rows(self) -> np.ndarray:
        return self._source.file_rows()[self._rows] if isinstance(self._source, _Subset) else self._rows

    def place(self, row: int) -> str:
        entry = "" if self._entries is None else f", entry {self._entries[row] + 1}"
        return self._source.place(int(self._rows[row])) + entry


_Source = Delimited | Typed | _Subset


class Table:
    """Columns by name, in any letter case. Each accessor returns every row or names the first bad one."""

    def __init__(self, path: Path, source: _Source) -> None:
        if not source.rows:
            raise InputError(f"{path}: the table has no rows")
        self.path, self._source = path, source
        self.names: list[str] = [_unescaped(name.strip()) for name in source.names]
        self.stamp: dict[str, Any] = source.stamp if isinstance(source, Typed) else {}
        self._may_hold_lists = isinstance(source, Typed) and source.may_hold_lists
        self.is_flattened = False

    def __len__(self) -> int:
        return self._source.rows

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def take(self, rows: np.ndarray) -> "Table":
        """Only these rows. Messages still name a row by its place in the file."""
        taken = copy.copy(self)
        taken._source = _Subset(self._source, rows)
        return taken

    def flattened(self, names: Sequence[str]) -> "Table":
        """If some of these columns hold lists, as jagged ROOT branches do, a row for each entry."""
        if not self._may_hold_lists:
            return self
        lists = {name: column for name in names if _is_list(column := self._column(name))}
        if not lists:
            return self
        lengths = {
            name: pc.list_value_length(column).fill_null(0).to_numpy() for name, column in lists.items()
        }
        first, counts = next(iter(lengths.items()))
        for name, own in lengths.items():
            if (own != counts).any():
                cause = f"its list is not as long as that of {first!r}; use columns of one kind of object"
                self.refuse(name, int((own != counts).argmax()), cause)
        if not counts.any():
            raise InputError(f"{self.path}: every list in column {first!r} is empty")
        flat = copy.copy(self)
        parents = np.arange(len(self)).repeat(counts)
        entries = np.arange(len(parents)) - (counts.cumsum() - counts)[parents]
        flat._source, flat.is_flattened = _Subset(self._source, parents, entries), True
        return flat

    @property
    def file_rows(self) -> np.ndarray:
        """The row of the file that each row is, or came from."""
        return self._source.file_rows() if isinstance(self._source, _Subset) else np.arange(len(self))

    def place(self, row: int) -> str:
        return self._source.place(row)

    def numbers(self, name: str, missing: bool = False) -> np.ndarray:
        """A column as finite float64; true and false are 1 and 0. With `missing`, gaps are NaN."""
        column = self._column(name)
        try:
            if _is_text(column):
                column = self._source.parse(without_gaps(column) if missing else column)
            column = column.cast(pa.float64(), safe=False)
        except NumeralError as error:
            self.refuse(name, error.index, error.cause)
        except pa.ArrowNotImplementedError:
            raise InputError(f"{self.path}: column {name!r} holds {column.type}, not numbers") from None
        # The ordinary conversion imports pandas, which takes longer than reading a small table.
        values = np.array(np.from_dlpack(column.fill_null(np.nan) if column.null_count else column))
        if not np.isfinite(values).all():
            if not missing and np.isnan(values).any():
                self.refuse(name, int(np.isnan(values).argmax()), MISSING_CAUSE)
            self.require(name, ~np.isinf(values), "is not finite; correct it or delete the row")
        return values

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Several columns, with shape (rows, len(names))."""
        return np.column_stack([np.empty((len(self), 0)), *ordered_map(self.numbers, names)])

    def positive(self, name: str) -> np.ndarray:
        values = self.numbers(name)
        self.require(name, values > 0, "is not positive; it must be above zero")
        return values

    def weights(self, name: str, signed: bool = False) -> np.ndarray:
        """With `signed`, some may be negative, as after a background subtraction."""
        values = self.numbers(name)
        self.require(name, (values >= 0) | signed, "is a negative weight; weights must be zero or above")
        if not values.any():
            raise InputError(f"{self.path}: all weights in column {name!r} are zero, which leaves no data")
        if not values.sum() > 0:
            raise InputError(f"{self.path}: the weights in column {name!r} must have a positive sum")
        return values

    def labels(self, name: str, missing: bool = False) -> np.ndarray:
        """A column as text. With `missing`, gaps are empty."""
        cells = self._column(name).to_pylist()
        values = np.strings.strip(np.array(["" if cell is None else cell for cell in cells], str))
        if not missing and (values == "").any():
            self.refuse(name, int((values == "").argmax()), MISSING_CAUSE)
        return values

    @property
    def holds_events(self) -> bool:
        """Reconstructed events, also when saved as CSV, which keeps their columns but not their stamp."""
        return self.stamp.get("kind") in _EVENT_KINDS or all(map(self.has, _EVENT_COLUMNS))

    def unflagged(self) -> np.ndarray:
        """False for an event that could not be reconstructed, whose row holds only placeholders."""
        return self.numbers("flag") == 0 if self.holds_events else np.ones(len(self), bool)

    def require(self, name: str, good: np.ndarray, cause: str) -> None:
        """Refuse the first row that is not `good`. The message gives its value, followed by `cause`."""
        if not good.all():
            row, count = int(good.argmin()), len(good) - np.count_nonzero(good)
            tally = f" ({count:,} rows are like this)" if count > 1 else ""
            self.refuse(name, row, f"{str(self._column(name)[row].as_py()).strip()} {cause}{tally}")

    def refuse(self, name: str, row: int, cause: str) -> NoReturn:
        """Raise an InputError about a row, counted from 0 here and from 1 in the message."""
        raise InputError(f"{self.path}, column {name!r}, {self._source.place(row)}: {cause}") from None

    def _matches(self, name: str) -> list[int]:
        """The first name of a header that is a comment may be typed with its mark or without."""
        if matches := matching(self.names, name.strip()):
            return matches
        return matching([self.names[0].lstrip("#%!/ ")], name.strip().lstrip("#"))

    def _column(self, name: str) -> pa.Array:
        matches = self._matches(name)
        if len(matches) > 1:
            found = " and ".join(f"{self.names[index]!r} (column {index + 1})" for index in matches)
            raise InputError(f"{self.path}: the name {name!r} is ambiguous between {found}; rename one")
        if not matches:
            near = difflib.get_close_matches(name, self.names, 30, 0) if len(self.names) > 30 else self.names
            raise InputError(
                f"{self.path}: no column {name!r} among {', '.join(map(repr, near))}{self._source.hint(name)}"
            )
        with naming(self.path):
            return self._source.column(matches[0])


def _is_list(column: pa.Array) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def read_table(path: Any, tree: str | None = None) -> Table:
    """Open a file in any format of docs/tables.md, `-` for standard input, or columns as `table_of` does.

    `tree` chooses among the trees, extensions, datasets or sheets of a file that has several.
    """
    if not isinstance(path, str | os.PathLike):
        return table_of(path, "the table")
    with naming(Path(path)):
        return Table(Path(path), open_source(Path(path), tree))


def table_of(columns: Any, name: str) -> Table:
    """A data frame, a mapping of arrays, a structured array, or an astropy or Arrow table.

    Messages call it `name`.
    """
    with naming(Path(name)):
        return Table(Path(name), Typed.of(columns))


def check_table_name(path: Path) -> None:
    """Refuse, before any long work, a name that `write_table` would refuse."""
    if path.suffix.lower() not in (".parquet", *_SEPARATORS):
        raise InputError(f"{path}: a table's name must end in .parquet, .csv or .tsv")


def write_table(
    path: Path | str,
    columns: Mapping[str, Any],
    provenance: Mapping[str, Any] | None = None,
    units: Mapping[str, str] | None = None,
) -> None:
    """Write Parquet, CSV or TSV according to the name's ending. Only Parquet keeps provenance and units."""
    check_table_name(path := Path(path))
    arrays = {name: to_arrow(values) for name, values in columns.items()}
    if path.suffix.lower() == ".parquet":
        write_columns(path, arrays, TABLE, provenance or {}, units)
        return
    names = [re.sub(_FORMULA, r"'\1", name, count=1) for name in arrays]
    table = pa.Table.from_arrays([_inert(array) for array in arrays.values()], names)
    with atomic_path(path) as partial:
        options = pyarrow.csv.WriteOptions(delimiter=_SEPARATORS[path.suffix.lower()])
        pyarrow.csv.write_csv(table, partial, options)


def _unescaped(name: str) -> str:
    """Without the apostrophe that `write_table` puts before a name such as -t."""
    return name[1:] if name.startswith("'") and re.match(_FORMULA, name[1:]) else name


def _inert(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return pc.replace_substring_regex(column, _FORMULA, r"'\1") if _is_text(column) else column
