"""The likelihood of a polarization, as sums over the events in each cell of a selection.

An event with the weight w and z = 2 exp(2iφ) has E[wz] = sP, where s is its sensitivity and P = q + iu. To
second order in the modulation, the weighted likelihood then depends on a cell's events only through

    deviance = response |P|² − 2 Re(signal* P),    signal = Σ f w z,    response = Σ f s

where f is 1, or minus the ratio of areas in a background region. That form is unbiased at any degree. A
constant, bins, a map and a model (see `fitting`) differ only in their cells and in how P varies among them.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from densemble.storage.parquet import Columns

# With less response than this many standard deviations, a ratio to it has no Gaussian error.
_LEAST_RESPONSE = 3


class Constants(NamedTuple):
    """Each cell's own q + iu, NaN where it has too little. `null_error` is q's for an unpolarized source."""

    stokes: np.ndarray
    covariance: np.ndarray
    null_error: np.ndarray


@dataclass(frozen=True)
class Cells:
    """Sums that add across parts of a sample. Each array's first axis runs over the cells.

    `scatter` is the covariance of (Re signal, Im signal, response). A nebula has a polarization of its own in
    each patch of the sky: `coupling` is the deviance's cross term between each cell and each patch.
    """

    signal: np.ndarray
    response: np.ndarray
    scatter: np.ndarray
    weight: np.ndarray
    weight_squared: np.ndarray
    coupling: np.ndarray
    patch_signal: np.ndarray
    patch_response: np.ndarray

    @classmethod
    def of(cls, events: Columns, cell: np.ndarray | None = None, count: int = 1, patches: int = 0) -> "Cells":
        """From the columns that `Sample.calibrated` gives. Events whose `cell` is −1 are left out."""
        place = None if cell is None else cell.astype(np.intp) + 1

        def summed(values: np.ndarray) -> np.ndarray:
            return values.sum(keepdims=True) if place is None else np.bincount(place, values, count + 1)[1:]

        weight = events["factor"] * events["weight"]
        signal = weight * events["stokes"]
        terms = signal.real, signal.imag, events["factor"] * events["sensitivity"]
        scatter = np.zeros((count, 3, 3))
        # A spectrum's channel stands for many events, and states its own variances.
        relative = events.get("weight_variance", 1)
        for row, column in combinations_with_replacement(range(3), 2):
            scatter[:, row, column] = scatter[:, column, row] = summed(terms[row] * terms[column] * relative)
        if "variance" in events:
            scatter[:, :2, :2] = summed(weight**2 * events["variance"])[:, None, None] * np.eye(2)
        return cls(
            summed(terms[0]) + 1j * summed(terms[1]),
            summed(terms[2]),
            scatter,
            summed(weight * events.get("chance", 1)),
            summed(weight**2 * relative),
            *_nebula_sums(events, place, count, patches),
        )

    def __add__(self, other: "Cells") -> "Cells":
        return Cells(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def less(self, background: "Cells", shares: np.ndarray) -> "Cells":
        """With each cell's share of one cell of background subtracted."""
        return replace(
            self,
            signal=self.signal - shares * background.signal,
            response=self.response - shares * background.response,
            scatter=self.scatter + shares[:, None, None] ** 2 * background.scatter,
            weight=self.weight - shares * background.weight,
            weight_squared=self.weight_squared + shares**2 * background.weight_squared,
        )

    def __getitem__(self, cell: int) -> "Cells":
        """One cell, with the nebula fitted to all."""
        whole = self.separated()
        own = ("signal", "response", "scatter", "weight", "weight_squared", "coupling")
        return replace(whole, **{name: getattr(whole, name)[cell : cell + 1] for name in own})

    @property
    def has_nebula(self) -> bool:
        return bool(self.patch_response.any())

    @property
    def noise_ratio(self) -> float:
        """The variance of Re signal over the response. It turns a difference of deviances into a χ²."""
        return float(np.trace(self.scatter.sum(axis=0)[:2, :2]) / 2 / self.response.sum())

    def without_nebula(self) -> tuple[np.ndarray, np.ndarray]:
        """The signal, and the response as a matrix over the cells, with every patch at its best fit."""
        seen = self.patch_response > 0
        shares = self.coupling[:, seen] / self.patch_response[seen]
        return (
            self.signal - shares @ self.patch_signal[seen],
            np.diag(self.response) - shares @ self.coupling[:, seen].T,
        )

    def separated(self) -> "Cells":
        """Cells with no nebula that give the same values and errors, though not their correlations."""
        if not self.has_nebula:
            return self
        signal, matrix = self.without_nebula()
        # The ridge gives a huge error, and no failure, to what cannot be told from the nebula.
        inverse = np.linalg.inv(matrix + 1e-10 * self.response.sum() * np.eye(len(matrix)))
        response = np.where(self.response > 0, 1 / np.diag(inverse), 0)
        kept = response / np.where(self.response > 0, self.response, 1)
        scatter = np.zeros_like(self.scatter)
        scatter[:, 0, 0] = scatter[:, 1, 1] = self.noise_ratio * response
        scatter[:, 2, 2] = kept * self.scatter[:, 2, 2]
        sums = inverse @ signal * response, response, scatter, kept * self.weight, kept * self.weight_squared
        return Cells(*sums, np.zeros((len(kept), 0)), np.zeros(0), np.zeros(0))

    def noise(self, stokes: np.ndarray) -> np.ndarray:
        """For each cell, the covariance of the real and imaginary parts of signal − response × `stokes`."""
        parts, scatter = np.stack([stokes.real, stokes.imag], axis=1), self.scatter
        cross = parts[:, :, None] * (scatter[:, None, 2, :2] - parts[:, None] * scatter[:, 2:, 2:] / 2)
        return scatter[:, :2, :2] - cross - cross.transpose(0, 2, 1)

    def constants(self) -> Constants:
        """The likelihood's optimum where each cell has a polarization of its own."""
        cells = self.separated()
        scatter = cells.scatter
        enough = cells.response > _LEAST_RESPONSE * np.sqrt(scatter[:, 2, 2])
        response = np.where(enough, cells.response, np.nan)
        stokes, unpolarized = cells.signal * (1 / response), (scatter[:, 0, 0] + scatter[:, 1, 1]) / 2
        noise = cells.noise(np.nan_to_num(stokes))
        # A few events may line up by chance, but no source scatters less than a fully polarized one.
        shortfall = np.maximum(unpolarized - scatter[:, 2, 2] - np.linalg.eigvalsh(noise)[:, 0], 0)
        noise += shortfall[:, None, None] * np.eye(2)
        return Constants(stokes, noise / response[:, None, None] ** 2, np.sqrt(unpolarized) / response)


def _nebula_sums(
    events: Columns, place: np.ndarray | None, count: int, patches: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if not patches:
        return np.zeros((count, 0)), np.zeros(0, complex), np.zeros(0)
    patch = events["patch"].astype(np.intp)
    place = np.ones(len(patch), np.intp) if place is None else place
    factor = events["factor"] * (place > 0)
    coupling = np.bincount(place * patches + patch, factor * events["coupling"], (count + 1) * patches)
    signal = factor * events["nebula_weight"] * events["stokes"]
    return (
        coupling.reshape(-1, patches)[1:],
        np.bincount(patch, signal.real, patches) + 1j * np.bincount(patch, signal.imag, patches),
        np.bincount(patch, factor * events["nebula_sensitivity"], patches),
    )
