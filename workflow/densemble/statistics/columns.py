"""Arguments that name a table's columns or hold the values themselves, gathered into one table."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.statistics.arrays import unmasked
from densemble.storage.tables import Table, read_table, table_of

Names = tuple[str, ...]


def is_table(source: Any) -> bool:
    """Whether it is a path or has named columns, unlike a plain array."""
    has_names = hasattr(source, "columns") or getattr(getattr(source, "dtype", None), "names", None)
    return isinstance(source, str | os.PathLike | Mapping | Table) or bool(has_names)


def gathered(source: Any, tree: str | None = None, **arguments: Any) -> tuple[Table, dict[str, Names]]:
    """The table, and the names of each argument's columns in it.

    `source` is a table, or None. An argument is None, a name or several, an array with a row for each of the
    table's, one number for all rows, or a mapping of names to arrays.
    """
    names: dict[str, Names] = {}
    arrays: dict[str, np.ndarray] = {}
    own = {} if source is None or not hasattr(source, "keys") else dict(source)
    for role, given in arguments.items():
        listed = () if given is None else (given,) if isinstance(given, str) else given
        if isinstance(listed, list | tuple) and all(isinstance(name, str) for name in listed):
            if listed and source is None:
                raise InputError(
                    f"{role}: {listed[0]!r} names a column, but there is no table; give its values"
                )
            names[role] = tuple(listed)
        elif source is None or own:
            added = _named(given, role, {*own, *arrays})
            names[role], arrays = tuple(added), arrays | added
        else:
            raise InputError(f"{role}: with this table, give the name of one of its columns and not an array")
    if not arrays:
        if source is None:
            raise InputError("there are no values; give an array, a data frame or a table's path")
        return source if isinstance(source, Table) else read_table(source, tree), names
    rows = np.size(next(iter((own | arrays).values())))
    for name, values in arrays.items():
        if values.ndim and len(values) != rows:
            raise InputError(f"{name}: there are {len(values):,} values for {rows:,} rows; give one for each")
    arrays = {name: values if values.ndim else np.full(rows, values) for name, values in arrays.items()}
    if not rows:
        raise InputError("there are no values")
    return table_of(own | arrays, "the table" if own else "the arrays"), names


def _named(given: Any, role: str, taken: set[str]) -> dict[str, np.ndarray]:
    if hasattr(given, "columns") or isinstance(given, Mapping):
        columns = {str(name): _array(values, role) for name, values in dict(given).items()}
    elif (values := _array(given, role)).ndim == 2:
        columns = {f"{role}_{index}": column for index, column in enumerate(values.T, 1)}
    else:
        # A pandas Series has a name, which figures and messages can use.
        name = getattr(given, "name", None)
        columns = {name if isinstance(name, str) else role: values}
    return {f"{role} {name}" if name in taken else name: values for name, values in columns.items()}


def _array(given: Any, role: str) -> np.ndarray:
    try:
        values = unmasked(given)
    except ValueError as error:
        raise InputError(f"{role}: this is not an array of numbers ({error})") from None
    if values.ndim > 2:
        raise InputError(f"{role}: the shape is {values.shape}, but (rows,) or (rows, columns) is needed")
    return values


def single(names: Mapping[str, Names], role: str) -> str | None:
    """The name of an argument that has at most one column."""
    if len(names[role]) > 1:
        raise InputError(f"{role}: there are {len(names[role])} columns; give one")
    return next(iter(names[role]), None)
