"""Simulate one shard of each of some pools."""

from pathlib import Path

from pydantic import Field

from densemble.settings import Settings
from densemble.statistics.seeds import named_seed
from densemble.storage.shards import part_file
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.to_file import simulate_file


class Pool(Settings):
    source: Source
    events: int = Field(ge=0)


class Job(Settings):
    seed: int
    detector: Detector
    pools: dict[str, Pool]
    shard: Path
    """A folder. With the seed, its name and the pool's decide the random stream."""


def run(job: Job) -> None:
    for name, pool in job.pools.items():
        seed = named_seed(job.seed, f"{job.shard.name}/{name}")
        simulate_file(part_file(job.shard, name), pool.source, job.detector, pool.events, seed)
