"""Jobs that give a set of pools its tracks, from the simulator or from users' own files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from densemble.planning.tasks import Task, shard_sizes, task
from densemble.settings import Settings
from densemble.studies.polarimetry.costs import simulation_cost, tracks_cost
from densemble.studies.polarimetry.settings import PolarimetrySettings
from densemble.tracks.simulation.settings import Detector, Source

# The least that a track takes up in a file, for estimating time before the file has been opened.
_BYTES_PER_TRACK = 150


@dataclass(frozen=True)
class TrackSet:
    tasks: list[Task]
    files: dict[str, list[Path]]
    events: dict[str, int]


def simulated(
    study: PolarimetrySettings, name: str, detector: Detector, pools: Mapping[str, tuple[Source, int]]
) -> TrackSet:
    """One job for each shard number, which makes that shard of every pool."""
    shards: dict[str, list[dict[str, object]]] = {}
    totals: dict[str, int] = {}
    files: dict[str, list[Path]] = {pool: [] for pool in pools}
    for pool, (source, events) in pools.items():
        for index, size in enumerate(shard_sizes(events, study.shard_events)):
            shard = f"{name}-{index:03d}"
            output = study.folder / "tracks" / shard / f"{pool}.parquet"
            entry = {"name": f"{shard}/{pool}", "source": source, "events": size, "output": output}
            shards.setdefault(shard, []).append(entry)
            totals[shard] = totals.get(shard, 0) + size
            files[pool].append(output)
    tasks = [
        task(
            "simulate",
            shard,
            {"seed": study.seed, "detector": detector, "shards": entries},
            [study.folder / "tracks" / shard],
            simulation_cost(totals[shard]),
        )
        for shard, entries in shards.items()
    ]
    return TrackSet(tasks, files, {pool: events for pool, (_, events) in pools.items()})


def imported(study: PolarimetrySettings, name: str, pools: Settings) -> TrackSet:
    """One job for each file."""
    found = TrackSet([], {}, {})
    for pool, paths in pools:
        found.files[pool], found.events[pool] = [], 0
        for index, path in enumerate(paths):
            label, events = f"{name}-{pool}-{index:03d}", 1 + path.stat().st_size // _BYTES_PER_TRACK
            output = study.folder / "imported" / f"{label}.parquet"
            job = {"tracks": path, "output": output}
            found.tasks.append(task("import_tracks", label, job, [output], tracks_cost(events)))
            found.files[pool].append(output)
            found.events[pool] += events
    return found
