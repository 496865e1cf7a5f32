"""Turn a user's own simulated track file into a shard of the study."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.settings import Settings
from densemble.tracks.batch import TRUTH, Tracks
from densemble.tracks.files import track_chunks, track_info, write_tracks
from densemble.tracks.level1.columns import TRUTH_COLUMNS


class Job(Settings):
    tracks: Path
    output: Path


def run(job: Job) -> None:
    info = track_info(job.tracks)
    if not info.events:
        raise InputError(f"{job.tracks}: it has no events; name a file that has some")
    chunks = ordered_map(partial(_with_truth, job.tracks), track_chunks(job.tracks))
    write_tracks(job.output, chunks, {**info.provenance(), "imported": {"file": job.tracks.name}})


def _with_truth(path: Path, decode: Callable[[], Tracks]) -> Tracks:
    tracks = decode()
    for name in TRUTH:
        if name not in tracks.events or not np.isfinite(tracks.events[name]).all():
            raise InputError(
                f"{path}: the study needs a MONTE_CARLO extension with a finite {TRUTH_COLUMNS[name][0]} for "
                "each row of EVENTS; name a simulated file that has it"
            )
    return tracks
