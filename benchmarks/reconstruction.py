"""`densemble reconstruct` from Level-1 file to Parquet, beside the paper's recipe.

That recipe is our own implementation, in float32 on 50×50 images. The tracks are of an E⁻² source.
"""

import tempfile
from pathlib import Path

from benchmarks._timing import time_call, time_command
from benchmarks._tracks import PL2, preset_member, track_file, untrained_model
from densemble.parallel import usable_cores
from densemble.polarimetry.model import load_model
from densemble.polarimetry.reconstruct import reconstruct
from densemble.tracks.files import read_tracks

CLOCK = "wall-clock seconds, start-up aside"
SMALL, LARGE, PAPER_TRACKS = 1_000, 300_000, 8


def run() -> list[dict]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large = (track_file(folder / f"{events}.fits", PL2, events) for events in (SMALL, LARGE))
        paper = load_model(untrained_model(folder / "paper", preset_member("paper", "gaussian"), 10), "cpu")
        few = read_tracks(small, 0, PAPER_TRACKS)
        paper_rate = PAPER_TRACKS / time_call(lambda: reconstruct(few, paper), 2).wall
        rows = [{"method": "ResNet-19 × 10 × 3 rotations, in memory", "cores": 1, "tracks/s": paper_rate}]

        tracks, bundled = read_tracks(large, 0, 30_000), load_model(device="cpu")
        rate = len(tracks) / time_call(lambda: reconstruct(tracks, bundled), 2).wall
        rows.append({"method": "bundled model, in memory", "cores": 1, "tracks/s": rate})

        for method, options in [
            ("bundled model", ["--device", "cpu"]),
            ("--moments-only", ["--moments-only"]),
        ]:
            for cores in sorted({1, usable_cores()}):
                words = ["-o", folder / "events.parquet", *options]
                start_up = min(
                    time_command("reconstruct", small, *words, threads=cores).wall for _ in range(2)
                )
                whole = time_command("reconstruct", large, *words, threads=cores)
                rate = (LARGE - SMALL) / (whole.wall - start_up)
                row = {"method": method, "cores": cores, "tracks/s": rate}
                rows.append(row | {"small file (s)": start_up, "peak (MB)": whole.peak_mb})
    return [row | {"times the paper's": row["tracks/s"] / row["cores"] / paper_rate} for row in rows]
