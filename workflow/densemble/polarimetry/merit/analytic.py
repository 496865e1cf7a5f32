"""The figure of merit in closed form, and the paired errors of ratios between methods."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

PAPER_EVENTS = 360_000


@dataclass(frozen=True)
class Merit:
    """What some methods achieve on the same simulated events; each array has one value per method."""

    pool: int
    modulation: np.ndarray
    modulation_error: np.ndarray
    efficiency: np.ndarray  # Neff / N
    log_covariance: np.ndarray  # between the logarithms of the methods' figures of merit

    def noise(self, events: int = PAPER_EVENTS) -> np.ndarray:
        """1 / (µ √Neff) for a sample of `events`; NaN for a method that sees no modulation."""
        return 1 / np.where(self.modulation > 0, self.modulation * np.sqrt(self.efficiency * events), np.nan)

    def fom(self, events: int = PAPER_EVENTS) -> np.ndarray:
        return 100 * np.sqrt(np.pi) * self.noise(events)

    def fom_error(self, events: int = PAPER_EVENTS) -> np.ndarray:
        return self.fom(events) * np.sqrt(np.diag(self.log_covariance))

    def ratio_to(self, baseline: int) -> tuple[np.ndarray, np.ndarray]:
        """Each figure of merit over that of method `baseline`, and the error left by their shared events."""
        own = np.diag(self.log_covariance)
        variance = own + own[baseline] - 2 * self.log_covariance[baseline]
        ratio = self.noise() / self.noise()[baseline]
        return ratio, ratio * np.sqrt(np.maximum(variance, 0))


def analytic_merit(chunks: Iterable[tuple[np.ndarray, np.ndarray]]) -> Merit:
    """From chunks of (reconstructed minus true angle, weight), both shaped (methods, events).

    An event that a method cannot use has weight 0: it still counts in N. The modulation factor is the
    weighted mean of cos 2(error), so the events may have any polarization.
    """
    pool, sums, products = 0, np.zeros(()), np.zeros(())
    for errors, weights in chunks:
        weights = np.asarray(weights, float)
        terms = np.concatenate([weights, weights**2, weights * np.cos(2 * np.asarray(errors, float))])
        pool, sums, products = pool + terms.shape[1], sums + terms.sum(axis=1), products + terms @ terms.T
    weight, square, signal = sums.reshape(3, -1)
    scatter = products - np.outer(sums, sums) / pool
    with np.errstate(divide="ignore", invalid="ignore"):
        modulation, zero = signal / weight, np.zeros_like(weight)
        return Merit(
            pool,
            modulation,
            np.sqrt(np.diag(_propagate(scatter, -modulation / weight, zero, 1 / weight)).clip(0)),
            weight**2 / square / pool,
            # The figure of merit is √Σw² / Σw cos 2(error), times a constant.
            _propagate(scatter, zero, 0.5 / square, -1 / signal),
        )


def _propagate(scatter: np.ndarray, *slopes: np.ndarray) -> np.ndarray:
    """The covariance between methods of a function of their three sums, given its slope along each."""
    slope = np.array(slopes)
    blocks = scatter.reshape(*slope.shape, *slope.shape)
    return np.einsum("im,imjn,jn->mn", slope, blocks, slope)
