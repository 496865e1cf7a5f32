"""Peak memory and disk use of the jobs that handle tracks, at config.yaml's sizes and a tenth of them.

One member is trained for a few steps, and one spectrum is predicted: more would only repeat these.
"""

import contextlib
import tempfile
from pathlib import Path

import yaml

from benchmarks._timing import time_command
from densemble.planning.records import read_records

CLOCK = "CPU seconds"
RULES = ("simulate", "train", "moments", "predict")


def _settings(share: float) -> dict:
    return {
        "gpus": False,
        "training_set": {"events": round(3_000_000 * share), "validation_events": 5_000},
        "test_events": round(360_000 * share),
        "tuning_events": round(360_000 * share),
        "members": {"gaussian": 0, "von-mises": 1, "classifier": 0},
        "training": {"steps": 60, "checks": 1},
        "training_threads": 1,
        "spectra": [{"name": "PL2", "source": {"power_law": 2}}],
        "ensembles": [],
        "methods": [
            {"name": "Moments", "angles": "moments"},
            {"name": "Weighted moments", "angles": "moments", "weighting": "ellipticity"},
        ],
    }


def run() -> list[dict]:
    rows = []
    for share in (0.1, 1):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            Path("config.yaml").write_text(yaml.safe_dump(_settings(share)))
            time_command("run", "--cores", 1, "--until", "moments", "predict", "--quiet", "all")
            records = read_records(Path("results", "full"))
            for rule in RULES:
                own = [record for record in records.values() if record.call["rule"] == rule]
                attempts = [record.attempts[-1] for record in own]
                written = [
                    file for record in own for output in record.outputs for file in Path(output).iterdir()
                ]
                rows.append(
                    {
                        "rule": rule,
                        "share of full size": share,
                        "peak MB": max(attempt.peak_mb for attempt in attempts),
                        "CPU s": sum(attempt.cpu_seconds for attempt in attempts),
                        "written, MB": sum(file.stat().st_size for file in written) / 1e6,
                    }
                )
    return sorted(rows, key=lambda row: RULES.index(row["rule"]))
