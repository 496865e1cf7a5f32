"""How far a run has come, from the files that its jobs keep."""

import json
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from densemble.errors import InputError
from densemble.planning.records import HEARTBEAT_SECONDS, Record, Usage, read_records, records_of_last_run
from densemble.planning.tasks import Plan, plan_path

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
    folders = [folder for folder in results.glob("*") if plan_path(folder).is_file()]
    if not folders:
        raise InputError(f"{results.absolute()}: no run has started here; go to the folder where it runs")
    return max(folders, key=lambda folder: plan_path(folder).stat().st_mtime)


def read_progress(folder: Path) -> Progress:
    """Of the last run into `folder`, such as results/full."""
    if not plan_path(folder).is_file():
        raise InputError(f"{folder}: not the folder of a run; name one under results/")
    saved = Plan.load(plan_path(folder))
    plan = replace(saved, folder=str(folder))
    every, due = read_records(plan), set(plan.due)
    records = {key: record for key, record in every.items() if key not in due and record.state == "done"}
    records |= records_of_last_run(plan)

    counts: dict[str, Counter[str]] = {}
    members = []
    for key, task in plan.tasks.items():
        if key in due or key in records:
            state = _state(records.get(key))
            counts.setdefault(task.rule, Counter())[state] += 1
            if "progress" in task.context:
                path = folder / Path(task.context["progress"]).relative_to(saved.folder)
                members.append(MemberProgress(task.name, state, **_training(path, records.get(key), state)))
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
    attempt = record.attempts[-1]
    silent = record.state == "running" and time.time() > attempt.started + attempt.seconds + _SILENT_SECONDS
    return "silent" if silent else record.state


def _training(path: Path, record: Record | None, state: str) -> dict[str, Any]:
    if record is None or not path.exists():
        return {}
    told = json.loads(path.read_bytes())
    if told["updated"] < record.attempts[0].started:
        return {}
    left = told["seconds_left"] if state == "running" else None
    return {"epoch": told["epoch"], "epochs": told["epochs"], "loss": told["loss"], "seconds_left": left}
