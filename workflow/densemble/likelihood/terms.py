"""How a sample's rows enter a likelihood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from densemble.errors import InputError

_MOST_BYTES = 3_100_000_000
Rows = Callable[[slice], np.ndarray]
Normaliser = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Focus:
    """Where a density's mass lies, and so where the nodes of its integrals should."""

    centre: np.ndarray
    root: np.ndarray  # the lower Cholesky factor of its covariance
    edges: Any = ()  # where a scalar's density jumps


@dataclass(frozen=True)
class Terms:
    """`at(z)` gives a function from a slice of rows to their terms, before the division by `normaliser`.

    That has one row of terms for all the rows, or one for each.
    """

    at: Callable[[np.ndarray], Rows]
    chunk: int
    normaliser: Normaliser | None = None
    resolution: Any = 0.0  # the narrowest widths that the nodes resolve
    # A better focus, if the nodes do not suit the density at z.
    refocus: Callable[[np.ndarray], Focus | None] = lambda z: None
    total: float | None = None  # in an extended likelihood, the observed yield that the normaliser predicts
    # Where rows are integrated on shared cells: their span, and the density's integral as they see it.
    cells: tuple[np.ndarray, Normaliser] | None = None


def slices(rows: int, chunk: int) -> Iterator[slice]:
    return (slice(start, start + chunk) for start in range(0, rows, chunk))


def check_size(rows: int, bytes_a_row: int) -> None:
    if rows * bytes_a_row > _MOST_BYTES:
        raise InputError(
            f"this likelihood takes at most {_MOST_BYTES // bytes_a_row:,} rows, not {rows:,}; "
            "fit the table in parts, and average"
        )
