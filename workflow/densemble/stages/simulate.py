"""Simulate shards of tracks."""

from pathlib import Path

from pydantic import Field

from densemble.settings import Settings
from densemble.statistics.seeds import named_seed
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.to_file import simulate_file


class Shard(Settings):
    name: str  # with the seed, this decides the random stream
    source: Source
    events: int = Field(ge=0)
    output: Path


class Job(Settings):
    seed: int
    detector: Detector
    shards: list[Shard]


def run(job: Job) -> None:
    for shard in job.shards:
        simulate_file(
            shard.output, shard.source, job.detector, shard.events, named_seed(job.seed, shard.name)
        )
