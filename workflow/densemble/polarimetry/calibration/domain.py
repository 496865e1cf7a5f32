"""The tracks that a calibration holds for: which single tracks are strays, and which samples are unlike it.

Shapes are compared at equal charge, so that a source's spectrum makes no difference.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from densemble.settings import Settings
from densemble.statistics.sums import effective_events

Events = Mapping[str, np.ndarray]
SHAPE_COLUMNS = ("pha", "pixels", "m2l", "m2t")
_SHAPES = ("pixel count", "length", "width")
_EVENTS_PER_BIN = 1500
_ENVELOPE_TAIL = 5e-4
_ENVELOPE_MARGIN = 0.15
# In standard deviations of single tracks: room for conversions outside the gas, and for other simulators.
_SLACK = 0.35
_UNKNOWN_DRIFT = 0.8
# Lines, and Geant4's tracks, are this much rounder than the simulated continuum at their charges.
_ROUNDNESS_SLACK = 0.018
_NEARLY_ROUNDEST = 0.007
_MOST_OUTSIDE = 0.5
_LARGEST_SAMPLE = 200_000


@dataclass(frozen=True)
class Comparison:
    """How a sample differs. `differences` says it in words, and is empty if the sample is in the domain."""

    effects: dict[str, float]
    limits: dict[str, float]
    differences: list[str]

    def __add__(self, other: "Comparison") -> "Comparison":
        differences = self.differences or other.differences
        return Comparison(self.effects | other.effects, self.limits | other.limits, differences)

    @property
    def strain(self) -> float:
        """The largest effect as a share of its limit."""
        return max((abs(effect) / self.limits[name] for name, effect in self.effects.items()), default=0.0)


@dataclass(frozen=True)
class _Residuals:
    """For each shape, a row: the tracks' residuals, their usual spread, and the shift from each drift."""

    charge: np.ndarray
    values: np.ndarray
    spreads: np.ndarray
    drifts: dict[str, np.ndarray]

    @cached_property
    def weights(self) -> np.ndarray:
        """Bright tracks count most: they carry the polarization, and their shapes tell the gain best."""
        return np.exp(2 * self.charge)

    def median(self, values: np.ndarray) -> float:
        return float(np.quantile(values, 0.5, weights=self.weights, method="inverted_cdf"))

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    @property
    def noise(self) -> float:
        """About three errors of a median, in standard deviations of single tracks."""
        return 4 / effective_events(self.weights) ** 0.5


