"""Turn a user's own simulated Level-1 files, or ranges of their events, into shards of tracks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.settings import Settings
from densemble.tracks.batch import Tracks
from densemble.tracks.files import track_chunks, track_info, write_tracks
from densemble.tracks.level1.columns import TRUTH_COLUMNS

_TRUTH = ("true_energy", "true_phi", "true_x", "true_y", "true_z")


class Shard(Settings):
    tracks: Path
    start: int = Field(default=0, ge=0)
    stop: int | None = Field(default=None, ge=0)  # None: to the end of the file
    output: Path


class Job(Settings):
    shards: list[Shard]


def run(job: Job) -> None:
    for shard in job.shards:
        _import(shard)


def _import(shard: Shard) -> None:
    info = track_info(shard.tracks)
    stop = info.events if shard.stop is None else shard.stop
    if not shard.start < stop <= info.events:
        raise InputError(
            f"{shard.tracks}: events {shard.start} to {stop} were asked for, but it has {info.events}; "
            "name a range within it"
        )
    chunks = ordered_map(
        partial(_with_truth, shard.tracks), track_chunks(shard.tracks, start=shard.start, stop=stop)
    )
    origin = {"file": shard.tracks.name, "start": shard.start, "stop": stop}
    write_tracks(shard.output, chunks, {**info.provenance(), "imported": origin})


def _with_truth(path: Path, decode: Callable[[], Tracks]) -> Tracks:
    tracks = decode()
    for name in _TRUTH:
        if name not in tracks.events or not np.isfinite(tracks.events[name]).all():
            raise InputError(
                f"{path}: the study needs a MONTE_CARLO extension with a finite {TRUTH_COLUMNS[name][0]} for "
                "each row of EVENTS; name a simulated file that has it"
            )
    return tracks
