"""How long Snakemake takes to plan the full study and one of 300 members."""

import tempfile
from pathlib import Path

import yaml

from benchmarks._timing import time_command

CLOCK = "wall-clock and CPU seconds"
SIZES = {
    "config.yaml": {},
    "300 members, 100 M tracks": {
        "members": {"gaussian": 200, "von-mises": 100},
        "training_set": {"events": 100_000_000},
    },
}


def run() -> list[dict]:
    rows = []
    for name, settings in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.yaml").write_text(yaml.safe_dump(settings))
            timing = time_command("run", "--profile", "slurm", "--dry-run", cwd=Path(folder))
        rows.append(
            {
                "study": name,
                "jobs": timing.result.count("rule "),
                "dry run, s": timing.wall,
                "CPU s": timing.cpu,
                "peak MB": timing.peak_mb,
            }
        )
    return rows
