"""The density p₀ of the labels that a network was trained on, which its posteriors must be divided by."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from densemble.errors import InputError
from densemble.settings import Settings

TURN = 2 * np.pi
_FINE_BINS = 360


class Marginal(Settings):
    """The shares of bins from `low` to `high`. An empty bin is outside the support."""

    low: float
    high: float
    shares: tuple[float, ...]
    inner_edges: tuple[float, ...] = ()
    """The edges between the bins, if those are not equally wide."""
    resolution: float = 0.0
    """Labels that are rounded or tied say nothing of finer detail than this."""

    @classmethod
    def of(cls, labels: np.ndarray, ends: tuple[float, float] | None = None) -> Self:
        """A histogram or, if the information criterion prefers it, the exponential of a polynomial.

        Noise in p₀ shifts every fit alike, so a flat, exponential or Gaussian prior should not have any.
        """
        if not np.ptp(labels):
            raise InputError(f"every training label is {labels[0]}, which leaves nothing to learn")
        step, resolution = _step_and_resolution(labels)
        low, high = ends or (labels.min() - step / 2, labels.max() + step / 2)
        # Rounded labels stand for their whole interval; as points they would beat against the bins.
        labels = (labels + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(labels))).clip(low, high)
        grids = np.linspace(low, high, _FINE_BINS + 1), stretched_edges(labels, low, high, _FINE_BINS)
        _, edges, expected = max(
            (each for grid in grids for each in _candidates(labels, grid)), key=lambda each: each[0]
        )
        return cls(
            low=low,
            high=high,
            shares=(expected / expected.sum()).tolist(),
            inner_edges=() if np.ptp(np.diff(edges)) < 1e-6 * (high - low) else edges[1:-1].tolist(),
            resolution=resolution,
        )

    @property
    def edges(self) -> np.ndarray:
        if self.inner_edges:
            return np.array([self.low, *self.inner_edges, self.high])
        return np.linspace(self.low, self.high, len(self.shares) + 1)

    @property
    def middles(self) -> np.ndarray:
        return self.edges[:-1] + np.diff(self.edges) / 2

    def density(self, values: np.ndarray) -> np.ndarray:
        """Interpolated between the bins' centres in the logarithm."""
        edges = self.edges
        heights = self.shares / np.diff(edges)
        filled = heights > 0
        smooth = np.exp(np.interp(values, self.middles[filled], np.log(heights[filled])))
        inside = (values >= self.low) & (values <= self.high)
        return smooth * (inside & filled[np.searchsorted(edges[1:-1], values, "right")])

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.interp(levels, np.cumsum([0, *self.shares]), self.edges)

    def normal_scores(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        return ndtri(np.interp(values, self.edges, np.cumsum([0, *self.shares])).clip(1e-4, 1 - 1e-4))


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
        marginals = tuple(Marginal.of(column) for column in columns)
        if len(marginals) == 1:
            return cls(kind=kind, marginals=marginals)
        scores = [marginal.normal_scores(column) for marginal, column in zip(marginals, columns, strict=True)]
        return cls(kind=kind, marginals=marginals, correlation=np.corrcoef(scores).tolist())

    @property
    def box(self) -> np.ndarray:
        """A row (low, high) for each component of the label."""
        return np.array([(part.low, part.high) for part in self.marginals])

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


def stretched_edges(labels: np.ndarray, low: float, high: float, bins: int) -> np.ndarray:
    """Bins that are equal in the bulk of the labels, and widen along their tails."""
    first, centre, last = np.quantile(labels, [0.25, 0.5, 0.75])
    spread = (last - first) / 2 or labels.std()
    start, stop = np.arcsinh((np.array([low, high]) - centre) / spread)
    edges = centre + spread * np.sinh(np.linspace(start, stop, bins + 1))
    return np.r_[low, edges[1:-1], high]


def _step_and_resolution(labels: np.ndarray) -> tuple[float, float]:
    """The usual distance between distinct labels, and the finest detail that a posterior should have."""
    distinct, counts = np.unique(labels, return_counts=True)
    gaps = np.diff(distinct)
    step = float(np.quantile(gaps, 0.5, method="inverted_cdf", weights=np.minimum(counts[1:], counts[:-1])))
    # A value that many labels share, such as a zero or a cap, would draw a component of no width.
    tied = counts.max() > max(5, 0.005 * len(labels))
    return step, max(step / 2, tied * 0.01 * float(labels.std()))


def _candidates(labels: np.ndarray, edges: np.ndarray) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Candidate densities: for each a merit, its bins' edges and the counts that it expects in them."""
    counts = np.histogram(labels, edges)[0]
    found = [(degree, _log_polynomial(counts, np.diff(edges), degree)) for degree in range(7)]
    for bins in (bins for bins in range(2, _FINE_BINS + 1) if _FINE_BINS % bins == 0):
        found.append((bins, counts.reshape(bins, -1).sum(axis=1)))
    for parameters, expected in found:
        merged = _FINE_BINS // len(expected)
        heights = np.repeat(expected / expected.sum() / np.diff(edges[::merged]), merged)
        merit = counts @ np.log(np.maximum(heights, 1e-300)) - parameters * np.log(len(labels)) / 2
        yield merit, edges[::merged], expected


def _log_polynomial(counts: np.ndarray, widths: np.ndarray, degree: int) -> np.ndarray:
    """The counts expected by a Poisson regression on Legendre polynomials."""
    if not degree:
        return counts.sum(keepdims=True)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(counts)), degree)
    logs, offset = np.log(counts + 0.5), np.log(widths / widths.mean())
    for _ in range(15):
        root = np.exp(logs / 2)
        coefficients = np.linalg.lstsq(basis * root[:, None], root * (logs - offset - 1) + counts / root)[0]
        logs = (basis @ coefficients + offset).clip(-10, 30)
    return np.exp(logs)


def _arc(angles: np.ndarray) -> Marginal:
    """The circle, less the widest gap between the angles if that is too wide to be chance."""
    ordered = np.sort(angles % TURN)
    gaps = np.diff(ordered, prepend=ordered[-1] - TURN)
    low = ordered[gaps.argmax()]
    turned = low + (ordered - low) % TURN
    usual = max(25 * TURN / len(angles), 1.5 * _step_and_resolution(turned)[0]) if np.ptp(turned) else 0
    return Marginal.of(turned, (low, low + TURN) if gaps.max() < usual else None)
