"""Leave out the measured values that events from beyond the simulation's reach could have.

A generator that stops at the range's edge says nothing of what migrates in from beyond it, and the edge cells
would be credited with those events. Unless the data show that nature stops there too, data and simulation are
both cut short of that end. The edge cells are then found from the rest, with the larger errors that follow.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.statistics.cells import Cells
from densemble.unfolding.events import Data, Simulation
from densemble.unfolding.settings import Variable

_MOST_EVENTS = 500_000
_FEWEST_CROSSING = 10  # events, simulated or real, that are worth a cut
_TOLERATED = 0.2  # of the statistical error of the count near the end
_EXCESS = 1.5  # a truth that is steeper than the simulation can raise the tail beyond the end by this factor
_TAIL = 0.2  # of the events that are smeared beyond the end: for Gaussian errors, those past one σ
_LEAST_KEPT = 1 / 3  # of a range


class OpenEnd(NamedTuple):
    """The simulation's true values stop at `end`. Measured values beyond `cut` are not used."""

    axis: int
    inward: int  # +1 at the lower end, −1 at the upper
    end: float
    cut: float
    is_seen: bool  # whether the data show events from beyond the end, or only cannot exclude them

    def keeps(self, events: Data) -> np.ndarray:
        return self.inward * (events.measured.variables[self.axis] - self.cut) >= 0

    def reaches_into(self, cells: Cells) -> bool:
        wall = (cells.low if self.inward > 0 else cells.high)[self.axis]
        return self.inward * (self.cut - wall) > 0

    def describe(self, variable: Variable) -> str:
        side, beyond = ("lower", "below") if self.inward > 0 else ("upper", "above")
        finding = "the data have events from" if self.is_seen else "the data cannot exclude events from"
        return (
            f"the simulation has no {variable.generated} {beyond} {self.end:.4g}, and {finding} there, so "
            f"events measured {beyond} {self.cut:.4g} are left out and the cells there are extrapolated. "
            f"Simulate a wider range; or, if no true value can be {beyond} that end, give this variable "
            f"'bounded: {side}' (or both)"
        )


def without_open_ends(
    data: Data, simulation: Simulation, variables: Sequence[Variable], cells: Cells
) -> tuple[Data, Simulation, list[str]]:
    """The calibrated events after the cuts, and a warning for each cut that lies within the `cells`."""
    ends = list(_open_ends(data, simulation, variables, cells))
    if not ends:
        return data, simulation, []
    inside = [end for end in ends if end.reaches_into(cells)]
    low, high = cells.low.copy(), cells.high.copy()
    for end in inside:
        (low if end.inward > 0 else high)[end.axis] = end.cut
        if (high - low)[end.axis] < _LEAST_KEPT * (cells.high - cells.low)[end.axis]:
            raise InputError(f"too little of the range is left: {end.describe(variables[end.axis])}")
    seen, simulated = (np.all([end.keeps(events) for end in ends], axis=0) for events in (data, simulation))
    return (
        data.take(seen),
        replace(simulation, acceptance=simulation.acceptance * simulated),
        [end.describe(variables[end.axis]) for end in inside],
    )


def _open_ends(
    data: Data, simulation: Simulation, variables: Sequence[Variable], cells: Cells
) -> Iterator[OpenEnd]:
    step = 1 + len(simulation.weights) // _MOST_EVENTS
    accepted = step * np.flatnonzero(simulation.acceptance[::step])
    weights = simulation.weights[accepted] * simulation.acceptance[accepted]
    for axis, variable in enumerate(variables):
        generated = simulation.generated.variables[axis]
        true, measured = generated[accepted], simulation.measured.variables[axis][accepted]
        for side, inward, end, inner_edge in (
            ("lower", 1, generated.min(), cells.boxes[1][0, axis]),
            ("upper", -1, generated.max(), cells.boxes[0][-1, axis]),
        ):
            if variable.bounded in (side, "both"):
                continue
            found = _contaminated_depth(
                inward * (true - end),
                _Depths(inward * (measured - end), weights),
                _Depths(inward * (data.measured.variables[axis] - end), data.weights),
                inward * (inner_edge - end),
            )
            if found:
                yield OpenEnd(axis, inward, float(end), float(end + inward * found[0]), found[1])


class _Depths(NamedTuple):
    """How far inside the end each event is measured; negative beyond it."""

    depths: np.ndarray
    weights: np.ndarray

    def between(self, low: float, high: float) -> tuple[float, float]:
        """The sum of the weights, and its variance."""
        weights = self.weights[(self.depths >= low) & (self.depths < high)]
        return float(weights.sum()), float(weights @ weights)


def _contaminated_depth(
    true: np.ndarray, simulated: _Depths, data: _Depths, edge_cell: float
) -> tuple[float, bool] | None:
    """How far events from beyond the end would reach, and whether any are seen. None if they do not matter.

    Simulated events stand in for them, each mirrored to as far beyond the end with its own measuring error.
    """
    mirrored = simulated.depths - 2 * true
    crossing = np.flatnonzero(mirrored > 0)
    if len(crossing) < _FEWEST_CROSSING:
        return None
    crossing = crossing[np.argsort(-mirrored[crossing])]
    blur = 2 * float(np.median(mirrored[crossing]))  # about σ, for Gaussian errors
    if true[true > 0].min(initial=np.inf) >= blur / 2:
        return None  # the variable is discrete, like a multiplicity
    (near, _), (near_simulated, _) = (events.between(0, 3 * blur) for events in (data, simulated))
    if min(near, near_simulated) <= 0:
        return None
    migrating = np.cumsum(simulated.weights[crossing]) * near / near_simulated
    count, variance = data.between(0, max(3 * blur, edge_cell))
    tolerated = _TOLERATED * np.sqrt(variance)
    if migrating[-1] < max(tolerated, _FEWEST_CROSSING * variance / max(count, near)):
        return None
    continues = _continues(data, simulated)
    if continues is False:
        return None
    return float(mirrored[crossing[np.argmax(migrating >= tolerated)]]), bool(continues)


def _continues(data: _Depths, simulated: _Depths) -> bool | None:
    """Whether more data lie well beyond the end than smearing explains. None if a cut hides that region."""
    smeared_out = simulated.depths[simulated.depths < 0]
    if not len(smeared_out):
        return None
    tail = float(np.quantile(smeared_out, _TAIL))
    (near, _), (near_simulated, _) = (events.between(tail, -tail) for events in (data, simulated))
    (far, variance), (far_simulated, simulated_variance) = (
        events.between(data.depths.min(), tail) for events in (data, simulated)
    )
    if min(far, near_simulated) <= 0:
        return None
    scale = _EXCESS * near / near_simulated
    return bool(far - scale * far_simulated > 3 * np.sqrt(variance + scale**2 * simulated_variance))
