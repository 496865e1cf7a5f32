"""What to select from an observation, how to calibrate it and how to bin it."""

import math
import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from densemble.likelihood.model import Parameter
from densemble.plugins import source_file
from densemble.settings import Settings

MOST_BINS = 500
USUAL_BOUND = 0.02
# The settings whose option is a list with commas.
LISTED = ("detector_region", "energy_bins", "time_bins", "phase_bins", "true_energy_bins")
MODELS = ("constant", "linear", "power", "rotating", "rotating-vector")
FOR_LISTS = ("modulation", "rmf", "acceptance", "weight_column", "estimator", "background")
_NEEDS = {
    "fit": ("parameters",),
    "maps": ("map_pixel",),
    "point_source": ("position", "psf", "nebula"),
    "nebula": ("off_pulse",),
}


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
        raise ValueError("phases are in turns, and may span at most one")
    return edges


def _model(fit: Any) -> Any:
    if isinstance(fit, str) and ":" not in fit and (fit := fit.lower().replace("_", "-")) not in MODELS:
        raise ValueError(f"choose from {', '.join(MODELS)}, or give FILE.py:FUNCTION")
    return fit


def _in_degrees(position: Any) -> Any:
    """RA and Dec may be sexagesimal, as catalogues print them; RA is then in hours."""
    if not isinstance(position, list | tuple) or len(position) != 2:
        return position
    return tuple(map(_degrees, position, ("hourangle", "deg")))


def _degrees(angle: Any, unit: str) -> Any:
    if not (isinstance(angle, str) and re.search(r"\d[: hd]+\d", angle)):
        return angle
    from astropy.coordinates import Angle

    return float(Angle(angle.replace("−", "-"), unit).degree)


def _shape(numbers: tuple[float, ...]) -> tuple[float, ...]:
    box = len(numbers) == 4 and numbers[0] < numbers[1] and numbers[2] < numbers[3]
    if not box and not (len(numbers) == 3 and numbers[2] > 0):
        raise ValueError("give a box as XMIN,XMAX,YMIN,YMAX or a circle as X,Y,RADIUS, in mm")
    return numbers


