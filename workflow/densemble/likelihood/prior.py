"""The density p₀ of the labels that a network was trained on, which its posteriors must be divided by."""

from typing import Literal, Self

import numpy as np

from densemble.errors import InputError
from densemble.settings import Settings

TURN = 2 * np.pi
_FINE_BINS = 360


class Marginal(Settings):
    """The shares of equal bins from `low` to `high`. An empty bin is outside the support."""

    low: float
    high: float
    shares: tuple[float, ...]

    @classmethod
    def of(cls, labels: np.ndarray, low: float, high: float) -> Self:
        """A histogram or, if the information criterion prefers it, the exponential of a polynomial.

        Noise in p₀ shifts every fit alike, so a flat, exponential or Gaussian prior should not have any.
        """
        if not low < high:
            raise InputError(f"every training label is {low}, which leaves nothing to learn")
        counts = np.histogram(labels, _FINE_BINS, (low, high))[0]
        # Each candidate is a number of free parameters, and the counts that it expects in its bins.
        candidates = [(degree, _log_polynomial(counts, degree)) for degree in range(7)]
        for bins in (bins for bins in range(2, _FINE_BINS + 1) if _FINE_BINS % bins == 0):
            candidates.append((bins, counts.reshape(bins, -1).sum(axis=1)))

        def merit(candidate: tuple[int, np.ndarray]) -> float:
            parameters, expected = candidate
            heights = np.repeat(expected * len(expected) / expected.sum(), _FINE_BINS // len(expected))
            return counts @ np.log(np.maximum(heights, 1e-300)) - parameters * np.log(len(labels)) / 2

        best = max(candidates, key=merit)[1]
        return cls(low=low, high=high, shares=(best / best.sum()).tolist())

    def density(self, values: np.ndarray) -> np.ndarray:
        """Interpolated between the bins' centres in the logarithm."""
        shares = np.array(self.shares)
        place = (values - self.low) * (len(shares) / (self.high - self.low))
        filled = np.flatnonzero(shares)
        smooth = np.exp(np.interp(place, filled + 0.5, np.log(shares[filled])))
        inside = (place >= 0) & (place <= len(shares)) & (shares.take(place.astype(int), mode="clip") > 0)
        return inside * smooth * (len(shares) / (self.high - self.low))

    def normal_scores(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        edges = np.linspace(self.low, self.high, len(self.shares) + 1)
        return ndtri(np.interp(values, edges, np.cumsum([0, *self.shares])).clip(1e-4, 1 - 1e-4))


class Prior(Settings):
    """Class shares, or a histogram for each component of the label, joined by a Gaussian copula."""

    kind: Literal["scalar", "vector", "angle", "class"]
    marginals: tuple[Marginal, ...] = ()
    correlation: tuple[tuple[float, ...], ...] = ()
    shares: tuple[float, ...] = ()

    @classmethod
    def of(cls, labels: np.ndarray, kind: Literal["scalar", "vector", "angle", "class"] = "scalar") -> Self:
        """From the training labels, or a fair sample of them. Angles are radians; classes count from 0."""
        if kind == "class":
            return cls(kind=kind, shares=(np.bincount(np.ravel(labels).astype(int)) / len(labels)).tolist())
        columns = np.asarray(labels, np.float64).reshape(len(labels), -1).T
        if kind == "angle":
            return cls(kind=kind, marginals=(_arc(columns[0]),))
        marginals = tuple(Marginal.of(column, column.min(), column.max()) for column in columns)
        if len(marginals) == 1:
            return cls(kind=kind, marginals=marginals)
        scores = [marginal.normal_scores(column) for marginal, column in zip(marginals, columns, strict=True)]
        return cls(kind=kind, marginals=marginals, correlation=np.corrcoef(scores).tolist())

    def density(self, values: np.ndarray) -> np.ndarray:
        """p₀ at `values`, whose last axis holds a label's components."""
        if self.kind == "class":
            return np.append(self.shares, 0.0).take(values[..., 0].astype(int), mode="clip")
        if self.kind == "angle":
            values = self.marginals[0].low + (values - self.marginals[0].low) % TURN
        parts = list(zip(self.marginals, np.moveaxis(values, -1, 0), strict=True))
        density = np.prod([marginal.density(part) for marginal, part in parts], axis=0)
        if self.correlation:
            scores = np.stack([marginal.normal_scores(part) for marginal, part in parts], axis=-1)
            excess = np.linalg.inv(self.correlation) - np.eye(len(parts))
            density *= np.exp(-((scores @ excess) * scores).sum(axis=-1) / 2)
            density /= np.sqrt(np.linalg.det(self.correlation))
        return density


def _log_polynomial(counts: np.ndarray, degree: int) -> np.ndarray:
    """The counts expected by a Poisson regression on Legendre polynomials."""
    if not degree:
        return counts.sum(keepdims=True)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(counts)), degree)
    logs = np.log(counts + 0.5)
    for _ in range(15):
        root = np.exp(logs / 2)
        coefficients = np.linalg.lstsq(basis * root[:, None], root * (logs - 1) + counts / root)[0]
        logs = (basis @ coefficients).clip(-10, 30)
    return np.exp(logs)


def _arc(angles: np.ndarray) -> Marginal:
    """The circle, less the widest gap between the angles if that is too wide to be chance."""
    ordered = np.sort(angles % TURN)
    gaps = np.diff(ordered, prepend=ordered[-1] - TURN)
    low = ordered[gaps.argmax()]
    turned = low + (ordered - low) % TURN
    return Marginal.of(turned, low, low + TURN if gaps.max() < 25 * TURN / len(angles) else turned.max())
