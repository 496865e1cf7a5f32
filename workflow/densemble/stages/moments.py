"""Run the moment analysis on some track files."""

from pathlib import Path

from densemble.polarimetry.event_stream import write_events
from densemble.polarimetry.thresholds import Thresholds
from densemble.settings import Settings


class File(Settings):
    tracks: list[Path]
    output: Path


class Job(Settings):
    files: list[File]
    thresholds: Thresholds = Thresholds()


def run(job: Job) -> None:
    for file in job.files:
        write_events(file.tracks, file.output, None, job.thresholds)
