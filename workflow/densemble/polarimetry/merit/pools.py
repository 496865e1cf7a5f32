"""A gathered pool: one row per simulated event, with its truth and the answers of each source of angles.

A source is the moment analysis or an ensemble. Its columns are `SOURCE_FIELD`, all 0 for a flagged event.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from densemble.settings import Settings
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, iter_columns, open_parquet
from densemble.storage.shards import part_file, shard_files

POOL = Format("gathered pools", 1)
TRUTH = ("true_phi", "true_energy")
TEST_POOLS = ("polarized", "unpolarized")
POOLS = ("tuning", *TEST_POOLS)
CHUNK_ROWS = 1 << 16


class TrackPools(Settings):
    """The shards of a spectrum's pools."""

    tuning: list[Path]
    polarized: list[Path]
    unpolarized: list[Path]

    def tracks(self, pool: str) -> list[Path]:
        return shard_files(getattr(self, pool), pool)


@dataclass(frozen=True)
class SpectrumPools:
    """A spectrum's tuned methods and test pools. `angle_deg` is that of the polarized one."""

    name: str
    angle_deg: float
    tuned: Path
    polarized: Path
    unpolarized: Path


class Spectra(Settings):
    """The columns of the table, with the outputs of `tune` and `gather` for each."""

    angles_deg: dict[str, float] = Field(min_length=1)
    """The angle of each polarized pool, by the spectrum's name."""
    tuned: list[Path]
    pools: list[Path]

    def spectra(self) -> list[SpectrumPools]:
        return [
            SpectrumPools(name, angle, tuned, *(part_file(pools, pool) for pool in TEST_POOLS))
            for (name, angle), tuned, pools in zip(
                self.angles_deg.items(), self.tuned, self.pools, strict=True
            )
        ]


def prediction_name(member: str, pool: str) -> str:
    return f"{member}-{pool}.parquet"


def prediction_files(folders: Iterable[Path], pool: str) -> dict[str, Path]:
    """Each member's file for one pool, among the outputs of a spectrum's prediction jobs."""
    ending = prediction_name("", pool)
    files = (file for folder in folders for file in sorted(folder.glob(f"[!.]*{ending}")))
    return {file.name.removesuffix(ending): file for file in files}


def pool_chunks(path: Path) -> Iterator[Columns]:
    return iter_columns(path, POOL, rows=CHUNK_ROWS)


def pool_size(path: Path) -> int:
    with open_parquet(path, POOL) as file:
        return file.metadata.num_rows
