"""What the simulation says of each measured axis: where it lies against the true one, and how sharp it is."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from densemble.unfolding.events import Data, Simulation
from densemble.unfolding.settings import Variable

_MOST_EVENTS, _LEAST_PER_BLOCK = 40_000, 100
# A smaller offset, in resolutions or in cells, leaves the measured cells where the true ones are.
_HARMLESS_IN_RESOLUTIONS, _HARMLESS_IN_CELLS = 0.3, 0.1
_Events = TypeVar("_Events", bound=Data)


@dataclass(frozen=True)
class MeasuredAxis:
    """At rising `true` values, the typical `measured` ones and the resolution, in true units."""

    true: np.ndarray
    measured: np.ndarray
    resolutions: np.ndarray

    @classmethod
    def as_true(cls, low: float, high: float, resolution: float) -> "MeasuredAxis":
        return cls(np.array([low, high]), np.array([low, high]), np.full(2, resolution))

    @property
    def is_displaced(self) -> bool:
        return not np.array_equal(self.true, self.measured)

    def calibrated(self, measured: np.ndarray) -> np.ndarray:
        """The true values of which these measurements are typical."""
        if not self.is_displaced:
            return measured
        order = np.argsort(self.measured)
        return _interpolated(measured, self.measured[order], self.true[order])

    def typical(self, true: np.ndarray) -> np.ndarray:
        return _interpolated(true, self.true, self.measured) if self.is_displaced else true

    def resolution(self, true: np.ndarray) -> np.ndarray:
        return np.interp(true, self.true, self.resolutions)


def _interpolated(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Linear interpolation, continued beyond the knots at the mean slope."""
    slope = (values[-1] - values[0]) / (knots[-1] - knots[0])
    return np.interp(x, knots, values) + slope * (x - x.clip(knots[0], knots[-1]))


def measure_axis(variable: Variable, simulation: Simulation, axis: int) -> MeasuredAxis:
    """An axis's offset and resolution, from medians and quartiles in blocks of the true value."""
    low, high, step = variable.limits[0], variable.limits[-1], 1 + len(simulation.weights) // _MOST_EVENTS
    true, measured = (each.variables[axis][::step] for each in (simulation.generated, simulation.measured))
    used = (simulation.acceptance[::step] > 0) & (true >= low) & (true < high)
    order = np.argsort(true[used])
    true, measured = true[used][order], measured[used][order]
    ends = [0]
    for end in np.sort(np.r_[np.linspace(0, len(true), 9), np.searchsorted(true, np.linspace(low, high, 9))]):
        apart = min(end - ends[-1], len(true) - end) >= min(_LEAST_PER_BLOCK, len(true) / 3) > 1
        ends += [int(end)] if apart and true[int(end) - 1] > true[ends[-1] - 1 if ends[-1] else 0] else []

    def by_block(values: np.ndarray, shares: float | list[float] = 0.5) -> np.ndarray:
        return np.array([np.quantile(block, shares) for block in np.split(values, ends[1:])])

    if len(ends) < 2 or (np.diff(knots := by_block(true)) <= 0).any():
        return MeasuredAxis.as_true(
            low, high, 1.48 * np.median(np.abs(measured - true)) if len(true) else 0.0
        )
    slope = np.polyfit(knots, by_block(measured), 1)[0]
    typical = slope * knots + by_block(measured - slope * true)
    found = MeasuredAxis(knots, typical if (np.diff(typical) * slope > 0).all() else knots, knots)
    resolutions = np.diff(by_block(found.calibrated(measured) - true, [0.25, 0.75]))[:, 0] / 1.349
    harmless = np.maximum(
        _HARMLESS_IN_RESOLUTIONS * resolutions, _HARMLESS_IN_CELLS * (high - low) / variable.parts
    )
    displaced = np.average(np.abs(found.measured - knots) / harmless, weights=np.diff([*ends, len(true)])) > 1
    return MeasuredAxis(knots, found.measured if displaced else knots, resolutions)


def calibrated(events: _Events, axes: list[MeasuredAxis]) -> _Events:
    """The events with measured values in true units, so that a true cell's events are measured in it."""
    variables = [axis.calibrated(x) for axis, x in zip(axes, events.measured.variables, strict=True)]
    return replace(events, measured=replace(events.measured, variables=variables))


def cut_like_data(
    simulation: Simulation, data: Data, variables: tuple[Variable, ...], axes: list[MeasuredAxis]
) -> Simulation:
    """Reject simulated events beyond the ranges where the data end abruptly. Both are calibrated already.

    Such data were cut there, so their emptiness says nothing of the truth.
    """
    kept = np.ones(len(simulation.weights), bool)
    for variable, axis, seen, simulated in zip(
        variables, axes, data.measured.variables, simulation.measured.variables, strict=True
    ):
        ends = np.array([variable.limits[0], variable.limits[-1]])
        # The user may have cut the measured values at the numbers of the true range.
        as_measured = np.sort(axis.calibrated(ends))
        for sign, wall in ((1, max(ends[0], as_measured[0])), (-1, min(ends[1], as_measured[1]))):
            count = min(100, len(seen) // 3)
            outermost = np.sort(np.partition(sign * seen, count)[: count + 1])
            # The outermost tenth of them takes a tenth of their span at a cut, and about half in a tail.
            if count >= 20 and outermost[count // 10] - outermost[0] < 0.25 * np.ptp(outermost):
                kept &= ~(sign * simulated < min(outermost[0], sign * wall))
    return simulation if kept.all() else replace(simulation, acceptance=simulation.acceptance * kept)
