"""All the selected events of an observation, ready to be measured whole or in parts."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from densemble.polarimetry.calibration.curves import Modulation
from densemble.polarimetry.calibration.spurious import SpuriousMap, spurious_bound
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.cells import Cells
from densemble.polarimetry.observation.exposure import within
from densemble.polarimetry.observation.list_modulation import ListModulation
from densemble.polarimetry.observation.stokes import CalibrationErrors, Estimate, constant_estimate
from densemble.storage.columns import join, take
from densemble.storage.parquet import Columns

_NO_EVENTS = dict.fromkeys(("stokes", "weight", "sensitivity", "factor"), np.zeros(0))


class Part(NamedTuple):
    """The events of one exposure, with its `unit`, `bound` and `doubt` (see `Exposure`)."""

    events: Columns
    unit: str | None = None
    bound: float = 0.0
    doubt: float = 0.0

    def of(self, rows: np.ndarray | slice) -> "Part":
        return self._replace(events=take(self.events, rows))


@dataclass(frozen=True)
class Sample:
    """Events of every energy, of which those between `limits` count, and the modulations for their spectrum.

    Calibrators and maps name their parts by place. Parts are never joined whole, so that measuring needs
    little more memory than the events do. `chance_error` is the relative error that events' chances of being
    the source's give the degree, and `patches` counts the parts of a nebula that is fitted with it.
    """

    parts: Sequence[Part]
    calibrators: Sequence[Calibrator]
    maps: dict[tuple[int, ...], SpuriousMap]
    modulations: Sequence[Modulation]
    limits: tuple[float, float] = (-np.inf, np.inf)
    chance_error: float = 0.0
    patches: int = 0

    @classmethod
    def of(
        cls,
        parts: Sequence[Part],
        calibrators: Sequence[Calibrator],
        maps: dict[tuple[int, ...], SpuriousMap],
        chance_error: float = 0.0,
    ) -> "Sample":
        modulations = [modulation_of(c, [part.events for part in parts]) for c in calibrators]
        patches = max(
            (int(p.events["patch"].max(initial=-1)) + 1 for p in parts if "patch" in p.events), default=0
        )
        return cls(parts, calibrators, maps, modulations, chance_error=chance_error, patches=patches)

    def subset(self, chosen: Iterable[np.ndarray]) -> "Sample":
        """Events, by a mask for each part, that may have a spectrum of their own, as at one time or phase."""
        parts = [part.of(mask) for part, mask in zip(self.parts, chosen, strict=True)]
        filled = [c for c in self.calibrators if any(len(parts[n].events["weight"]) for n in c.exposures)]
        return replace(Sample.of(parts, filled, self.maps, self.chance_error), limits=self.limits)

    def band(self, low: float, high: float) -> "Sample":
        """Events of the same spectrum, whose calibration allows for smearing across the band's edges."""
        return replace(self, limits=(low, high))

    def of_parts(self, places: Collection[int]) -> "Sample":
        """The others are left empty, so that each keeps its place and its calibration."""
        return replace(self, parts=[p if n in places else p.of(slice(0)) for n, p in enumerate(self.parts)])

    def in_band(self, places: Iterable[int] | None = None) -> Iterator[Part]:
        for part in self.parts if places is None else (self.parts[place] for place in places):
            yield part.of(within(part.events["energy"], *self.limits))

    def calibrated(self) -> Iterator[tuple[int, Part]]:
        """Each calibrator's place, and its parts' events in the band with the columns that `Cells` sums.

        `scaled` is what the calibration's scale multiplies to give the sensitivity.
        """
        for index, (calibrator, modulation) in enumerate(
            zip(self.calibrators, self.modulations, strict=True)
        ):
            for part in self.in_band(calibrator.exposures):
                weight, energy = part.events["weight"].astype(float), part.events["energy"]
                if isinstance(modulation, ListModulation):
                    weight = scaled = weight * modulation.emphasis(energy)
                else:
                    scaled = weight**2
                terms = {"weight": weight, "scaled": scaled, "sensitivity": scaled * modulation.scale(energy)}
                yield index, part._replace(events=_by_chance(part.events | terms))

    def columns(self, *names: str) -> Columns:
        """Of the calibrated events in the band, end to end."""
        return join([{name: part.events[name] for name in names} for _, part in self.calibrated()])

    def counts(self) -> tuple[int, int]:
        """Of the band's events in the source's region and in the background's."""
        counts = np.zeros(2)
        for events in (part.events for part in self.parts):
            factor = events["factor"] * within(events["energy"], *self.limits)
            counts += [np.sum(chosen * events.get("photons", 1)) for chosen in (factor > 0, factor < 0)]
        return round(counts[0]), round(counts[1])

    def cells(self, cell_of: Callable[[Columns], np.ndarray], count: int) -> Cells:
        """`cell_of` gives each of a part's calibrated events a cell below `count`, or −1 to leave it out."""
        sums = (Cells.of(p.events, cell_of(p.events), count, self.patches) for _, p in self.calibrated())
        return reduce(Cells.__add__, sums)

    def estimate(self, cell: Cells | None = None) -> Estimate | None:
        """The constant that fits best. `cell` holds these events' sums, if they were fitted with others."""
        own, errors = self.summed()
        return constant_estimate(own if cell is None else cell, errors)

    def summed(self) -> tuple[Cells, CalibrationErrors]:
        """As one cell, with the errors of its calibration."""
        sums, budget = [], _Budget(self)
        for index, part in self.calibrated():
            sums.append(Cells.of(part.events, patches=self.patches))
            budget.add(index, part)
        cell = reduce(Cells.__add__, sums or [Cells.of(_NO_EVENTS)])
        return cell, budget.total(float(cell.response[0])) if cell.response[0] > 0 else CalibrationErrors()


