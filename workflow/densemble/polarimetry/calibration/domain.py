"""The tracks that a calibration holds for: which single tracks are strays, and which samples are unlike it.

Shapes are compared at equal charge, so that a source's spectrum makes no difference.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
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
_MOST_OUTSIDE = 0.5
_LARGEST_SAMPLE = 200_000


@dataclass(frozen=True)
class Comparison:
    """How a sample differs. `differences` says it in words, and is empty if the sample is in the domain."""

    effects: dict[str, float]
    limits: dict[str, float]
    differences: list[str]

    @property
    def strain(self) -> float:
        """The largest effect as a share of its limit."""
        return max((abs(effect) / self.limits[name] for name, effect in self.effects.items()), default=0.0)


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
        """From the nominal detector's gas conversions, those of varied detectors, and all that can occur."""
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
        stride = len(events["pha"]) // _LARGEST_SAMPLE + 1
        events = {name: events[name][::stride] for name in SHAPE_COLUMNS}
        charge, shapes, stray = _charge(events), _shapes(events), self.strays(events)
        if not len(charge):
            return Comparison({}, {}, [])
        outside = (charge < self.charges[0]) | (charge > self.envelope_edges[-1])
        differences = []
        if outside.mean() > _MOST_OUTSIDE:
            low, high, middle = np.exp([self.charges[0], self.envelope_edges[-1], np.median(charge)])
            differences.append(f"the median charge is {middle:.0f} ADC counts, not {low:.0f} to {high:.0f}")
        if stray.mean() > _MOST_OUTSIDE:
            differences.append(f"{stray.mean():.0%} of the tracks have a shape that no photon's has")
        if not differences and (kept := ~stray & ~outside).any():
            charge, shapes = charge[kept], shapes[:, kept]

        # Bright tracks count most: they carry the polarization, and only their shapes tell a wrong gain.
        weights = np.exp(2 * charge)
        median = partial(np.quantile, q=0.5, weights=weights, method="inverted_cdf")
        noise = 4 / effective_events(weights) ** 0.5
        effects, limits = {}, {}
        for index, name in enumerate(_SHAPES):
            residual = shapes[index] - _extended(charge, self.charges, self.medians[index])
            spread = np.interp(charge, self.charges, self.spreads[index])
            effects[name] = float(median(residual / spread))
            limits[name] = self._tolerated(index, charge, spread, weights) + _SLACK + noise
            if abs(effects[name]) > limits[name]:
                differences.append(
                    f"at equal charge the {name} is {np.exp(median(residual)):.2f} times that expected "
                    f"({effects[name]:+.1f} standard deviations, where {limits[name]:.1f} would pass)"
                )
        return Comparison(effects, limits, differences)

    def _tolerated(self, index: int, charge: np.ndarray, spread: np.ndarray, weights: np.ndarray) -> float:
        """The effect, at these charges, of changing gain and pressure together."""
        worst: dict[str, float] = {}
        for name, medians in self.varied_medians.items():
            shift = np.interp(charge, self.charges, np.subtract(medians[index], self.medians[index]))
            cause = name.rstrip("+-")
            worst[cause] = max(worst.get(cause, 0.0), abs(float(np.average(shift / spread, weights=weights))))
        return sum(worst.values()) if worst else _UNKNOWN_DRIFT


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
