"""A long column of exact values, condensed to two weighted points in each of a few hundred cells."""

import numpy as np
from scipy import sparse

from densemble.likelihood.densities.density import Density
from densemble.likelihood.sample import Sample

_WORTHWHILE = 4000


class Cells:
    """The two points keep the cell's weight, mean and variance, so the error is of fourth order in its width.

    Cells widen with the distance from the centre, as a heavy-tailed density grows smoother.
    """

    def __init__(self, sample: Sample, density: Density, count: int) -> None:
        self._centre, self._spread = np.ravel(density.centre)[0], np.ravel(density.spread)[0]
        scaled = sample.values[:, 0] - self._centre
        if density.angular:
            scaled = (scaled + np.pi) % (2 * np.pi) - np.pi
        scaled /= self._spread
        stretched = np.arcsinh(scaled)
        cell = ((stretched - stretched.min()) * ((count - 1) / (np.ptp(stretched) or 1))).astype(np.int32)
        self._lowest, self._highest = scaled.min(), scaled.max()
        moments, columns = np.empty((len(cell), 3)), np.empty((len(cell), 3), np.int32)
        moments[:, 0], columns[:, 0] = sample.shares, 3 * cell
        for power in (1, 2):
            np.multiply(moments[:, power - 1], scaled, out=moments[:, power])
            np.add(columns[:, 0], power, out=columns[:, power])
        rows = np.arange(0, moments.size + 1, 3, dtype=np.int32)
        self.matrix = sparse.csr_array((moments.ravel(), columns.ravel(), rows), shape=(len(cell), 3 * count))
        self.total = np.ones(len(cell)) @ self.matrix
        self._occupied = self.total[::3] > 0

    @staticmethod
    def suit(sample: Sample) -> bool:
        return (
            len(sample) > _WORTHWHILE
            and sample.is_exact
            and sample.weights.min() >= 0
            and sample.dimensions + sample.covariates.shape[1] == 1
        )

    def points(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and their shares, from column sums of `matrix`: its `total`, or those of a resample."""
        weight, first, second = sums.reshape(-1, 3)[self._occupied].T
        divisor = np.where(weight > 0, weight, 1)
        mean = first / divisor
        deviation = np.sqrt(np.maximum(second / divisor - mean**2, 0))
        scaled = np.concatenate([mean - deviation, mean + deviation]).clip(self._lowest, self._highest)
        return self._centre + self._spread * scaled, np.tile(weight / (2 * weight.sum()), 2)
