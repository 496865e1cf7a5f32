"""Copy one Level-1 file with the network's angles and weights, for HEASoft's chain."""

from pathlib import Path

from densemble.polarimetry.exports.level1_copy import write_level1_copy
from densemble.settings import Settings


class Job(Settings):
    level1: Path
    events: Path
    output: Path


def run(job: Job) -> None:
    write_level1_copy(job.level1, job.events, job.output)
