"""A million events from Level 1 to the page, and Level 2 against `xpbin` where DENSEMBLE_XPBIN names it."""

import json
import os
import resource
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks._timing import time_call, time_command
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.to_file import simulate_file

CLOCK = "seconds with start-up, on all cores"
EVENTS = 1_000_000


def _row(case, timing, result=""):
    return {
        "case": case,
        "wall s": timing.wall,
        "CPU s": timing.cpu,
        "peak MB": timing.peak_mb,
        "degree (true 0.3)": result,
    }


def _ours(case, *words):
    timing = time_command("polarization", *words, "--json")
    result = json.loads(timing.result)
    return _row(case, timing, f"{result['degree']:.5f} ± {result['degree_error']:.5f}")


def _xpbin(program, export):
    from astropy.io import fits

    words = [
        program,
        export / "du1_events.fits",
        "--algorithm",
        "PCUBE",
        "--irfname",
        f"{export}/densemble:cube_alpha075:v1",
    ]
    words += ["--weights", "True", "--weightcol", "W_NN", "--acceptcorr", "False", "--ebins", "1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timing = time_call(
        lambda: subprocess.run(
            words, check=True, capture_output=True, env=os.environ | {"IXPEOBSSIM_DATA": str(export)}
        )
    )
    after, cube = (
        resource.getrusage(resource.RUSAGE_CHILDREN),
        fits.getdata(export / "du1_events_pcube.fits", 1)[0],
    )
    row = _row("the same list, xpbin", timing, f"{cube['PD']:.5f} ± {cube['PD_ERR']:.5f}")
    return row | {"CPU s": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}


def run():
    with TemporaryDirectory() as name:
        folder = Path(name)
        tracks, small, export = folder / "tracks.fits", folder / "small.fits", folder / "export"
        source = Source(power_law=2, degree=0.3, angle_deg=30)
        simulate_file(small, source, Detector(), 10_000, seed=41)
        simulate_file(tracks, source, Detector(), EVENTS, seed=40)
        # This also fills the cache of compiled code.
        time_command("reconstruct", small, "-o", small.with_suffix(".parquet"))
        page = ("--energy-bins", "2,3,4,6,8", "--page", folder / "page.html")
        rows = [
            _ours("10,000 events", small.with_suffix(".parquet")),
            _ours("a million tracks, Level 1 to the page", tracks, *page),
        ]
        events = folder / "tracks_nn.parquet"
        rows.append(_ours("a million tracks, with the Level-1 copy", tracks, "--export-level1", folder))
        rows.append(_ours("a million events to the page", events, *page))
        rows.append(
            _ours("a million events to a list and responses", events, "--energy", 2, 8, "--export", export)
        )
        modulation = export / "densemble_d1_cube_alpha075_mfact_v001.fits"
        rows.append(
            _ours(
                "that list, as Level 2",
                export / "du1_events.fits",
                "--modulation",
                modulation,
                "--estimator",
                "xpbin",
            )
        )
        if program := os.environ.get("DENSEMBLE_XPBIN"):
            rows.append(_xpbin(program, export))
    return rows