class Domain(Settings):
    """Logarithms throughout: of charge in ADC counts, and of pixel count, length and width (a row each)."""

    charges: list[float]
    medians: list[list[float]]
    spreads: list[list[float]]
    varied_medians: dict[str, list[list[float]]]
    envelope_edges: list[float]
    lowest: list[list[float]]
    highest: list[list[float]]

    @classmethod
    def of(cls, typical: Events, varied: Mapping[str, Events], possible: Events) -> "Domain":
        """Build it from gas conversions in the nominal and the varied detectors, and every kind of track."""
        charges, (low, medians, high) = _profile(typical, [0.16, 0.5, 0.84])
        varied_medians = {}
        for name, events in varied.items():
            at, (values,) = _profile(events, [0.5])
            varied_medians[name] = [_extended(charges, at, row).tolist() for row in values]
        _, (lowest, highest) = _profile(possible, [_ENVELOPE_TAIL, 1 - _ENVELOPE_TAIL])
        return cls(
            charges=charges.tolist(),
            medians=medians.tolist(),
            spreads=np.maximum((high - low) / 2, 0.01).tolist(),
            varied_medians=varied_medians,
            envelope_edges=_bin_edges(_charge(possible))[1:].tolist(),
            lowest=(lowest - _ENVELOPE_MARGIN).tolist(),
            highest=(highest + _ENVELOPE_MARGIN).tolist(),
        )

    def strays(self, events: Events) -> np.ndarray:
        """True for each track that no photon makes: too bright, or of the wrong shape for its charge."""
        place = np.searchsorted(self.envelope_edges, _charge(events))
        stray = place == len(self.envelope_edges)
        for shape, lowest, highest in zip(_shapes(events), self.lowest, self.highest, strict=True):
            stray |= (shape < np.take(lowest, place, mode="clip")) | (
                shape > np.take(highest, place, mode="clip")
            )
        return stray

    def compare(self, events: Events) -> Comparison:
        """Compare by effect size, which does not grow with the number of events."""
        chosen = _thinned(events)
        if not len(chosen["pha"]):
            return Comparison({}, {}, [])
        stray = self.strays(chosen)
        differences = self._gross_differences(chosen, stray)
        sample = self._residuals(chosen, stray, known_only=not differences)
        effects, limits = {}, {}
        for index, name in enumerate(_SHAPES):
            residual, spread = sample.values[index], sample.spreads[index]
            drifts = {
                cause: abs(sample.mean(shift[index] / spread)) for cause, shift in sample.drifts.items()
            }
            effects[name] = sample.median(residual / spread)
            limits[name] = (_together(drifts) if drifts else _UNKNOWN_DRIFT) + _SLACK + sample.noise
            if abs(effects[name]) > limits[name]:
                differences.append(
                    f"at equal charge the {name} is {np.exp(sample.median(residual)):.2f} times that "
                    f"expected ({effects[name]:+.2f} standard deviations; {limits[name]:.2f} would pass)"
                )
        return Comparison(effects, limits, differences)

    def compare_roundness(self, events: Events) -> Comparison:
        """Whether a high gain makes soft photons pass for harder ones. Give the events of every energy.

        Diffusion nearly cancels in width over length, so that shows the gain where each alone cannot. Tracks
        that are too long are no fault here: a detector that stretches them has its unpolarized files.
        """
        if not (self.varied_medians and len(events["pha"])):
            return Comparison({}, {}, [])
        chosen = _thinned(events)
        sample = self._residuals(chosen, self.strays(chosen), known_only=True)
        _, length, width = map(sample.median, sample.values)
        drifts = {cause: max(sample.mean(shift[2] - shift[1]), 0) for cause, shift in sample.drifts.items()}
        noise = sample.noise * sample.mean(sample.spreads[1])
        effect, allowed = max(width - length, 0.0), _together(drifts)
        # Softer photons' tracks are no rounder still, so then nothing bounds the gain.
        elongation = np.subtract(self.medians[1], self.medians[2])
        expected = sample.mean(np.interp(sample.charge, self.charges, elongation))
        if expected - effect + noise < elongation.min() + _NEARLY_ROUNDEST:
            allowed = 0
        limit = allowed + _ROUNDNESS_SLACK + noise
        difference = (
            f"at equal charge their width over length is {np.exp(effect):.3f} times that expected "
            f"({np.exp(limit):.3f} would pass), as for softer photons at a higher gain"
        )
        return Comparison({"roundness": effect}, {"roundness": limit}, [difference] * (effect > limit))

    def _outside(self, charge: np.ndarray) -> np.ndarray:
        return (charge < self.charges[0]) | (charge > self.envelope_edges[-1])

    def _gross_differences(self, events: Events, stray: np.ndarray) -> list[str]:
        charge, differences = _charge(events), []
        if self._outside(charge).mean() > _MOST_OUTSIDE:
            low, high, middle = np.exp([self.charges[0], self.envelope_edges[-1], np.median(charge)])
            differences.append(f"the median charge is {middle:.0f} ADC counts, not {low:.0f} to {high:.0f}")
        if stray.mean() > _MOST_OUTSIDE:
            differences.append(f"{stray.mean():.0%} of the tracks have a shape that no photon's has")
        return differences

    def _residuals(self, events: Events, stray: np.ndarray, known_only: bool) -> _Residuals:
        charge, shapes = _charge(events), _shapes(events)
        if known_only and (kept := ~stray & ~self._outside(charge)).any():
            charge, shapes = charge[kept], shapes[:, kept]

        def at_charges(rows: np.ndarray | list[list[float]]) -> np.ndarray:
            return np.array([np.interp(charge, self.charges, row) for row in rows])

        return _Residuals(
            charge,
            shapes - [_extended(charge, self.charges, row) for row in self.medians],
            at_charges(self.spreads),
            {name: at_charges(np.subtract(rows, self.medians)) for name, rows in self.varied_medians.items()},
        )


def _together(drifts: Mapping[str, float]) -> float:
    """The effect of changing gain and pressure at once, each in its worse direction."""
    causes = {name.rstrip("+-") for name in drifts}
    return sum(
        max(size for name, size in drifts.items() if name.startswith(cause)) for cause in sorted(causes)
    )


def _thinned(events: Events) -> Events:
    stride = len(events["pha"]) // _LARGEST_SAMPLE + 1
    return {name: events[name][::stride] for name in SHAPE_COLUMNS}


def _charge(events: Events) -> np.ndarray:
    return np.log(np.maximum(events["pha"], 1.0))


def _shapes(events: Events) -> np.ndarray:
    sizes = [events["pixels"], np.sqrt(np.abs(events["m2l"])), np.sqrt(np.abs(events["m2t"]))]
    return np.log(np.maximum(sizes, 1e-4))


def _bin_edges(charge: np.ndarray) -> np.ndarray:
    bins = int(np.clip(len(charge) // _EVENTS_PER_BIN, 8, 48))
    return np.unique(np.quantile(charge, np.linspace(0, 1, bins + 1)))


def _profile(events: Events, shares: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The median charge of each equal-count bin, and the shapes' quantiles there: (share, shape, bin)."""
    charge, shapes = _charge(events), _shapes(events)
    edges = _bin_edges(charge)
    members = [(charge >= low) & (charge <= high) for low, high in pairwise(edges)]
    quantiles = np.stack([np.quantile(shapes[:, member], shares, axis=1) for member in members], axis=-1)
    return np.array([np.median(charge[member]) for member in members]), quantiles


def _extended(x: np.ndarray, at: np.ndarray | list[float], values: np.ndarray | list[float]) -> np.ndarray:
    """Linear interpolation that goes straight on beyond both ends."""
    first, last = np.diff(values)[[0, -1]] / np.diff(at)[[0, -1]]
    return np.interp(x, at, values) + first * np.minimum(x - at[0], 0) + last * np.maximum(x - at[-1], 0)
