"""A gathered pool: one row per simulated event, with its truth and the answers of each source of angles.

A source is the moment analysis or an ensemble. Its columns are `SOURCE_FIELD`, all 0 for a flagged event.
"""

from collections.abc import Iterator
from pathlib import Path

from densemble.settings import Settings
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, iter_columns, open_parquet

POOL = Format("gathered pools", 1)
TRUTH = ("true_phi", "true_energy")
CHUNK_ROWS = 1 << 16


class SpectrumPools(Settings):
    """A spectrum's tuned methods and test pools. `angle_deg` is that of the polarized one."""

    name: str
    angle_deg: float
    tuned: Path
    polarized: Path
    unpolarized: Path


def pool_chunks(path: Path) -> Iterator[Columns]:
    return iter_columns(path, POOL, rows=CHUNK_ROWS)


def pool_size(path: Path) -> int:
    with open_parquet(path, POOL) as file:
        return file.metadata.num_rows
