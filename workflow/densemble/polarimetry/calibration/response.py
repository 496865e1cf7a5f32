"""A model's response: sums over simulated unpolarized tracks, by true and by measured energy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from densemble.statistics.spectra import richardson_lucy

# The network's own estimate of energy, or one proportional to charge, as the mission's PI is.
EnergyScale = Literal["network", "charge"]
HIGHEST_MEASURED = 15.0
SUMS = ("count", "weight", "weight_squared", "modulation", "modulation_squared", "scatter", "outside_gas")


def seems_outside_gas(events: Mapping[str, np.ndarray]) -> np.ndarray:
    """The tracks that the network takes, with some confidence, for conversions in the window or the GEM."""
    return events["p_gas"] < 0.3


@dataclass(frozen=True)
class Response:
    """Cells of `step` keV a side, from 0; true energy runs down the rows and measured energy along them.

    With w an event's weight and c = cos 2(φ − true φ), the sums are those of 1, w, w², wc, (wc)², (wc − w²)²
    and `seems_outside_gas` over the usable events. `generated` counts the others too.
    """

    step: float
    generated: np.ndarray
    count: np.ndarray
    weight: np.ndarray
    weight_squared: np.ndarray
    modulation: np.ndarray
    modulation_squared: np.ndarray
    scatter: np.ndarray
    outside_gas: np.ndarray

    @classmethod
    def tabulate(
        cls, events: Mapping[str, np.ndarray], energy: np.ndarray, usable: np.ndarray, step: float
    ) -> "Response":
        """Sum reconstructed events that carry their truth; `energy` is the measured one."""
        size = round(HIGHEST_MEASURED / step)
        row = np.minimum(events["true_energy"] / step, size - 1).astype(np.intp)
        usable = usable & (energy >= 0) & (energy < HIGHEST_MEASURED)
        cell = (row * size + np.minimum(energy / step, size - 1).astype(np.intp))[usable]
        w = events["weight"][usable].astype(float)
        wc = w * np.cos(2 * (events["phi"] - events["true_phi"])[usable])
        terms = (np.ones(len(w)), w, w**2, wc, wc**2, (wc - w**2) ** 2, seems_outside_gas(events)[usable])
        sums = (np.bincount(cell, term, size**2).reshape(size, size) for term in terms)
        return cls(step, np.bincount(row, minlength=size).astype(float), *sums)

    def __add__(self, other: "Response") -> "Response":
        names = ("generated", *SUMS)
        return Response(self.step, *(getattr(self, name) + getattr(other, name) for name in names))

    @property
    def edges(self) -> np.ndarray:
        """Of the cells, in keV, on both axes."""
        return self.step * np.arange(len(self.generated) + 1)

    @property
    def centres(self) -> np.ndarray:
        return self.edges[:-1] + self.step / 2

    def histogram(self, energy: np.ndarray, weights: np.ndarray) -> np.ndarray:
        size = len(self.generated)
        return np.bincount(np.clip(energy / self.step, 0, size - 1).astype(np.intp), weights, size)

    def reweight(self, energy: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """A weight for each row that makes the simulation reproduce these measured energies.

        An event counts `factor` times, which is negative for background. Give the events before any cut on
        energy.
        """
        return richardson_lucy(self.count, np.maximum(self.histogram(energy, factor), 0))
