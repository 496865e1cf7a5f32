"""Put a file's name before the messages of algorithms, which know only arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from densemble.errors import DensembleError


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DensembleError as error:
        # A message about a table's cell has its file's name already.
        if str(error).startswith(str(path)):
            raise
        raise type(error)(f"{path}: {error}") from None
