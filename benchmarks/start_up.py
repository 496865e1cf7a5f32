"""The shortest commands, and 30 jobs that start together with nothing compiled yet.

Compiling adds about 3 s to the first `kde`, 4 s more to the first large one in one or two dimensions, and 9 s
to the first `simulate`.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks._timing import time_command

CLOCK = "wall-clock and CPU seconds"
JOBS = 30


def run() -> list[dict]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = folder / "table.csv"
        np.savetxt(table, np.random.default_rng(0).vonmises(0, 1, 500), header="phi", comments="")

        def kde(job: int = JOBS) -> list:
            return ["kde", table, "--columns", "phi", "-o", folder / f"{job}.csv"]

        commands = [
            ["--help"],
            ["fit", table, "--density", "von-mises", "--column", "phi"],
            kde(),
            ["harmonics", table, "--angle", "phi"],
        ]
        rows = []
        for words in commands:
            best = min((time_command(*words) for _ in range(3)), key=lambda timing: timing.wall)
            rows.append(
                {"command": words[0], "seconds": best.wall, "CPU s": best.cpu, "peak MB": best.peak_mb}
            )
        with (
            mock.patch.dict(os.environ, DENSEMBLE_CACHE=str(folder / "cache")),
            ThreadPoolExecutor(JOBS) as pool,
        ):
            for state in ("nothing compiled", "again"):
                timings = list(pool.map(lambda job: time_command(*kde(job), threads=1), range(JOBS)))
                wall, cpu = max(timing.wall for timing in timings), sum(timing.cpu for timing in timings)
                rows.append({"command": f"{JOBS} × kde at once, {state}", "seconds": wall, "CPU s": cpu})
    return rows
