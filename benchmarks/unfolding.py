"""The talk-unfolding preset: `densemble unfold` from start to finish, and its result against the truth."""

import tempfile
from pathlib import Path

import pandas as pd
import yaml

from benchmarks._timing import time_command

CLOCK = "wall-clock and CPU seconds, with start-up"
TIMED = ("wall s", "CPU s", "peak MB")
_PRESET = Path(__file__).parents[1] / "workflow" / "presets" / "talk-unfolding.yaml"


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        time_command("run", "--preset", _PRESET.stem, "--quiet", "all", cwd=folder)
        results = folder / "results" / _PRESET.stem
        tables = {table: f"{results}/simulated/{table}.parquet" for table in ("data", "simulation")}
        settings = yaml.safe_load(_PRESET.read_bytes())["spectrometer"]["unfolding"]
        (folder / "spec.yaml").write_text(yaml.safe_dump(settings | tables))
        timing = time_command("unfold", folder / "spec.yaml", "--json")
        closure = pd.read_csv(results / "spectrometer" / "closure.csv").to_dict("records")
    return [
        {"quantity": "all", "wall s": timing.wall, "CPU s": timing.cpu, "peak MB": timing.peak_mb},
        *closure,
    ]
