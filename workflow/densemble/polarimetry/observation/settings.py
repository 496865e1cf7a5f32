"""What to select from an observation, how to calibrate it and how to bin it."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from densemble.settings import Settings

MOST_BINS = 500


def _rising(edges: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("each value must be above the one before")
    return edges


def _energies(edges: tuple[float, ...]) -> tuple[float, ...]:
    if edges[0] < 0 or edges[-1] > 15:
        raise ValueError("energies are in keV, from 0 to 15")
    return edges


def _phases(edges: tuple[float, ...]) -> tuple[float, ...]:
    if edges[-1] - edges[0] > 1 + 1e-9:
        raise ValueError("phases are in turns, and the bins may span at most one")
    return edges


def _shape(numbers: tuple[float, ...]) -> tuple[float, ...]:
    box = len(numbers) == 4 and numbers[0] < numbers[1] and numbers[2] < numbers[3]
    if not box and not (len(numbers) == 3 and numbers[2] > 0):
        raise ValueError("give a box as XMIN,XMAX,YMIN,YMAX or a circle as X,Y,RADIUS, in mm")
    return numbers


Edges = Annotated[tuple[float, ...], Field(min_length=2, max_length=MOST_BINS + 1), AfterValidator(_rising)]
EnergyEdges = Annotated[Edges, AfterValidator(_energies)]
Count = Annotated[int, Field(ge=1, le=MOST_BINS)]


class PolarizedFile(Settings):
    """Tracks or events from a beam of known polarization; its angle is in the detector's frame."""

    path: Path
    degree: float = Field(gt=0, le=1)
    angle_deg: float


class Analysis(Settings):
    """docs/polarization.md describes each setting under the option of the same name."""

    energy: Annotated[EnergyEdges, Field(max_length=2)] | None = None
    detector_region: Annotated[tuple[float, ...], AfterValidator(_shape)] | None = None
    gti: Path | None = None
    gas_only: bool = False

    level2: tuple[Path, ...] = ()
    barycentred: tuple[Path, ...] = ()
    source_region: Path | None = None
    background_region: Path | None = None
    rotation: tuple[float, ...] = Field(default=(), description="Degrees added to the angles of each file.")

    energy_bins: EnergyEdges | None = None
    time_bins: Count | Edges | None = None
    phase_bins: Count | Annotated[Edges, AfterValidator(_phases)] | None = None
    ephemeris: Path | None = None
    true_energy_bins: EnergyEdges | None = None
    smooth: bool = False
    smooth_width: float | None = Field(default=None, ge=0.05, le=15)

    model: Path | None = None
    polarized: tuple[PolarizedFile, ...] = ()
    counts_per_kev: float | None = Field(default=None, gt=0)
    unpolarized: tuple[Path, ...] = ()
    spurious_bound: float = Field(default=0.02, ge=0, le=1)
    modulation: tuple[Path, ...] = ()
    acceptance: tuple[Path, ...] = ()
    weight_column: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(bins is not None for bins in (self.energy_bins, self.time_bins, self.phase_bins)) > 1:
            raise ValueError("bin in one of energy, time and phase at a time")
        if (self.phase_bins is None) != (self.ephemeris is None):
            raise ValueError("phase bins and an ephemeris go together; give both or neither")
        if self.background_region and not self.source_region:
            raise ValueError("a background region is scaled to a source region; give that too")
        if self.barycentred and not self.level2:
            raise ValueError("a barycentred file lends its times through the Level-2 file; give that too")
        if self.energy and self.energy_bins:
            (low, high), edges = self.energy, self.energy_bins
            if edges[0] < low or edges[-1] > high:
                raise ValueError(
                    "the energy bins reach outside the energy cut; widen the cut or leave it out"
                )
        if self.polarized and self.true_energy_bins:
            raise ValueError("true energy is known only from the simulation, not from polarized files")
        if self.counts_per_kev and not self.polarized:
            raise ValueError("counts per keV set the energy scale for polarized files; give those too")
        return self

    def files(self) -> list[Path]:
        """Every file that these settings name."""
        single = (self.gti, self.source_region, self.background_region, self.ephemeris)
        several = (*self.level2, *self.barycentred, *self.unpolarized, *self.modulation, *self.acceptance)
        return [*filter(None, single), *several, *(beam.path for beam in self.polarized)]
