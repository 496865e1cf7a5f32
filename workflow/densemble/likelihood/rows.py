"""Faults in one row of the data, which a reader of files can restate with its file and line."""

from typing import Any

import numpy as np

from densemble.errors import InputError


class RowError(InputError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"row {self.row + 1}: {self.cause}"


def require(good: Any, cause: str, values: np.ndarray | None = None) -> None:
    """Refuse the first row that is not all `good`. Its entry in `values` goes before the `cause`."""
    if not good.all():
        good = good.reshape(len(good), -1).all(axis=1)
        row, count = int(good.argmin()), len(good) - np.count_nonzero(good)
        value = "" if values is None else ", ".join(f"{entry:.10g}" for entry in np.ravel(values[row])) + " "
        raise RowError(row, value + cause + (f" ({count:,} rows are like this)" if count > 1 else ""))
