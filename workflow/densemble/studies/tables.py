"""Kernel densities, azimuthal moments and unfoldings of tables, and two simulated examples."""

from typing import Self

from pydantic import Field, model_validator

from densemble.kde.settings import DensitySettings, HarmonicsSettings, TargetExample
from densemble.planning.study import ExistingFile, Name, StudySettings, check_unique
from densemble.settings import Settings
from densemble.unfolding.settings import Specification, Unfolding

_MOST_EVENTS = 100_000_000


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

    generated: int = Field(ge=1000, le=_MOST_EVENTS)
    luminosity_ratio: float = Field(gt=0, le=100)
    unfolding: Unfolding

    @model_validator(mode="after")
    def _has_a_known_truth(self) -> Self:
        if self.generated * self.luminosity_ratio > _MOST_EVENTS:
            raise ValueError(f"generated × luminosity_ratio is over {_MOST_EVENTS:,} events; simulate fewer")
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
