"""How many short `simulate` and `reconstruct` commands fail, three at a time, each with two threads."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks._tracks import track_file
from densemble.parallel import ordered_map
from densemble.tracks.parquet import BLOCK
from densemble.tracks.simulation.settings import Source

CLOCK = "not taken"
STARTS = 500
EVENTS = BLOCK + 10  # two blocks, so that two threads make their first compiled calls together


def run():
    with TemporaryDirectory() as name:
        tracks = track_file(Path(name, "tracks.fits"), Source(energy=1), EVENTS)
        commands = (
            ["simulate", "--events", EVENTS, "--energy", 1],
            ["reconstruct", tracks, "--moments-only"],
        )

        def start(index):
            output = Path(name, f"{index}.parquet")
            words = [*commands[index % 2], "--threads", 2, "-o", output]
            failed = subprocess.run(
                [sys.executable, "-m", "densemble", *map(str, words)], stdout=subprocess.DEVNULL
            ).returncode
            output.unlink(missing_ok=True)
            return failed != 0

        return [{"starts": STARTS, "failures": sum(ordered_map(start, range(STARTS), 3))}]
