"""The stored form of a member's training curve."""

from densemble.storage.formats import Format

HISTORY = Format("training histories", 1)
HISTORY_FILE = "history.parquet"
