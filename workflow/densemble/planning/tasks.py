"""A plan: every job of a study with all that it needs, as plain data that can be saved."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from densemble.errors import InputError
from densemble.storage.atomic import write_text
from densemble.storage.formats import Format

PLANS = Format("plans", 1)


@dataclass(frozen=True)
class Cost:
    """What a job's first attempt asks for. Threads and the GPU must not change its result."""

    minutes: float = 5
    memory_mb: float = 1500
    threads: int = 1
    gpu: bool = False


@dataclass(frozen=True)
class Task:
    """One job. `settings` and `context` together are the fields of its stage's `Job`."""

    rule: str
    name: str
    stage: str
    settings: dict[str, Any]
    context: dict[str, Any]
    inputs: list[str]
    outputs: list[str]
    files: list[str]
    """Those inside output folders that the settings name."""
    cost: Cost

    @property
    def key(self) -> str:
        return task_key(self.rule, self.name)


def task_key(rule: str, name: str) -> str:
    return f"{rule}/{name}" if name else rule


def task(
    rule: str,
    name: str,
    settings: Mapping[str, Any],
    outputs: Sequence[Path],
    cost: Cost | None = None,
    *,
    stage: str | None = None,
    context: Mapping[str, Any] | None = None,
    watched: Sequence[Path] = (),
) -> Task:
    """Plan a job of `densemble.stages.STAGE` (by default named as the rule); `name` is its wildcard or "".

    Every Path in `settings`, at any depth, is an input, unless it is one of `outputs` or lies in one. The job
    runs again when its stage's code, its `settings`, or the content of an input or a `watched` file changes.
    `context` holds fields that cannot change the result, such as where to keep a checkpoint.
    """
    paths: list[str] = []
    plain = _plain(settings, paths)
    written = [str(path) for path in outputs]
    inside = tuple(f"{path}/" for path in written)
    files = [path for path in paths if path.startswith(inside)]
    read = [path for path in paths if not f"{path}/".startswith(inside)]
    inputs = list(dict.fromkeys([*read, *map(str, watched)]))
    module = f"densemble.stages.{stage or rule}"
    return Task(rule, name, module, plain, _plain(context or {}, []), inputs, written, files, cost or Cost())


def _plain(value: Any, paths: list[str]) -> Any:
    """`value` as it will read back from JSON, noting each path in it."""
    if isinstance(value, Path):
        paths.append(str(value))
        return paths[-1]
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True)
    if isinstance(value, Mapping):
        return {str(key): _plain(item, paths) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, paths) for item in value]
    return value


def shard_sizes(events: int, largest: int) -> list[int]:
    """Full shards and a remainder, so that asking for more events keeps the full ones."""
    return [min(largest, events - index * largest) for index in range(math.ceil(events / largest))]


@dataclass(frozen=True)
class Plan:
    """`tasks` come after those whose outputs they read. `targets["all"]` is what a plain run makes."""

    study: str
    folder: str
    tasks: dict[str, Task]
    targets: dict[str, list[str]]
    due: Sequence[str] = ()
    """In a saved plan, the jobs that its run set out to do."""

    @classmethod
    def of(cls, study: str, folder: Path, tasks: Iterable[Task], targets: Mapping[str, Any]) -> Self:
        return cls(study, str(folder), {task.key: task for task in tasks}, _plain(targets, []))

    @cached_property
    def _outputs(self) -> dict[str, Task]:
        return {output: task for task in self.tasks.values() for output in task.outputs}

    def maker(self, output: str) -> Task:
        if output not in self._outputs:
            raise InputError(f"{output}: no job of the plan has this output")
        return self._outputs[output]

    def needs(self, task: Task) -> list[str]:
        """The other jobs' outputs that `task` reads, in whole or in part."""
        found: dict[str, None] = {}
        for path in task.inputs:
            while path and path not in self._outputs:
                path = path.rpartition("/")[0]
            found[path] = None
        return [path for path in found if path]

    def save(self, path: Path) -> None:
        saved = {field.name: getattr(self, field.name) for field in fields(self)}
        write_text(path, json.dumps(PLANS.stamp(saved), default=vars))

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = PLANS.read(path)
        tasks = {key: Task(**task | {"cost": Cost(**task["cost"])}) for key, task in saved["tasks"].items()}
        return cls(saved["study"], saved["folder"], tasks, saved["targets"], saved["due"])


def plan_path(folder: Path) -> Path:
    return folder / "jobs" / "plan.json"
