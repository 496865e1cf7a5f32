"""Quantities known at a few energies and interpolated between them."""

from dataclasses import dataclass, field

import numpy as np

_LINE_WIDTH = 0.28
_GROUP_WIDTH = 0.15
# A small sample of a continuum still needs several nodes, to reach both of its ends.
_FEWEST_NODES, _EVENTS_PER_NODE = 8, (300, 4000)
_REACH = 1.35
_FINE_STEP = 0.01


@dataclass(frozen=True)
class Curve:
    """Linear between its `nodes` (keV), and level beyond them."""

    nodes: np.ndarray
    values: np.ndarray

    def __call__(self, energy: np.ndarray) -> np.ndarray:
        return np.interp(energy, self.nodes, self.values)


class PowerLaws(Curve):
    """A power law between each pair of nodes, which follows a steep curve where they are far apart."""

    def __call__(self, energy: np.ndarray) -> np.ndarray:
        inside = np.clip(energy, self.nodes[0], self.nodes[-1])
        return np.exp(np.interp(np.log(inside), np.log(self.nodes), np.log(self.values)))


@dataclass(frozen=True)
class Modulation:
    """An event of weight w is modulated by w × `scale`(energy) × the source's degree.

    `variances` are those of the independent values at the nodes. `alternatives` are the scales that would
    hold if something were otherwise; those named alike but for a final + or − have one cause.
    """

    scale: Curve
    variances: np.ndarray
    alternatives: dict[str, Curve] = field(default_factory=dict)

    def variance_of_sum(self, energy: np.ndarray, coefficients: np.ndarray) -> float:
        """The variance of Σ coefficient × scale(energy)."""
        nodes, shares = neighbours(self.scale.nodes, energy)
        slopes = np.bincount(nodes.ravel(), (shares * coefficients).ravel(), len(self.variances))
        return float(slopes**2 @ self.variances)

    def shifts_of_sum(self, energy: np.ndarray, coefficients: np.ndarray) -> dict[str, float]:
        """The most that each cause moves that sum."""
        # Narrow bins stand for the events, which spares interpolating each alternative for millions.
        totals = np.bincount((energy / _FINE_STEP).astype(np.intp), coefficients)
        centres = (np.arange(len(totals)) + 0.5) * _FINE_STEP
        shifts: dict[str, float] = {}
        for name, curve in self.alternatives.items():
            cause = name.rstrip("+-")
            shifts[cause] = max(shifts.get(cause, 0.0), abs(totals @ (curve(centres) - self.scale(centres))))
        return shifts


def neighbours(nodes: np.ndarray, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two nodes from which each energy is interpolated, and their shares; both of shape (2, events)."""
    place = np.interp(energy, nodes, np.arange(len(nodes)))
    below = place.astype(np.intp)
    above = np.minimum(below + 1, len(nodes) - 1)
    return np.stack([below, above]), np.stack([1 - (place - below), place - below])


def energy_groups(energies: list[np.ndarray], weights: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Share calibration files' events among nodes: the nodes' energies, and the node of each event.

    A file that holds one line stays whole, since what varies across a line is noise and not energy. A
    continuum is cut into bands. Neighbours are merged until each node has enough events.
    """
    nominal = []
    for energy, weight in zip(energies, weights, strict=True):
        low, middle, high = np.quantile(energy, [0.25, 0.5, 0.75], weights=weight, method="inverted_cdf")
        nominal.append(np.full(len(energy), middle) if high - low < _LINE_WIDTH * middle else energy)
    bands = np.floor(np.log(np.maximum(np.concatenate(nominal), 1e-3)) / _GROUP_WIDTH)
    _, band, counts = np.unique(bands, return_inverse=True, return_counts=True)
    smallest = np.clip(counts.sum() // _FEWEST_NODES, *_EVENTS_PER_NODE)
    node_of_band, node, filled, left = [], 0, 0, counts.sum()
    for count in counts:
        if filled >= smallest and left >= smallest:
            node, filled = node + 1, 0
        node_of_band.append(node)
        filled, left = filled + count, left - count
    group, weight = np.array(node_of_band)[band], np.concatenate(weights)
    return np.bincount(group, weight * np.concatenate(nominal)) / np.bincount(group, weight), group


def share_beyond(nodes: np.ndarray, energy: np.ndarray, weight: np.ndarray) -> float:
    """The share of the weight at energies too far outside the nodes for them to say anything."""
    beyond = (energy < nodes[0] / _REACH) | (energy > nodes[-1] * _REACH)
    return float(weight[beyond].sum() / weight.sum()) if weight.any() else 0.0
