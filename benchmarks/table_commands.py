"""`densemble kde` and `harmonics` from start to finish, on a small table and a large one."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks._timing import time_command
from densemble.kde.target import simulate_target
from densemble.storage.tables import write_table

_FIT = "harmonics --angle phi --spin-angle phi_S --polarization polarization --luminosity 3,2 --along x"
_CASES = {
    500: ["kde --columns x -o out.csv", "harmonics --angle phi", _FIT],
    1_000_000: ["kde --columns x --grid 1000 -o out.csv", "harmonics --angle phi --along x", _FIT],
}


def run():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size, commands in _CASES.items():
            write_table(folder / "events.csv", simulate_target(np.random.default_rng(0), size))
            for command in commands:
                verb, *options = command.split()
                timings = [
                    time_command(verb, "events.csv", *options, cwd=folder) for _ in range(1 + (size < 1000))
                ]
                rows.append(
                    {"command": command, "rows": size, "wall s": timings[-1].wall, "CPU s": timings[-1].cpu}
                )
    return rows
