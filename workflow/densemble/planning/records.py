"""What a run and each of its jobs record beside the results: what ran, how it ended, and what it cost."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from densemble.errors import InputError
from densemble.planning.contents import Content
from densemble.storage.atomic import write_text
from densemble.storage.formats import Format

RECORDS = Format("job records", 2)
RUNS = Format("plans", 2)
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

    call: dict[str, Any] = field(default_factory=dict)
    recipe: str = ""
    inputs: dict[str, Content] = field(default_factory=dict)
    outputs: dict[str, Content] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)
    state: Literal["running", "done", "failed"] = "running"
    error: str = ""
    exit_code: int = 0
    warnings: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(RECORDS.stamp(vars(self)), default=vars))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None for a record that is missing or damaged: its job runs again and writes it anew."""
        try:
            saved = RECORDS.read(path)
        except (FileNotFoundError, InputError):
            return None
        if saved["format_version"] == 1:
            saved |= {"inputs": {}, "outputs": {}}
        for side in ("inputs", "outputs"):
            saved[side] = {name: Content(*content) for name, content in saved[side].items()}
        saved["attempts"] = [Attempt(**attempt) for attempt in saved["attempts"]]
        return cls(**{name: saved[name] for name in cls.__dataclass_fields__ if name in saved})


def record_path(folder: Path | str, key: str) -> Path:
    return Path(folder, "jobs", f"{key}.json")


def read_records(folder: Path) -> dict[str, Record]:
    """The record of every job that has ever started in a results folder, by the job's key."""
    jobs = folder / "jobs"
    paths = {str(path.relative_to(jobs).with_suffix("")): path for path in sorted(jobs.rglob("[!.]*.json"))}
    return {key: record for key, path in paths.items() if (record := Record.load(path))}


@dataclass(frozen=True)
class Run:
    """The jobs of the run that was started last, for `densemble status`."""

    jobs: list[str]
    due: list[str]
    """The jobs among them that had to run."""
    slurm_name: str | None = None
    """The name that all its SLURM jobs share."""

    def save(self, folder: Path) -> None:
        write_text(run_path(folder), json.dumps(RUNS.stamp(asdict(self))))

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = RUNS.read(run_path(folder))
        if saved["format_version"] == 1:
            return cls(list(saved["tasks"]), saved["due"])
        return cls(saved["jobs"], saved["due"], saved["slurm_name"])


def run_path(folder: Path) -> Path:
    return folder / "jobs" / "plan.json"


def records_of_last_run(folder: Path) -> dict[str, Record]:
    """The records written since the last run began. File times decide, since the nodes' clocks may differ."""
    began = run_path(folder).stat().st_mtime_ns
    return {
        key: record
        for key, record in read_records(folder).items()
        if record_path(folder, key).stat().st_mtime_ns >= began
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
