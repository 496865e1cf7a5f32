"""Simulate shards of tracks."""

from pathlib import Path

from pydantic import Field

from densemble.settings import Settings
from densemble.statistics.seeds import named_seed
from densemble.tracks.files import write_tracks
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate, simulation_provenance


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
        settings = (shard.source, job.detector, shard.events, named_seed(job.seed, shard.name))
        write_tracks(shard.output, simulate(*settings), simulation_provenance(*settings))
