"""A long column of exact values, condensed to two weighted points in each of a few hundred cells."""

import numpy as np
from scipy import sparse

from densemble.likelihood.densities.density import Density
from densemble.likelihood.sample import Sample
from densemble.likelihood.terms import slices

_WORTHWHILE = 4000
_MOST_LANDMARKS, _NARROWEST = 8, 1e-5  # the latter in spreads


class Cells:
    """The two points keep the cell's weight, mean and variance, so the error is of fourth order in its width.

    Cells widen with the distance from the centre, as a heavy-tailed density grows smoother. They narrow
    towards any `landmarks`, where a sum or a user's density may have a peak.
    """

    def __init__(self, sample: Sample, density: Density, landmarks: np.ndarray | None) -> None:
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
        moments, columns = np.empty((len(scaled), 3)), np.empty((len(scaled), 3), np.int32)
        # Rows of negative weight have cells of their own.
        signed = bool(sample.shares.min() < 0)
        # In parts that stay in the processor's cache.
        for part in slices(len(scaled), 8192):
            cell = ((stretched(scaled[part]) - first) * ((count - 1) / (last - first or 1))).astype(np.int32)
            moment = sample.shares[part]
            if signed:
                cell[moment < 0] += count
            for power in range(3):
                moments[part, power], columns[part, power] = moment, 3 * cell + power
                moment = moment * scaled[part]
        rows = np.arange(0, moments.size + 1, 3, dtype=np.int32)
        self.matrix = sparse.csr_array(
            (moments.ravel(), columns.ravel(), rows), shape=(len(scaled), 3 * count * (1 + signed))
        )
        self.total = np.ones(len(scaled)) @ self.matrix
        self._occupied = self.total[::3] != 0

    @staticmethod
    def suit(sample: Sample) -> bool:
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
