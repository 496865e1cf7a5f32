"""All the selected events of an observation, ready to be measured whole or in parts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from densemble.polarimetry.calibration.curves import Modulation
from densemble.polarimetry.calibration.spurious import SpuriousMap
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.exposure import within
from densemble.polarimetry.observation.stokes import CalibrationErrors, Estimate, Terms, estimate_polarization
from densemble.storage.columns import take
from densemble.storage.parquet import Columns


@dataclass(frozen=True)
class Sample:
    """Events, with the place of each one's `exposure`, and the modulations for the spectrum that they have.

    `bound` is the modulation that the detector may fake in an event, and `turn` what its Q + iU has been
    multiplied by since the spurious modulation was subtracted. Level 2 needs no calibrators, for it comes
    with its `sensitivity`.
    """

    events: Columns
    calibrators: Sequence[Calibrator]
    maps: dict[tuple[int, ...], SpuriousMap]
    modulations: dict[tuple[int, ...], Modulation]

    @classmethod
    def of(
        cls, events: Columns, calibrators: Sequence[Calibrator], maps: dict[tuple[int, ...], SpuriousMap]
    ) -> "Sample":
        modulations = {}
        sensitivity = events.get("sensitivity", np.zeros(len(events["weight"]))).copy()
        for calibrator in calibrators:
            own = np.isin(events["exposure"], calibrator.exposures)
            energy, factor, weight = (events[name][own] for name in ("energy", "factor", "weight"))
            modulation = modulations[calibrator.exposures] = calibrator.modulation(energy, factor)
            sensitivity[own] = weight**2 * modulation.scale(energy)
        return cls(events | {"sensitivity": sensitivity}, calibrators, maps, modulations)

    def part(self, chosen: np.ndarray) -> "Sample":
        """Events that may have a spectrum of their own, as at one time or phase."""
        return Sample.of(take(self.events, chosen), self.calibrators, self.maps)

    def band(self, low: float, high: float) -> "Sample":
        """Events of the same spectrum, whose calibration allows for smearing across the band's edges."""
        return replace(self, events=take(self.events, within(self.events["energy"], low, high)))

    def estimate(self) -> Estimate | None:
        events = self.events
        terms = Terms(*(events[name] for name in ("stokes", "weight", "sensitivity", "factor")))
        variance, spurious_variance = 0.0, 0.0
        shifts: dict[str, float] = {}
        for exposures, modulation in self.modulations.items():
            part = self._from(exposures)
            squares = part["factor"] * part["weight"] ** 2
            variance += modulation.variance_of_sum(part["energy"], squares)
            for cause, shift in modulation.shifts_of_sum(part["energy"], squares).items():
                shifts[cause] = shifts.get(cause, 0.0) + shift
        for exposures, spurious in self.maps.items():
            part = self._from(exposures)
            spurious_variance += spurious.variance_of_sum(
                part, part["factor"] * part["weight"] * part["turn"]
            )
        # The map varies across the chip, so the background region's share need not cancel the source's.
        unmapped = float(np.abs(events["factor"]) * events["weight"] @ events["bound"])
        return estimate_polarization(terms, CalibrationErrors(variance, shifts, spurious_variance, unmapped))

    def _from(self, exposures: tuple[int, ...]) -> Columns:
        return take(self.events, np.isin(self.events["exposure"], exposures))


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
        factor = sample.events["factor"]
        return cls(low, high, int(np.sum(factor > 0)), int(np.sum(factor < 0)), sample.estimate())

    def as_dict(self) -> dict[str, Any]:
        values = asdict(self.estimate) if self.estimate else {field.name: None for field in fields(Estimate)}
        counts = {"events": self.events, "background_events": self.background_events}
        return {"low": self.low, "high": self.high, **values, **counts}
