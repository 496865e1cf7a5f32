"""How the pools of tracks divide into simulated shards, or into users' own files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from densemble.planning.study import file_name
from densemble.settings import Settings
from densemble.studies.polarimetry.settings import Spectrum, Study
from densemble.tracks.simulation.settings import Detector, Source

# The least that a track takes up in a file, for estimating time before the file has been opened.
_BYTES_PER_TRACK = 150


@dataclass(frozen=True)
class Shard:
    """One simulation job: the same shard of every pool that is large enough to have it."""

    detector: Detector
    pools: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def events(self) -> int:
        return sum(pool["events"] for pool in self.pools.values())


@dataclass(frozen=True)
class TrackSet:
    shards: dict[str, list[str]] = field(default_factory=dict)
    """For each pool, the rules' outputs that hold it."""
    events: dict[str, int] = field(default_factory=dict)
    simulated: dict[str, Shard] = field(default_factory=dict)
    imported: dict[str, Path] = field(default_factory=dict)


def training_tracks(study: Study) -> TrackSet:
    chosen = study.training_set
    if chosen.files:
        return _imported("training", chosen.files)
    pools = {
        "training": (chosen.source, chosen.events),
        "validation": (chosen.source, chosen.validation_events),
    }
    return _simulated("training", chosen.detector, pools, study.shard_events)


def test_tracks(study: Study, spectrum: Spectrum) -> TrackSet:
    name = f"test-{file_name(spectrum.name)}"
    if spectrum.source is None:
        assert spectrum.files
        return _imported(name, spectrum.files)
    polarized = spectrum.source.model_copy(update={"degree": 1.0, "angle_deg": spectrum.angle_deg})
    pools = {
        pool: (polarized if pool == "polarized" else spectrum.source, size)
        for pool, size in study.pool_sizes(spectrum).items()
    }
    return _simulated(name, study.detector, pools, study.shard_events)


def events_in_file(path: Path) -> int:
    return 1 + path.stat().st_size // _BYTES_PER_TRACK


def _simulated(
    name: str, detector: Detector, pools: Mapping[str, tuple[Source, int]], largest: int
) -> TrackSet:
    """Full shards and a remainder, so that asking for more events keeps the full ones."""
    found = TrackSet()
    for pool, (source, events) in pools.items():
        found.shards[pool], found.events[pool] = [], events
        for index, start in enumerate(range(0, events, largest)):
            label = f"{name}-{index:03d}"
            shard = found.simulated.setdefault(label, Shard(detector))
            shard.pools[pool] = {"source": source, "events": min(largest, events - start)}
            found.shards[pool].append(f"<results>/tracks/{label}")
    return found


def _imported(name: str, pools: Settings) -> TrackSet:
    found = TrackSet()
    for pool, paths in pools:
        labels = {f"{name}-{pool}-{index:03d}": path for index, path in enumerate(paths)}
        found.imported.update(labels)
        found.shards[pool] = [f"<results>/imported/{label}.parquet" for label in labels]
        found.events[pool] = sum(map(events_in_file, paths))
    return found