def _by_chance(events: Columns) -> Columns:
    """An event that is the source's with the chance p is modulated p times as much, and counts p times."""
    if "chance" not in events:
        return events
    chance, weight, sensitivity = events["chance"], events["weight"], events["sensitivity"]
    if (steady := events.get("steady")) is not None:
        events |= {"nebula_weight": weight * steady, "nebula_sensitivity": sensitivity * steady**2}
        events["coupling"] = sensitivity * steady * chance
    squared = {name: events[name] * chance**2 for name in ("scaled", "sensitivity")}
    return events | squared | {"weight": weight * chance}


def source_spectrum(calibrator: Calibrator, parts: Sequence[Columns]) -> tuple[np.ndarray, np.ndarray]:
    """The measured energies of a calibrator's events, and how much each counts as the source's."""
    own = [parts[place] for place in calibrator.exposures]
    shares = [
        events["factor"] * events["chance"] if "chance" in events else events["factor"] for events in own
    ]
    return np.concatenate([events["energy"] for events in own]), np.concatenate(shares)


def modulation_of(calibrator: Calibrator, parts: Sequence[Columns]) -> Modulation:
    return calibrator.modulation(*source_spectrum(calibrator, parts))


class _Budget:
    """Gathers what the calibration leaves open. Errors that come from one table or file add linearly."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._scale_errors: dict[str | None, float] = defaultdict(float)
        self._shifts: dict[str, float] = defaultdict(float)
        self._doubted: dict[tuple[str | None, str], complex] = defaultdict(complex)
        self._subtracted, self._unmapped = 0j, 0.0

    def add(self, index: int, part: Part) -> None:
        events, modulation = part.events, self._sample.modulations[index]
        energy, scaled = events["energy"], events["factor"] * events["scaled"]
        if modulation.variances.any():
            # All units share the simulation, but each has its own beams.
            source = None if self._sample.calibrators[index].response else part.unit
            self._scale_errors[source] += np.sqrt(modulation.variance_of_sum(energy, scaled))
        for cause, shift in modulation.shifts_of_sum(energy, scaled).items():
            self._shifts[cause] += shift
        if "subtracted" in events:
            weight = events["factor"] * events["weight"]
            subtracted = complex(weight @ events["subtracted"])
            by_halos = complex(weight @ events["false_halo"]) if "false_halo" in events else 0j
            self._subtracted += subtracted
            self._doubted[part.unit, "maps"] += part.doubt * (subtracted - by_halos)
            self._doubted[part.unit, "halos"] += part.doubt * by_halos
        if part.bound:
            # It varies across the chip, so the background region's share need not cancel the source's.
            self._unmapped += np.abs(events["factor"]) * events["weight"] @ spurious_bound(energy, part.bound)

    def total(self, response: float) -> CalibrationErrors:
        map_errors: dict[str | None, float] = defaultdict(float)
        for places, spurious in self._sample.maps.items():
            events = join([part.events for part in self._sample.in_band(places)])
            coefficients = events["factor"] * events["weight"] * events.get("turn", 1)
            map_errors[self._sample.parts[places[0]].unit] += np.sqrt(
                spurious.variance_of_sum(events, coefficients)
            )
        scale_error = math.hypot(*self._scale_errors.values()) / response
        return CalibrationErrors(
            scale_error=math.hypot(scale_error, self._sample.chance_error),
            scale_shifts={cause: float(shift / response) for cause, shift in self._shifts.items()},
            spurious_error=math.hypot(*map_errors.values()) / response,
            spurious_floor=float(self._unmapped + math.hypot(*map(abs, self._doubted.values()))) / response,
            spurious_correction=self._subtracted / response,
        )


@dataclass(frozen=True)
class Bin:
    """`estimate` is None where there is too little to measure."""

    low: float
    high: float
    events: int
    background_events: int
    estimate: Estimate | None

    @classmethod
    def of(cls, low: float, high: float, sample: Sample, cell: Cells | None = None) -> "Bin":
        return cls(low, high, *sample.counts(), sample.estimate(cell))

    def values(self) -> dict[str, Any]:
        values = asdict(self.estimate) if self.estimate else {field.name: None for field in fields(Estimate)}
        return {**values, "events": self.events, "background_events": self.background_events}

    def as_dict(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, **self.values()}
