"""How far a run has come, from the files that its jobs keep."""

import json
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from densemble.errors import InputError
from densemble.planning.records import (
    HEARTBEAT_SECONDS,
    Record,
    Run,
    Usage,
    read_records,
    records_of_last_run,
    run_path,
)

# "silent": running when last heard of, but that was long ago, so it was killed outright or lost its node.
STATES = ("done", "running", "waiting", "failed", "silent")
_SILENT_SECONDS = 5 * HEARTBEAT_SECONDS


@dataclass(frozen=True)
class MemberProgress:
    name: str
    state: str
    epoch: float | None = None
    epochs: float | None = None
    loss: float | None = None
    seconds_left: float | None = None


@dataclass(frozen=True)
class Progress:
    folder: Path
    rules: dict[str, dict[str, int]]
    """For each rule, how many jobs are in each of STATES."""
    members: list[MemberProgress]
    failures: dict[str, str]
    usage: Usage


def latest_run(results: Path = Path("results")) -> Path:
    """The folder of the run that was started last."""
    folders = [folder for folder in results.glob("*") if run_path(folder).is_file()]
    if not folders:
        raise InputError(f"{results.absolute()}: no run has started here; go to the folder where it runs")
    return max(folders, key=lambda folder: run_path(folder).stat().st_mtime)


def read_progress(folder: Path) -> Progress:
    """The progress of the last run into `folder`, such as results/full."""
    if not run_path(folder).is_file():
        raise InputError(f"{folder}: not the folder of a run; name one under results/")
    run, every = Run.load(folder), read_records(folder)
    due = set(run.due)
    records = {key: every[key] for key in run.jobs if key not in due and key in every}
    records = {key: record for key, record in records.items() if record.state == "done"}
    records |= records_of_last_run(folder)

    counts: dict[str, Counter[str]] = {}
    members = []
    for key in run.jobs:
        if key in due or key in records:
            (rule, _, name), state = key.partition("/"), _state(records.get(key))
            counts.setdefault(rule, Counter())[state] += 1
            if rule == "train":
                path = folder / "progress" / f"{name}.json"
                members.append(MemberProgress(name, state, **_training(path, records.get(key), state)))
    return Progress(
        folder,
        {rule: {state: count[state] for state in STATES} for rule, count in counts.items()},
        members,
        {key: record.error for key, record in records.items() if record.state == "failed"},
        Usage.of(every.values()),
    )


def _state(record: Record | None) -> str:
    if record is None:
        return "waiting"
    if record.state != "running":
        return record.state
    attempt = record.attempts[-1]
    silent = time.time() > attempt.started + attempt.seconds + _SILENT_SECONDS
    return "silent" if silent else record.state


def _training(path: Path, record: Record | None, state: str) -> dict[str, Any]:
    if not (record and record.attempts and path.exists()):
        return {}
    told = json.loads(path.read_bytes())
    if told["updated"] < record.attempts[0].started:
        return {}
    left = told["seconds_left"] if state == "running" else None
    return {"epoch": told["epoch"], "epochs": told["epochs"], "loss": told["loss"], "seconds_left": left}
