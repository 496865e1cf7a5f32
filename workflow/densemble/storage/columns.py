"""Rows and names of a table that is held as a dictionary of arrays."""

from collections.abc import Mapping, Sequence

import numpy as np


def take(columns: Mapping[str, np.ndarray], rows: np.ndarray | slice) -> dict[str, np.ndarray]:
    """The rows at a mask, indices or a slice. Nothing is copied for a mask that holds all of them."""
    if isinstance(rows, np.ndarray) and rows.dtype == bool:
        rows = slice(None) if rows.all() else np.flatnonzero(rows)
    return {name: values[rows] for name, values in columns.items()}


def join(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The tables one below another, with only the columns that all of them have."""
    if len(parts) == 1:
        return dict(parts[0])
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def matching(names: Sequence[str], wanted: str) -> list[int]:
    """The places of the names that are exactly the wanted one or, failing that, differ only in case."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [index for index, name in enumerate(names) if name.casefold() == wanted.casefold()]
