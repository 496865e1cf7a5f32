"""Checks of the arrays that Python callers hand to an estimator."""

import numpy as np
from numpy.typing import ArrayLike

from densemble.errors import InputError


def unmasked(values: ArrayLike) -> np.ndarray:
    """As an array in which masked values are NaN. `np.asarray` alone would uncover them."""
    return (
        np.ma.filled(values.astype(float), np.nan)
        if isinstance(values, np.ma.MaskedArray)
        else np.asarray(values)
    )


def finite(values: ArrayLike, what: str) -> np.ndarray:
    array = np.asarray(unmasked(values), dtype=float)
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"{what}: the value at index {row} is missing or infinite; mend or remove that row")
    return array


def as_points(values: ArrayLike, what: str, columns: int | None = None) -> np.ndarray:
    """A finite array with a row for each point; a plain vector is one column."""
    points = finite(values, what)
    points = points.reshape(-1, 1) if points.ndim < 2 else points
    if points.ndim != 2 or points.shape[1] != (columns or points.shape[1]):
        raise InputError(f"{what}: the shape is {points.shape}, but (rows, {columns or 'columns'}) is needed")
    return np.ascontiguousarray(points)


def as_column(values: ArrayLike, what: str, rows: int) -> np.ndarray:
    column = finite(values, what)
    if column.shape != (rows,):
        raise InputError(f"{what}: the shape is {column.shape}, but there are {rows} rows; give one for each")
    return column


def as_weights(values: ArrayLike | None, rows: int) -> np.ndarray:
    """Weights with a positive sum. Some may be negative, as after a background subtraction."""
    if not rows:
        raise InputError("there are no rows; give at least one")
    weights = np.ones(rows) if values is None else as_column(values, "weights", rows)
    if not weights.sum() > 0:
        raise InputError(f"the weights add up to {weights.sum():g}; their sum must be positive")
    return weights
