"""The stored form of a member's training curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, read_columns, write_columns

HISTORY = Format("training histories", 1)
HISTORY_FILE = "history.parquet"


def write_history(folder: Path, checks: Sequence[Mapping[str, float]], provenance: Mapping[str, Any]) -> None:
    columns = {key: [row[key] for row in checks] for key in checks[0]}
    write_columns(folder / HISTORY_FILE, columns, HISTORY, provenance)


def read_history(folder: Path) -> Columns:
    return read_columns(folder / HISTORY_FILE, HISTORY)
