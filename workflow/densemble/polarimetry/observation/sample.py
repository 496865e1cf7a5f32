"""All the selected events of an observation, ready to be measured whole or in parts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from densemble.polarimetry.calibration.curves import Modulation
from densemble.polarimetry.calibration.spurious import SpuriousMap, spurious_bound
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.exposure import within
from densemble.polarimetry.observation.list_modulation import ListModulation
from densemble.polarimetry.observation.stokes import (
    CalibrationErrors,
    Estimate,
    Terms,
    estimate_polarization,
    sums_of,
)
from densemble.storage.columns import join, take
from densemble.storage.parquet import Columns

_TERMS = ("stokes", "weight", "sensitivity", "factor")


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
    little more memory than the events do.
    """

    parts: Sequence[Part]
    calibrators: Sequence[Calibrator]
    maps: dict[tuple[int, ...], SpuriousMap]
    modulations: Sequence[Modulation]
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of(
        cls,
        parts: Sequence[Part],
        calibrators: Sequence[Calibrator],
        maps: dict[tuple[int, ...], SpuriousMap],
    ) -> "Sample":
        return cls(
            parts, calibrators, maps, [modulation_of(c, [p.events for p in parts]) for c in calibrators]
        )

    def subset(self, chosen: Iterable[np.ndarray]) -> "Sample":
        """Events, by a mask for each part, that may have a spectrum of their own, as at one time or phase."""
        parts = [part.of(mask) for part, mask in zip(self.parts, chosen, strict=True)]
        filled = [c for c in self.calibrators if any(len(parts[n].events["weight"]) for n in c.exposures)]
        return replace(Sample.of(parts, filled, self.maps), limits=self.limits)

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
        """Each calibrator's place, and its parts' events in the band with the columns of `Terms`.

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
                yield index, part._replace(events=part.events | terms)

    def columns(self, *names: str) -> Columns:
        """Of the calibrated events in the band, end to end."""
        return join([{name: part.events[name] for name in names} for _, part in self.calibrated()])

    def counts(self) -> tuple[int, int]:
        """Of the band's events in the source's region and in the background's."""
        factors = (part.events["factor"][within(part.events["energy"], *self.limits)] for part in self.parts)
        source, background = np.sum([((f > 0).sum(), (f < 0).sum()) for f in factors], axis=0)
        return int(source), int(background)

    def estimate(self) -> Estimate | None:
        sums, budget = sums_of(Terms(*np.zeros((4, 0)))), _Budget(self)
        for index, part in self.calibrated():
            sums += sums_of(Terms(*(part.events[name] for name in _TERMS)))
            budget.add(index, part)
        return estimate_polarization(sums, budget.total())


def modulation_of(calibrator: Calibrator, parts: Sequence[Columns]) -> Modulation:
    own = join([{name: parts[n][name] for name in ("energy", "factor")} for n in calibrator.exposures])
    return calibrator.modulation(own["energy"], own["factor"])


class _Budget:
    """Gathers what the calibration leaves open. Errors that come from one table or file add linearly."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._scale_errors: dict[str | None, float] = defaultdict(float)
        self._shifts: dict[str, float] = defaultdict(float)
        self._doubted: dict[str | None, complex] = defaultdict(complex)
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
            subtracted = complex((events["factor"] * events["weight"]) @ events["subtracted"])
            self._subtracted += subtracted
            self._doubted[part.unit] += part.doubt * subtracted
        if part.bound:
            # It varies across the chip, so the background region's share need not cancel the source's.
            self._unmapped += np.abs(events["factor"]) * events["weight"] @ spurious_bound(energy, part.bound)

    def total(self) -> CalibrationErrors:
        map_errors: dict[str | None, float] = defaultdict(float)
        for places, spurious in self._sample.maps.items():
            events = join([part.events for part in self._sample.in_band(places)])
            coefficients = events["factor"] * events["weight"] * events.get("turn", 1)
            map_errors[self._sample.parts[places[0]].unit] += np.sqrt(
                spurious.variance_of_sum(events, coefficients)
            )
        return CalibrationErrors(
            sensitivity_variance=sum(error**2 for error in self._scale_errors.values()),
            sensitivity_shifts=self._shifts,
            spurious_variance=sum(error**2 for error in map_errors.values()),
            spurious_left=self._unmapped + float(np.linalg.norm(list(self._doubted.values()))),
            spurious_subtracted=self._subtracted,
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
    def of(cls, low: float, high: float, sample: Sample) -> "Bin":
        return cls(low, high, *sample.counts(), sample.estimate())

    def values(self) -> dict[str, Any]:
        values = asdict(self.estimate) if self.estimate else {field.name: None for field in fields(Estimate)}
        return {**values, "events": self.events, "background_events": self.background_events}

    def as_dict(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, **self.values()}
