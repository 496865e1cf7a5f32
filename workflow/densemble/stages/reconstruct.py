"""Reconstruct one track file with a model, as `densemble reconstruct` does."""

import logging
from pathlib import Path
from typing import Any, Literal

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
    on_board: Literal["only", "if any"] | None = None
    """Reconstruct the rows of the unpolarized sources on board. Without any, "if any" takes every row."""


def run(job: Job) -> None:
    choice: dict[str, Any] = {}
    if job.level2 or job.on_board:
        # This needs astropy, which a node that only runs networks may lack.
        from densemble.polarimetry.observation.inputs import listed_rows, rows_on_board

        rows = (
            listed_rows(job.tracks, job.level2, job.particle_cuts)
            if job.level2
            else rows_on_board(job.tracks)
        )
        if len(rows) or job.on_board != "if any":
            choice = {
                "rows": rows.events["row"],
                "energies": rows.events.get("energy"),
                "removed": rows.removed,
            }
    done = reconstruct_file(
        job.tracks, job.output, load_model(job.model, job.device), line=job.line, **choice
    )
    if done.unlike_training:
        differences = "; ".join(done.unlike_training)
        logging.getLogger(__name__).warning("%s is unlike the model's tracks: %s", job.tracks, differences)
