"""The false modulation that a real detector shows for unpolarized light, by energy and position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from densemble.polarimetry.calibration.curves import energy_groups, neighbours

Events = Mapping[str, np.ndarray]
_CHIP_SIDE = 15.0
_CELLS_A_SIDE = (30, 15, 10, 5, 3, 1)
_EVENTS_PER_CELL = 30
_SHARE_IN_FULL_CELLS = 0.99
# Spurious modulation falls about as 1/E², which matters between lines as far apart as those on board.
_FALL = 2.0
_BOUND_ENERGY, _BOUND_RANGE = 2.7, (0.15, 2.0)


@dataclass(frozen=True)
class SpuriousMap:
    """The mean Q + iU of unpolarized events in each cell at each node, flattened, with each part's variance.

    Events are mappings of `stokes`, `weight`, `energy`, and `x` and `y` on the chip.
    """

    nodes: np.ndarray
    cells_a_side: int
    values: np.ndarray
    variances: np.ndarray
    measured: np.ndarray

    @classmethod
    def measure(cls, files: Sequence[Events]) -> "SpuriousMap":
        """Use the finest cells that the events fill."""
        nodes, node = energy_groups(
            [events["energy"] for events in files], [events["weight"] for events in files]
        )
        x, y, weight, stokes = (np.concatenate([f[n] for f in files]) for n in ("x", "y", "weight", "stokes"))
        for side in _CELLS_A_SIDE:
            cell, size = node * side**2 + _cell(x, y, side), len(nodes) * side**2
            measured = np.bincount(cell, weight > 0, size) >= _EVENTS_PER_CELL
            if measured[cell].mean() >= _SHARE_IN_FULL_CELLS:
                break
        totals = np.where(measured, np.bincount(cell, weight, size), np.inf)
        variances = np.bincount(cell, np.abs(weight * stokes) ** 2 / 2, size) / totals**2
        return cls(nodes, side, complex_sums(cell, weight * stokes, size) / totals, variances, measured)

    def covers(self, events: Events) -> np.ndarray:
        return self._shares(events)[1].sum(axis=0) > 0

    def __call__(self, events: Events, fall: float = _FALL) -> np.ndarray:
        """Between two nodes the map is linear in energy to the power −`fall`."""
        cells, shares = self._shares(events, fall)
        return (self.values[cells] * shares).sum(axis=0)

    def variance_of_sum(self, events: Events, coefficients: np.ndarray) -> float:
        """The variance of each part of Σ coefficient × map(event). A rotation is a complex coefficient."""
        cells, shares = self._shares(events)
        slopes = complex_sums(cells.ravel(), (shares * coefficients).ravel(), len(self.values))
        return float(np.abs(slopes) ** 2 @ self.variances)

    def _shares(self, events: Events, fall: float = _FALL) -> tuple[np.ndarray, np.ndarray]:
        """Where only one of the two neighbouring energies was measured, it stands for both."""
        nodes, shares = neighbours(-(self.nodes**-fall), -(np.maximum(events["energy"], 0.1) ** -fall))
        cells = nodes * self.cells_a_side**2 + _cell(events["x"], events["y"], self.cells_a_side)
        shares = shares * self.measured[cells]
        return cells, shares / np.maximum(shares.sum(axis=0), 1e-300)


def spurious_bound(energy: np.ndarray, amplitude: float) -> np.ndarray:
    """The modulation that an unmapped detector may fake: `amplitude` at 2.7 keV, falling as 1/E²."""
    return amplitude * np.clip((_BOUND_ENERGY / np.maximum(energy, 0.1)) ** _FALL, *_BOUND_RANGE)


def _cell(x: np.ndarray, y: np.ndarray, side: int) -> np.ndarray:
    column, row = (np.clip((v / _CHIP_SIDE + 0.5) * side, 0, side - 1).astype(np.intp) for v in (x, y))
    return row * side + column


def complex_sums(cell: np.ndarray, values: np.ndarray, size: int = 0) -> np.ndarray:
    return np.bincount(cell, values.real, size) + 1j * np.bincount(cell, values.imag, size)
