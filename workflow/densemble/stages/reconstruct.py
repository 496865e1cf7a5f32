"""Reconstruct one track file with a model, as `densemble reconstruct` does."""

from pathlib import Path

from densemble.ensemble.devices import DeviceName
from densemble.polarimetry.model import load_model
from densemble.polarimetry.reconstruct import reconstruct_file
from densemble.settings import Settings


class Job(Settings):
    tracks: Path
    output: Path
    model: Path | None = None
    """None is the bundled model."""
    device: DeviceName = "auto"


def run(job: Job) -> None:
    reconstruct_file(job.tracks, job.output, load_model(job.model, job.device))
