"""A simulation written to a file as it runs."""

from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from densemble.tracks.batch import Tracks
from densemble.tracks.files import write_tracks
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate, simulation_provenance


def simulate_file(
    path: Path | str, source: Source, detector: Detector, events: int, seed: int, threads: int | None = None
) -> None:
    """Write tracks, truth and settings as Level-1 FITS or as Parquet, whichever the name asks for."""

    def blocks() -> Iterator[Tracks]:
        with tqdm(total=events, unit=" tracks", unit_scale=True, delay=3, mininterval=1) as progress:
            for block in simulate(source, detector, events, seed, threads):
                yield block
                progress.update(len(block))

    write_tracks(path, blocks(), simulation_provenance(source, detector, events, seed))
