"""Run the moment analysis on a spectrum's pools."""

from pathlib import Path

from densemble.polarimetry.event_stream import write_events
from densemble.polarimetry.merit.pools import POOLS, TrackPools
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.shards import part_file


class Job(TrackPools):
    thresholds: Thresholds = Thresholds()
    moments: Path


def run(job: Job) -> None:
    for pool in POOLS:
        write_events(job.tracks(pool), part_file(job.moments, pool), None, job.thresholds)
