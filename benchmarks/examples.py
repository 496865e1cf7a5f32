"""The worked examples of the general study, run as a user would, against their truth."""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks._timing import time_command

PRESETS = ("heights", "resonance", "defects", "flights")


def run() -> list[dict]:
    rows = []
    for preset in PRESETS:
        with tempfile.TemporaryDirectory() as folder:
            timing = time_command("run", "--preset", preset, "--cores", 2, cwd=Path(folder))
            table = pq.read_table(Path(folder, "results", preset, "table.parquet")).drop_columns("sample")
        times = {"wall s": timing.wall, "CPU s": timing.cpu}
        rows += [{"preset": preset, **row, **times} for row in table.to_pylist()]
    return rows
