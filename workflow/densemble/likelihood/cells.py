"""A long column of exact values, condensed to two weighted points in each of a few hundred cells."""

import numpy as np
from scipy import sparse

from densemble.likelihood.densities.density import Density
from densemble.likelihood.sample import FitSample
from densemble.likelihood.terms import slices

_WORTHWHILE = 4000
_MOST_LANDMARKS, _NARROWEST = 8, 1e-5  # the latter in spreads


class CondensedRows:
    """The two points keep the cell's weight, mean and variance, so the error is of fourth order in its width.

    Cells widen with the distance from the centre, as a heavy-tailed density grows smoother. They narrow
    towards any `landmarks`, where a sum or a user's density may have a peak.
    """

    def __init__(self, sample: FitSample, density: Density, landmarks: np.ndarray | None) -> None:
        self._centre, self._spread = np.ravel(density.centre)[0], np.ravel(density.spread)[0]
        scaled = sample.values[:, 0] - self._centre
        if density.angular:
            scaled = (scaled + np.pi) % (2 * np.pi) - np.pi
        scaled /= self._spread
        self._lowest, self._highest = scaled.min(), scaled.max()
        peaks = () if landmarks is None else (landmarks[:_MOST_LANDMARKS] - self._centre) / self._spread
        count = 256 if landmarks is None else 1024 + 256 * len(peaks)

        def stretched(x: np.ndarray) -> np.ndarray:
            return sum((np.arcsinh((x - peak) / _NARROWEST) / 4 for peak in peaks), np.arcsinh(x))

        first, last = stretched(np.array([self._lowest, self._highest]))
        moments, cell = np.empty((len(scaled), 3)), np.empty(len(scaled), np.int32)
        # In parts that stay in the processor's cache.
        for part in slices(len(scaled), 8192):
            cell[part] = (stretched(scaled[part]) - first) * ((count - 1) / (last - first or 1))
            moment = sample.shares[part]
            for power in range(3):
                moments[part, power], moment = moment, moment * scaled[part]
        # Rows of negative weight have cells of their own.
        negative = sample.shares < 0
        cell[negative] += count
        self.matrix = moment_matrix(cell, moments, 2 * count if negative.any() else count)
        self.total = np.ones(len(scaled)) @ self.matrix
        self._occupied = self.total[::3] != 0

    @staticmethod
    def suit(sample: FitSample) -> bool:
        return (
            len(sample) > _WORTHWHILE
            and sample.is_exact
            and sample.dimensions + sample.covariates.shape[1] == 1
        )

    def points(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and their shares, from column sums of `matrix`: its `total`, or those of a resample."""
        weight, first, second = sums.reshape(-1, 3)[self._occupied].T
        divisor = np.where(weight != 0, weight, 1)
        mean = first / divisor
        deviation = np.sqrt(np.maximum(second / divisor - mean**2, 0))
        scaled = np.concatenate([mean - deviation, mean + deviation]).clip(self._lowest, self._highest)
        return self._centre + self._spread * scaled, np.tile(weight / (2 * weight.sum()), 2)


def moment_matrix(cell: np.ndarray, moments: np.ndarray, cells: int) -> sparse.csr_array:
    """Put each row's `moments` in the columns of its `cell`.

    The column sums are then the cells' moments, and `Resamples.sums` gives those of each bootstrap replicate.
    """
    rows, width = moments.shape
    columns = (width * cell).astype(np.int32)[:, None] + np.arange(width, dtype=np.int32)
    starts = np.arange(0, moments.size + 1, width, dtype=np.int32)
    return sparse.csr_array((moments.ravel(), columns.ravel(), starts), shape=(rows, width * cells))
