"""Reconstruct one track file with a model, as `densemble reconstruct` does."""

import logging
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
    done = reconstruct_file(job.tracks, job.output, load_model(job.model, job.device))
    if done.unlike_training:
        differences = "; ".join(done.unlike_training)
        logging.getLogger(__name__).warning("%s is unlike the model's tracks: %s", job.tracks, differences)
