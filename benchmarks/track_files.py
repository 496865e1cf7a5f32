"""Reading and writing tracks, beside astropy reading the same Level-1 files."""

from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits

from benchmarks._timing import one_thread, time_call
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import track_chunks, write_tracks
from densemble.tracks.moments import analyse_moments
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate, simulation_provenance

CLOCK = "CPU seconds on one thread"
EVENTS = 100_000


def read(path):
    deque((decode() for decode in track_chunks(path)), maxlen=0)


def analyse(path):
    deque((analyse_moments(main_clusters(decode())) for decode in track_chunks(path)), maxlen=0)


def read_with_astropy(path):
    """Only as far as one array of all windows, without finding the lit pixels."""
    with fits.open(path) as file:
        np.concatenate(file["EVENTS"].data["PIX_PHAS"])


def measure(path, chunks, provenance):
    write_tracks(path, [chunks[0].take(slice(10))], provenance)
    analyse(path)

    def rate(job):
        # Written anew each time, so that no reader finds the file's layout cached.
        written = time_call(lambda: write_tracks(path, chunks, provenance))
        return f"{EVENTS / (time_call(lambda: job(path)) if job else written).cpu:,.0f}"

    return {
        "file": path.name,
        "written/s": rate(None),
        "bytes a track": path.stat().st_size // EVENTS,
        "read/s": rate(read),
        "read and analysed/s": rate(analyse),
        "astropy read/s": rate(read_with_astropy) if ".fits" in path.name else "",
    }


@one_thread()
def run():
    settings = (Source(power_law=2), Detector(), EVENTS, 1)
    chunks, provenance = list(simulate(*settings)), simulation_provenance(*settings)
    with TemporaryDirectory() as folder:
        return [
            measure(Path(folder) / f"tracks.{ending}", chunks, provenance)
            for ending in ("fits", "fits.gz", "parquet")
        ]
