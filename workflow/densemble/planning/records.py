"""What each job records beside the results: what it ran with, how it ended, and what it cost."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from densemble.planning.contents import Content, short_digest
from densemble.planning.tasks import Plan, plan_path
from densemble.storage.atomic import write_text
from densemble.storage.formats import Format

RECORDS = Format("job records", 1)
HEARTBEAT_SECONDS = 30


@dataclass
class Attempt:
    started: float
    host: str
    slurm_job: str | None
    threads: int
    gpu: str | None
    """As in CUDA_VISIBLE_DEVICES; None for a job on the CPU."""
    seconds: float = 0
    cpu_seconds: float = 0
    peak_mb: float = 0


@dataclass
class Record:
    """A job that was killed outright stays "running", with its cost up to its last heartbeat."""

    code: str
    settings: dict[str, Any]
    inputs: list[Content]
    attempts: list[Attempt] = field(default_factory=list)
    state: Literal["running", "done", "failed"] = "running"
    error: str = ""
    exit_code: int = 0
    warnings: list[str] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)
    """For each other job's output that was read, that job's `work`. It still tells once the file is gone."""

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(RECORDS.stamp(asdict(self))))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            saved = RECORDS.read(path)
        except FileNotFoundError:
            return None
        saved["inputs"] = [Content(*content) for content in saved["inputs"]]
        saved["attempts"] = [Attempt(**attempt) for attempt in saved["attempts"]]
        return cls(**{name: saved[name] for name in cls.__dataclass_fields__ if name in saved})

    @cached_property
    def work(self) -> str:
        """A digest of all that decides the job's result."""
        return short_digest([self.code, self.settings, [content.digest for content in self.inputs]])


def record_path(plan: Plan, key: str) -> Path:
    return Path(plan.folder, "jobs", f"{key}.json")


def read_records(plan: Plan) -> dict[str, Record]:
    """The records of those of the plan's jobs that have ever started."""
    return {key: record for key in plan.tasks if (record := Record.load(record_path(plan, key)))}


def records_of_last_run(plan: Plan) -> dict[str, Record]:
    """Those written since the plan was saved, by the file server's clock: the nodes' own may differ."""
    saved = plan_path(Path(plan.folder)).stat().st_mtime_ns
    return {
        key: record
        for key, record in read_records(plan).items()
        if record_path(plan, key).stat().st_mtime_ns >= saved
    }


@dataclass(frozen=True)
class Usage:
    """Processor time used, and cores and GPUs held, with failed and interrupted attempts."""

    cpu_hours: float
    core_hours: float
    gpu_hours: float

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        attempts = [attempt for record in records for attempt in record.attempts]
        return cls(
            sum(attempt.cpu_seconds for attempt in attempts) / 3600,
            sum(attempt.seconds * attempt.threads for attempt in attempts) / 3600,
            sum(attempt.seconds for attempt in attempts if attempt.gpu is not None) / 3600,
        )

    def __str__(self) -> str:
        return (
            f"The jobs used {self.cpu_hours:,.3f} CPU hours, of {self.core_hours:,.3f} core hours held, "
            f"and {self.gpu_hours:,.3f} GPU hours."
        )
