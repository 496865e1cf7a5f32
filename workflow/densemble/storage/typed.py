"""Columns that have types, from any library's arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from densemble.errors import InputError
from densemble.storage.numerals import parse_numbers


class Typed:
    """A table whose columns are read only when asked for."""

    def __init__(self, names: list[str], rows: int, read: Callable[[str], Any]) -> None:
        self.names, self.rows, self._read = names, rows, read
        self.stamp: dict[str, Any] = {}
        self.may_hold_lists = True

    @classmethod
    def of(cls, table: Any) -> "Typed":
        """From a data frame, a mapping of arrays, a structured array, or an astropy or Arrow table."""
        if isinstance(table, np.ndarray):
            keys = table.dtype.names or ()
        else:
            keys = table.keys() if hasattr(table, "keys") else getattr(table, "column_names", ())
        columns = {str(key): table[key] for key in keys}
        if not columns or len(columns) < len(keys):
            raise InputError("give a file's name, or columns that each have a name of their own")
        lengths = {name: len(column) if hasattr(column, "__len__") else 0 for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
            raise InputError(f"the columns must be equally long, but {found}")
        return cls(list(columns), max(lengths.values()), columns.__getitem__)

    def column(self, index: int) -> pa.Array:
        name = self.names[index]
        values = self._read(name)
        # Astropy may store a column's mask beside it.
        if f"{name}.mask" in self.names:
            values = np.ma.masked_array(values, np.asarray(self._read(f"{name}.mask"), bool))
        try:
            return to_arrow(values)
        except pa.ArrowNotImplementedError:
            raise InputError(f"column {name!r} holds neither real numbers nor text") from None

    def parse(self, cells: pa.Array) -> pa.Array:
        return parse_numbers(cells)

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def hint(self, name: str) -> str:
        return ""


def to_arrow(values: Any) -> pa.Array:
    """NaN and masked values become gaps, and the further axes of an array become a list in each row."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if isinstance(values, pa.Array):
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    if not isinstance(values, np.ndarray):
        return _from_objects(values)
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.reshape(-1)), values[0].size)
    mask, values = np.ma.getmaskarray(values), np.asarray(getattr(values, "unmasked", values))
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype.kind == "S":
        values = np.strings.decode(values, errors="replace")
    if values.dtype.kind in "iuf" and values.itemsize <= 8 and not mask.any() and not np.isnan(values).any():
        # This way round `pa.array` saves its import of pandas, which takes longer than a small fit.
        kind = pa.from_numpy_dtype(values.dtype)
        return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
    if values.dtype.kind == "O":
        return _from_objects(
            [None if gap else plain_cell(cell) for cell, gap in zip(values, mask, strict=True)]
        )
    return pa.array(values, mask=mask | (values != values))


def plain_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def _from_objects(values: Any) -> pa.Array:
    """Numbers that are mixed with text become text, so that the odd cell can be named."""
    try:
        return to_arrow(pa.array(values, from_pandas=True))
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([None if cell is None else str(cell) for cell in values])
