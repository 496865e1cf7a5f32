"""How long Snakemake takes to plan the full study and one of 300 members, and how many files they make."""

import tempfile
from pathlib import Path

import yaml

from benchmarks._timing import time_command
from densemble.planning.configuration import load_study

SIZES = {
    "config.yaml": {},
    "300 members, 100 M tracks": {
        "members": {"gaussian": 200, "von-mises": 100},
        "training_set": {"events": 100_000_000},
    },
}
# A record, a log and a benchmark.
_BOOKKEEPING = 3
# A member's folder holds three files that the plan does not name; its progress is a fourth.
_MEMBER_FILES = 4


def run() -> list[dict]:
    rows = []
    for name, settings in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.yaml").write_text(yaml.safe_dump(settings))
            timing = time_command("run", "--profile", "slurm", "--dry-run", cwd=Path(folder))
        tasks = load_study(values=settings).plan().tasks.values()
        files = sum(
            _BOOKKEEPING + len(task.outputs) + len(task.files) + _MEMBER_FILES * (task.rule == "train")
            for task in tasks
        )
        rows.append(
            {
                "study": name,
                "jobs": timing.result.count("rule "),
                "files and folders": files,
                "dry run, s": timing.wall,
                "CPU s": timing.cpu,
                "peak MB": timing.peak_mb,
            }
        )
    return rows
