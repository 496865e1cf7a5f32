"""Turn a user's own simulated Level-1 files, or ranges of their events, into shards of tracks."""

from pathlib import Path

from pydantic import Field

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.settings import Settings
from densemble.tracks.files import read_tracks, track_chunks, track_info, write_tracks

_TRUTH = {
    "true_energy": "ENERGY",
    "true_phi": "PE_PHI",
    "true_x": "ABS_X",
    "true_y": "ABS_Y",
    "true_z": "ABS_Z",
}


class Shard(Settings):
    tracks: Path
    start: int = Field(0, ge=0)
    stop: int | None = Field(None, ge=0)  # None: to the end of the file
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
    known = read_tracks(shard.tracks, stop=0).events
    if missing := [column for name, column in _TRUTH.items() if name not in known]:
        raise InputError(
            f"{shard.tracks}: the study needs the truth {', '.join(missing)} in a MONTE_CARLO extension; "
            "name a simulated file"
        )
    chunks = ordered_map(lambda decode: decode(), track_chunks(shard.tracks, start=shard.start, stop=stop))
    origin = {"file": shard.tracks.name, "start": shard.start, "stop": stop}
    write_tracks(shard.output, chunks, {**info.provenance(), "imported": origin})
