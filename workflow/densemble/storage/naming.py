"""Put a file's name before the messages of algorithms, which know only arrays."""

import re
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
        if str(error).startswith((f"{path}:", f"{path},")):
            raise
        joint = ", " if re.match(r"(line|row) \d", str(error)) else ": "
        raise type(error)(f"{path}{joint}{error}") from None
