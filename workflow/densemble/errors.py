"""The failures that users are told about in one message, with no traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class DensembleError(Exception):
    """A computation that cannot give a trustworthy answer, such as a fit that does not converge."""

    exit_code = 1


class InputError(DensembleError, ValueError):
    """A user's mistake. The message names the file or key, the cause and the mend."""

    exit_code = 2


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name before the messages of algorithms, which know only arrays."""
    try:
        yield
    except DensembleError as error:
        # A message about a table's cell has its file's name already.
        if str(error).startswith((f"{path}:", f"{path},")):
            raise
        joint = ", " if re.match(r"(line|row) \d", str(error)) else ": "
        raise type(error)(f"{path}{joint}{error}") from None


class RowError(InputError):
    """A fault in one row of the data, which a reader of files can restate with its file and line."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"row {self.row + 1}: {self.cause}"


def require(good: Any, cause: str, values: Any = None) -> None:
    """Refuse the first row that is not all `good`. Its entry in `values` goes before the `cause`."""
    if not good.all():
        good = good.reshape(len(good), -1).all(axis=1)
        row, count = int(good.argmin()), len(good) - int(good.sum())
        value = "" if values is None else ", ".join(f"{entry:.10g}" for entry in values[row].ravel()) + " "
        raise RowError(row, value + cause + (f" ({count:,} rows are like this)" if count > 1 else ""))
