"""Which results no longer follow from the code, the settings and the input files.

This is decided from the jobs' own records alone. Snakemake's triggers rest on file times and on
`.snakemake/`, so they rerun after a touch or a move, and pass stale results once that folder is lost.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from densemble.digest import code_digest
from densemble.planning.contents import content_of
from densemble.planning.records import Record
from densemble.planning.tasks import Plan, Task

NOT_FINISHED = "it has not run to its end"
UPSTREAM = "an input is being made again"


def out_of_date(plan: Plan, records: Mapping[str, Record], forced: Collection[str] = ()) -> dict[str, str]:
    """Why each job must run. `forced` names rules and outputs; jobs that are up to date are left out."""
    reasons: dict[str, str] = {}
    pending: set[str] = set()
    lost = {path for path in plan.targets["all"] if not Path(path).exists()}
    for key, task in plan.tasks.items():
        record = records.get(key)
        if record is None or record.state != "done":
            reason: str | None = NOT_FINISHED
        elif task.rule in forced or any(output in forced for output in task.outputs):
            reason = "it is forced"
        elif not pending.isdisjoint(plan.needs(task)):
            reason = UPSTREAM
        elif not lost.isdisjoint(task.outputs):
            reason = "its result was removed"
        else:
            reason = _change(task, record) or _lost_change(plan, record, records)
        if reason:
            reasons[key] = reason
            pending.update(task.outputs)
    return reasons


def _change(task: Task, record: Record) -> str | None:
    if task.settings != record.settings:
        return f"settings changed ({', '.join(_changed_keys(record.settings, task.settings))})"
    if code_digest(task.stage) != record.code:
        return "code changed"
    for file in map(Path, task.files):
        if file.parent.is_dir() and not file.exists():
            return f"{file} is missing"
    if len(task.inputs) != len(record.inputs):
        return "its inputs changed"
    for path, known in zip(task.inputs, record.inputs, strict=True):
        try:
            if content_of(path, known).digest != known.digest:
                return f"{path} changed"
        except FileNotFoundError:
            # An intermediate file, removed to save space; the job that made it is up to date.
            continue
    return None


def _lost_change(plan: Plan, record: Record, records: Mapping[str, Record]) -> str | None:
    for output, work in record.origins.items():
        if not Path(output).exists() and records[plan.maker(output).key].work != work:
            return f"{output} changed before it was removed"
    return None


def _changed_keys(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from (f"{key}.{inner}" for inner in _changed_keys(before, after))
        elif before != after:
            yield key
