"""The study `observations`: every observation in a table, from its files to its page."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from densemble.digest import PACKAGE
from densemble.errors import InputError
from densemble.planning.study import ExistingFile, StudySettings, check_unique, file_name
from densemble.planning.tasks import Cost, Plan, Task, task
from densemble.polarimetry.model_folder import BUNDLED
from densemble.polarimetry.observation.observation_table import Observation, read_observations

_PAGE_TEMPLATE = PACKAGE / "plots" / "page.html"
# Cautious, and for the densest files: Parquet takes about 100 bytes a track, and Level 1 ten times that.
_BYTES_PER_MINUTE, _BYTES_PER_MB_OF_MEMORY = 3e7, 4e5


class Study(StudySettings):
    table: ExistingFile
    analysis: dict[str, Any] = Field(default_factory=dict, description="For every observation; see Analysis.")
    arf: tuple[ExistingFile, ...] = ()
    reconstruction_threads: int = Field(default=4, ge=1)

    def plan(self) -> Plan:
        observations = read_observations(self.table, self.analysis)
        try:
            check_unique((observation.name for observation in observations), "observation")
        except ValueError as error:
            raise InputError(f"{self.table}: {error}") from None
        tasks = {job.key: job for observation in observations for job in self._tasks(observation)}
        results = {o.name: self.folder / "observations" / f"{file_name(o.name)}.json" for o in observations}
        summary = self.folder / "observations.csv"
        gather = task("observations", "", {"results": results, "output": summary}, [summary])

        def outputs(rule: str) -> list[str]:
            return [path for job in tasks.values() if job.rule == rule for path in job.outputs]

        targets = {
            "all": [summary],
            "event_lists": outputs("export_events"),
            "level1_copies": outputs("export_level1"),
        }
        return Plan.of(self.study, self.folder, [*tasks.values(), gather], targets)

    def _tasks(self, observation: Observation) -> Iterator[Task]:
        files, analysis, name = observation.files, observation.analysis, file_name(observation.name)
        size = sum(path.stat().st_size for path in files)
        cost = Cost(memory_mb=2000 + size / _BYTES_PER_MB_OF_MEMORY)
        model = [] if analysis.model or analysis.modulation else [BUNDLED]
        if not analysis.modulation:
            for path in (*files, *analysis.unpolarized, *(beam.path for beam in analysis.polarized)):
                yield self._reconstruction(path, analysis.model)
            for path in files:
                if path.suffix.lower() != ".parquet":
                    copy = self.folder / "level1" / f"{_label(path)}.fits"
                    job = {"level1": path, "events": self._events(path), "output": copy}
                    yield task("export_level1", _label(path), job, [copy])
            files = tuple(map(self._events, files))
            beams = [beam.model_copy(update={"path": self._events(beam.path)}) for beam in analysis.polarized]
            reconstructed = {
                "unpolarized": tuple(map(self._events, analysis.unpolarized)),
                "polarized": tuple(beams),
            }
            analysis = analysis.model_copy(update=reconstructed)
            folder = self.folder / "event-lists" / name
            lists = {"files": files, "analysis": analysis, "arf": self.arf, "output": folder}
            yield task("export_events", name, lists, [folder], cost, watched=model)
        result, page = (self.folder / "observations" / f"{name}.{ending}" for ending in ("json", "html"))
        settings = {
            "title": observation.name,
            "files": files,
            "analysis": analysis,
            "result": result,
            "page": page,
        }
        yield task("measure", name, settings, [result, page], cost, watched=[*model, _PAGE_TEMPLATE])

    def _reconstruction(self, path: Path, model: Path | None) -> Task:
        cost = Cost(5 + path.stat().st_size / _BYTES_PER_MINUTE, 3500, self.reconstruction_threads, self.gpus)
        job = {"tracks": path, "output": self._events(path), "model": model}
        return task(
            "reconstruct", _label(path), job, [self._events(path)], cost, watched=[] if model else [BUNDLED]
        )

    def _events(self, path: Path) -> Path:
        return self.folder / "events" / f"{_label(path)}.parquet"


def _label(path: Path) -> str:
    """From the path alone, so that new rows rename nothing and files in two folders stay apart."""
    return f"{file_name(path.name.partition('.')[0])}-{hashlib.sha256(str(path).encode()).hexdigest()[:6]}"
