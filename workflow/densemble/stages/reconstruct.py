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
    level2: tuple[Path, ...] = ()
    """Only the rows that survive in these lists are reconstructed."""
    particle_cuts: bool = True
    line: float | None = None
    on_board: bool = False
    """Only the rows of the unpolarized sources on board, if there are any."""


def run(job: Job) -> None:
    rows = energies = None
    if job.level2 or job.on_board:
        # This needs astropy, which a node that only runs networks may lack.
        from densemble.polarimetry.observation.inputs import rows_on_board, selected_rows

        rows, energies = (
            selected_rows(job.tracks, job.level2, job.particle_cuts)
            if job.level2
            else rows_on_board(job.tracks)
        )
    model = load_model(job.model, job.device)
    done = reconstruct_file(job.tracks, job.output, model, rows=rows, energies=energies, line=job.line)
    if done.unlike_training:
        differences = "; ".join(done.unlike_training)
        logging.getLogger(__name__).warning("%s is unlike the model's tracks: %s", job.tracks, differences)
