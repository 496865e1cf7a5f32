"""A shard of a study's data is one Parquet file, or a folder with a file for each pool or part."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from densemble.storage.parquet import open_parquet, stamp_of


def part_file(folder: Path, part: str) -> Path:
    return folder / f"{part}.parquet"


def shard_files(shards: Iterable[Path], part: str) -> list[Path]:
    """The file of `part` in each shard."""
    return [part_file(shard, part) if shard.is_dir() else shard for shard in shards]


def data_digest(path: Path) -> str:
    """A digest of the values in a Parquet file, blind to its provenance and its compression."""
    with open_parquet(path) as file:
        digest = hashlib.sha256(json.dumps([file.schema_arrow.names, stamp_of(file).get("shapes")]).encode())
        for group in range(file.num_row_groups):
            for batch in file.read_row_group(group, use_threads=False).combine_chunks().to_batches():
                digest.update(batch.serialize())
    return digest.hexdigest()
