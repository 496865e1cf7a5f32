"""Kernel densities, azimuthal moments and unfoldings of tables, and two simulated examples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from densemble.kde.settings import DensitySettings, HarmonicsSettings, TargetExample
from densemble.planning.study import ExistingFile, Name, StudySettings, check_unique
from densemble.planning.tasks import Cost, Plan, Task, task
from densemble.settings import Settings
from densemble.unfolding.settings import Specification, Unfolding

# Measured on compressed Parquet, which expands the most.
_MEMORY_PER_FILE_SIZE = 8


class DensityEntry(DensitySettings):
    name: Name
    table: ExistingFile
    at: ExistingFile | None = None


class HarmonicsEntry(HarmonicsSettings):
    name: Name
    table: ExistingFile


class UnfoldingEntry(Specification):
    name: Name
    data: ExistingFile
    simulation: ExistingFile


class SpectrometerExample(Settings):
    """`luminosity_ratio` sets the amount of data that is simulated."""

    generated: int = Field(ge=1000)
    luminosity_ratio: float = Field(gt=0)
    unfolding: Unfolding

    @model_validator(mode="after")
    def _has_a_known_truth(self) -> Self:
        columns = [(variable.generated, variable.measured) for variable in self.unfolding.variables]
        if self.unfolding.means or not {*columns} <= {
            (f"{name}_true", name) for name in ("x", "y", "z", "pt")
        }:
            raise ValueError("the spectrometer's variables are x, y, z and pt, generated as x_true and so on")
        return self


class Study(StudySettings):
    kde: tuple[DensityEntry, ...] = ()
    harmonics: tuple[HarmonicsEntry, ...] = ()
    unfold: tuple[UnfoldingEntry, ...] = ()
    target: TargetExample | None = None
    spectrometer: SpectrometerExample | None = None

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.kde or self.harmonics or self.unfold or self.target or self.spectrometer):
            raise ValueError("there is nothing to do; add entries under kde, harmonics or unfold")
        for key in ("kde", "harmonics", "unfold"):
            check_unique((entry.name for entry in getattr(self, key)), key)
        return self

    def plan(self) -> Plan:
        groups = {
            "densities": list(self._entries("kde")),
            "moments": [*self._entries("harmonics"), *self._target()],
            "unfoldings": [*self._entries("unfold"), *self._spectrometer()],
        }
        tasks = [each for group in groups.values() for each in group]
        targets = {
            name: [output for each in group for output in each.outputs]
            for name, group in (groups | {"all": tasks}).items()
        }
        return Plan.of(self.study, self.folder, tasks, targets)

    def _entries(self, rule: str) -> Iterator[Task]:
        for entry in getattr(self, rule):
            settings, output = entry.model_dump(exclude={"name"}), self.folder / rule / entry.name
            megabytes = sum(path.stat().st_size for path in settings.values() if isinstance(path, Path)) / 1e6
            cost = Cost(10 + megabytes / 10, 1500 + _MEMORY_PER_FILE_SIZE * megabytes, threads=2)
            yield task(rule, entry.name, {"settings": settings, "output": output}, [output], cost)

    def _target(self) -> Iterator[Task]:
        if self.target:
            output = self.folder / "target"
            yield task(
                "target_example", "", {"seed": self.seed, "settings": self.target, "output": output}, [output]
            )

    def _spectrometer(self) -> Iterator[Task]:
        if example := self.spectrometer:
            tables = {name: self.folder / "simulated" / f"{name}.parquet" for name in ("simulation", "data")}
            sizes = {"generated": example.generated, "luminosity_ratio": example.luminosity_ratio}
            cost = Cost(5 + example.generated / 1e6, 800 + example.generated / 5000, threads=2)
            yield task(
                "simulate_spectrometer", "", {"seed": self.seed, **sizes, **tables}, [*tables.values()], cost
            )
            settings = example.unfolding.model_dump() | tables
            settings["luminosity_ratio"] = settings["luminosity_ratio"] or example.luminosity_ratio
            luminosity, output = example.generated * example.luminosity_ratio, self.folder / "spectrometer"
            job = {"settings": settings, "luminosity": luminosity, "output": output}
            yield task("unfold_spectrometer", "", job, [output], cost)
