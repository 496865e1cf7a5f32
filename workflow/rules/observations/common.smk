# The values of the observations rules' wildcards, and the functions of them that the rules name.

import hashlib

from densemble.digest import PACKAGE
from densemble.planning.driver import refusing
from densemble.polarimetry.model_folder import BUNDLED

PAGE_TEMPLATE = Path(PACKAGE, "plots", "page.html")
# Cautious, and for the densest files: Parquet takes about 100 bytes a track, and Level 1 ten times that.
BYTES_PER_MINUTE, BYTES_PER_MB_OF_MEMORY = 3e7, 4e5


def label(path):
    """From the path alone, so that new rows rename nothing and files in two folders stay apart."""
    stem, digest = file_name(path.name.partition(".")[0]), hashlib.sha256(str(path).encode()).hexdigest()
    return f"{stem}-{digest[:6]}"


def track_files(observation):
    beams = (beam.path for beam in observation.analysis.polarized)
    return (*observation.files, *observation.analysis.unpolarized, *beams)


with refusing():
    OBSERVATIONS = study.observations()
# The others are Level-2 lists, which need no reconstruction.
FROM_TRACKS = {name: each for name, each in OBSERVATIONS.items() if not each.analysis.modulation}
TRACKS = {label(path): path for each in FROM_TRACKS.values() for path in track_files(each)}
MODELS = {label(path): each.analysis.model for each in FROM_TRACKS.values() for path in track_files(each)}
LEVEL1 = [
    label(path) for each in FROM_TRACKS.values() for path in each.files if path.suffix.lower() != ".parquet"
]


wildcard_constraints:
    observation=one_of(OBSERVATIONS),
    tracks=one_of(TRACKS),


def events_of(path):
    return Path(study.folder, "events", f"{label(path)}.parquet")


def event_files(wildcards):
    files = OBSERVATIONS[wildcards.observation].files
    return list(map(events_of, files)) if wildcards.observation in FROM_TRACKS else files


def analysis(wildcards):
    """The observation's analysis, with reconstructed events in place of its calibration's track files."""
    given = OBSERVATIONS[wildcards.observation].analysis
    if wildcards.observation not in FROM_TRACKS:
        return given
    beams = tuple(beam.model_copy(update={"path": events_of(beam.path)}) for beam in given.polarized)
    return given.model_copy(
        update={"unpolarized": tuple(map(events_of, given.unpolarized)), "polarized": beams}
    )


def bundled_model(wildcards):
    uses_it = wildcards.observation in FROM_TRACKS and not analysis(wildcards).model
    return [BUNDLED] if uses_it else []


def reconstruction_cost(wildcards):
    return Cost(5 + TRACKS[wildcards.tracks].stat().st_size / BYTES_PER_MINUTE, 3500)


def measurement_cost(wildcards):
    size = sum(path.stat().st_size for path in OBSERVATIONS[wildcards.observation].files)
    return Cost(memory_mb=2000 + size / BYTES_PER_MB_OF_MEMORY)
