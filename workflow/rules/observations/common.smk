# The values of the observations rules' wildcards, and the functions of them that the rules name.

import hashlib
from typing import NamedTuple

from densemble.digest import PACKAGE
from densemble.planning.driver import refusing
from densemble.polarimetry.model_folder import BUNDLED
from densemble.polarimetry.observation.folder import level1_files

PAGE_TEMPLATE = Path(PACKAGE, "plots", "page.html")
# Cautious, and for the densest files: Parquet takes about 100 bytes a track, and Level 1 ten times that.
BYTES_PER_MINUTE, BYTES_PER_MB_OF_MEMORY = 3e7, 4e5


class Tracks(NamedTuple):
    """A track file, and what chooses the rows to reconstruct; see stages/reconstruct.py."""

    path: Path
    model: Path | None
    level2: tuple = ()
    particle_cuts: bool = True
    on_board: str | None = None
    line: float | None = None

    @property
    def label(self):
        """Made from these fields alone, so that a new row in the table renames no other file's events."""
        choice = (
            [*map(str, self.level2), self.particle_cuts, self.on_board]
            if self.level2 or self.on_board
            else ""
        )
        digest = hashlib.sha256(f"{self.path}{choice}{self.line or ''}".encode()).hexdigest()
        return f"{file_name(self.path.name.partition('.')[0])}-{digest[:6]}"

    @property
    def events(self):
        return Path(study.folder, "events", f"{self.label}.parquet")


def source(path, given):
    return Tracks(path, given.model, given.level2, given.particle_cuts, line=given.line)


def unpolarized(given):
    """A folder gives only the events of the sources on board, since its other events are the sky's."""
    return [
        Tracks(file, given.model, on_board="only" if path.is_dir() else "if any")
        for path in given.unpolarized
        for file in level1_files([path])
    ]


def whole(path, given):
    return Tracks(path, given.model)


def track_files(observation):
    given = observation.analysis
    yield from (choose(path, given) for path in observation.tracks for choose in (source, whole))
    yield from unpolarized(given)
    yield from (whole(beam.path, given) for beam in given.polarized)


with refusing():
    OBSERVATIONS = study.observations()
    TRACKS = {tracks.label: tracks for each in OBSERVATIONS.values() for tracks in track_files(each)}
MAPS = any(each.analysis.maps for each in OBSERVATIONS.values())
LEVEL1 = [
    whole(path, each.analysis).label
    for each in OBSERVATIONS.values()
    for path in each.tracks
    if path.suffix.lower() != ".parquet"
]


wildcard_constraints:
    observation=one_of(OBSERVATIONS),
    tracks=one_of(TRACKS),


def event_files(wildcards):
    each = OBSERVATIONS[wildcards.observation]
    return [source(path, each.analysis).events if path in each.tracks else path for path in each.files]


def analysis(wildcards):
    """The observation's analysis, with reconstructed events in place of its calibration's track files."""
    given = OBSERVATIONS[wildcards.observation].analysis
    beams = tuple(
        beam.model_copy(update={"path": whole(beam.path, given).events}) for beam in given.polarized
    )
    flat = tuple(tracks.events for tracks in unpolarized(given))
    return given.model_copy(update={"unpolarized": flat, "polarized": beams, "line": None})


def bundled_model(wildcards):
    """Lists take their energy dispersion from it, unless they have an RMF."""
    return [] if analysis(wildcards).model else [BUNDLED]


def reconstruction_cost(wildcards):
    return Cost(5 + TRACKS[wildcards.tracks].path.stat().st_size / BYTES_PER_MINUTE, 3500)


def measurement_cost(wildcards):
    each = OBSERVATIONS[wildcards.observation]
    # Level 2 keeps about one row of Level 1 in ten, and is held whole. It may be gzipped.
    sizes = [4 * path.stat().st_size for path in each.analysis.level2]
    size = sum(sizes or (path.stat().st_size for path in each.files))
    return Cost(memory_mb=2000 + size / BYTES_PER_MB_OF_MEMORY)
