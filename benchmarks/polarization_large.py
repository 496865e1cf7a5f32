"""A downloaded observation of the usual size, and 50 million events. It needs 10 GB of scratch space.

The true degree is 0.3. The 50 million are copies of 200,000 events, so their stated error is too small.
"""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks._flight import POINTING, write_level2
from benchmarks._observations import reconstructed
from benchmarks._timing import time_command
from densemble.polarimetry.events import EVENTS
from densemble.polarimetry.model import load_model
from densemble.polarimetry.reconstruct import reconstruct
from densemble.storage.columns import join
from densemble.storage.parquet import table_writer
from densemble.tracks.batch import concatenate
from densemble.tracks.files import write_tracks
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate

CLOCK = "seconds with start-up, on all cores"
SOURCE, START = Source(power_law=2, degree=0.3, angle_deg=30), 2e8
LISTED, ROWS, MANY, POOL = 800_000, 7_400_000, 50_000_000, 200_000


def write_observation(folder):
    """Three units, gzipped. Rows that Level 2 lacks are copies of one block, mixed in among the others."""
    rng, unused = np.random.default_rng(0), next(simulate(SOURCE, Detector(), 8192, seed=50))
    for unit in (1, 2, 3):
        listed, stem = [], f"ixpe01001001_det{unit}_evt"

        def chunks(unit=unit, listed=listed):
            first = 0
            for block in simulate(SOURCE, Detector(), LISTED // 3, seed=50 + unit):
                others = rng.integers(len(unused), size=len(block) * (ROWS - LISTED) // LISTED)
                order = rng.permutation(len(block) + len(others))
                rows = first + np.arange(len(order))
                clock = {"time": START + rows / 20, "trg_id": rows}
                mixed = concatenate([block, unused.take(others)]).take(order)
                mixed, first = replace(mixed, events=clock), first + len(rows)
                listed.append(reconstruct(mixed.take(order < len(block))))
                yield mixed

        description = {"detector_unit": f"DU{unit}", "keywords": POINTING, "equalized": True}
        write_tracks(folder / "event_l1" / f"{stem}1_v01.fits.gz", chunks(), description)
        events = join(listed)
        sky = 300.5 * (1 + 1j) + 51.6 / 2.6 * (events["x_moments"] + 1j * events["y_moments"])
        stokes = 2 * np.exp(2j * events["phi_moments"]) - 0.001
        columns = (events["time"], events["pha"] / 3100, stokes, sky.real, sky.imag)
        write_level2(
            folder / "event_l2" / f"{stem}2_v01.fits", *columns, unit=f"DU{unit}", trg_id=events["trg_id"]
        )


def write_many_events(path):
    """Copies of a pool of events, each changed a little so that none is a repeat."""
    model, rng = load_model(), np.random.default_rng(1)
    pool = reconstructed(model, SOURCE, Detector(), POOL, seed=54)
    pool = {name: values for name, values in pool.items() if not name.startswith("true_")}
    stamp = {"simulated": True, "model": model.hash, "thresholds": model.thresholds.model_dump()}
    with table_writer(path, EVENTS, stamp, compression="lz4") as append:
        for copy in range(MANY // POOL):
            changed = pool["phi_moments"] + rng.normal(0, 0.01, POOL).astype(np.float32)
            append(pool | {"phi_moments": changed, "time": START + copy * POOL + np.arange(POOL)})


def _row(case, *words):
    timing = time_command("polarization", *words, "--json")
    result = json.loads(timing.result)
    degree = f"{result['degree']:.4f} ± {result['degree_error']:.4f}"
    return {
        "case": case,
        "events": result["events"],
        "wall s": timing.wall,
        "CPU s": timing.cpu,
        "peak MB": timing.peak_mb,
        "degree": degree,
    }


def run():
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_observation(folder / "01001001")
        write_many_events(folder / "many.parquet")
        return [
            _row("a gzipped folder of 7.4 million rows", folder / "01001001", "--page", folder / "page.html"),
            _row(
                "50 million events",
                folder / "many.parquet",
                "--energy-bins",
                "2,4,8",
                "--page",
                folder / "page.html",
            ),
        ]