Edges = Annotated[tuple[float, ...], Field(min_length=2, max_length=MOST_BINS + 1), AfterValidator(_rising)]
EnergyEdges = Annotated[Edges, AfterValidator(_energies)]
Count = Annotated[int, Field(ge=1, le=MOST_BINS)]
Position = tuple[Annotated[float, Field(ge=0, le=360)], Annotated[float, Field(ge=-90, le=90)]]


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
    particle_cuts: bool = True

    tracks: bool = Field(default=True, description="Whether to use the tracks, where there is a choice.")
    level2: tuple[Path, ...] = ()
    barycentred: tuple[Path, ...] = ()
    source_region: Path | None = None
    background_region: Path | None = None
    background: tuple[Path, ...] = ()
    rotation: tuple[float, ...] = Field(default=(), description="Degrees added to the angles of each file.")

    energy_bins: EnergyEdges | None = None
    time_bins: Count | Edges | None = None
    phase_bins: Count | Annotated[Edges, AfterValidator(_phases)] | None = None
    ephemeris: Path | None = None
    true_energy_bins: EnergyEdges | None = None
    smooth: bool = False
    smooth_width: float | None = Field(default=None, ge=0.05, le=15)
    maps: bool = False
    map_pixel: float | None = Field(default=None, ge=2.6, le=600, description="In arcseconds.")

    fit: Annotated[str | Callable[..., Any], AfterValidator(_model)] | None = None
    parameters: dict[str, Parameter] = Field(default_factory=dict, description="The fit's starts and bounds.")
    point_source: bool = False
    position: Annotated[Position, BeforeValidator(_in_degrees)] | None = None
    psf: tuple[Path, ...] = ()
    nebula: bool = False
    off_pulse: Annotated[Edges, Field(max_length=2), AfterValidator(_phases)] | None = None

    model: Path | None = None
    line: float | None = Field(default=None, gt=0, le=15, description="The source is this one line, in keV.")
    polarized: tuple[PolarizedFile, ...] = ()
    counts_per_kev: float | None = Field(default=None, gt=0)
    unpolarized: tuple[Path, ...] = ()
    spurious_bound: float = Field(default=USUAL_BOUND, ge=0, le=1)

    caldb: Path | None = None
    filter: Literal["open", "gray"] | None = None
    modulation: tuple[Path, ...] = ()
    rmf: tuple[Path, ...] = ()
    acceptance: tuple[Path, ...] = ()
    weight_column: str | None = None
    estimator: Literal["weighted", "xpbin"] = "weighted"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        axes = [bins for bins in (self.energy_bins, self.time_bins, self.phase_bins) if bins]
        if len(axes) > 2:
            raise ValueError("bin in at most two of energy, time and phase")
        if (
            count := math.prod(bins if isinstance(bins, int) else len(bins) - 1 for bins in axes)
        ) > MOST_BINS:
            raise ValueError(f"there are {count:,} bins in all; give at most {MOST_BINS}")
        if self.ephemeris and not (self.phase_bins or self.fit or self.point_source):
            raise ValueError("an ephemeris is for phase bins, a fit or a point source; give one of those too")
        for needed, names in _NEEDS.items():
            if not getattr(self, needed) and (given := self.changed(names)):
                raise ValueError(f"{given[0]} is a setting of {needed}; give that too")
        if self.point_source and (given := self.changed(("true_energy_bins", "maps"))):
            raise ValueError(
                f"{given[0]} needs events that are not weighted as a point source's; run it apart"
            )
        if self.maps and self.background:
            raise ValueError("a map needs the whole list; give it with a source and a background region")
        if self.background and self.background_region:
            raise ValueError("give the background as files or as a region, not both")
        if self.background_region and not self.source_region:
            raise ValueError("a background region is scaled to a source region; give that too")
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

    @property
    def uses_tracks(self) -> bool:
        """Settings that only a list can use choose Level 2 where there are tracks too."""
        return self.tracks and not self.changed(FOR_LISTS)

    @property
    def uses_phase(self) -> bool:
        """Whether the events must have phases. A user's model and a point source use any that there are."""
        return bool(self.phase_bins or self.ephemeris or self.nebula or self.fit == "rotating-vector")

    @property
    def uses_time(self) -> bool:
        return bool(self.time_bins or self.fit == "rotating")

    def changed(self, names: Iterable[str]) -> list[str]:
        """Those of these settings that are not at their defaults."""
        fields = type(self).model_fields
        return [n for n in names if getattr(self, n) != fields[n].get_default(call_default_factory=True)]

    def options(self) -> list[str]:
        """These settings as the words of `densemble polarization`."""
        words: list[object] = []
        for name in self.changed(type(self).model_fields):
            value, option = getattr(self, name), name.replace("_", "-")
            if name == "maps":
                words += ["--map", "map.fits"]
            elif name == "parameters":
                words += [word for item in value.items() for word in _parameter_options(*item)]
            elif callable(value):
                words += ["--fit", f"FILE.py:{getattr(value, '__name__', 'FUNCTION')}"]
            elif isinstance(value, bool):
                words.append(f"--{option}" if value else f"--no-{option}")
            elif name == "polarized":
                words += [
                    w for beam in value for w in ("--polarized", beam.path, beam.degree, beam.angle_deg)
                ]
            elif name in ("energy", "position", "off_pulse"):
                words += [f"--{option}", *value]
            elif isinstance(value, tuple) and name in LISTED:
                words.append(f"--{option}={','.join(map(str, value))}")
            else:
                words += [
                    w
                    for one in (value if isinstance(value, tuple) else [value])
                    for w in (f"--{option}", one)
                ]
        return [str(word) for word in words]

    def files(self) -> list[Path]:
        """Every file that these settings name."""
        single = (self.gti, self.source_region, self.background_region, self.ephemeris)
        events = (*self.level2, *self.barycentred, *self.background, *self.unpolarized)
        responses = (*self.modulation, *self.rmf, *self.acceptance, *self.psf)
        beams = (beam.path for beam in self.polarized)
        return [*filter(None, single), *events, *responses, *beams, *self.fit_files()]

    def fit_files(self) -> tuple[Path, ...]:
        """The source of the user's function, if `fit` names one."""
        return (source_file(self.fit),) if isinstance(self.fit, str) and self.fit not in MODELS else ()


def _parameter_options(name: str, given: Parameter) -> list[str]:
    if given.is_fixed:
        return ["--fix", f"{name}={given.lower}"]
    ends = ":".join("" if end is None else str(end) for end in (given.lower, given.upper))
    return ["--bounds", f"{name}={ends}"] * (ends != ":") + ["--start", f"{name}={given.start}"] * (
        given.start is not None
    )
