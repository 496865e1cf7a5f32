"""Weighted means with their covariance, from sums that add across chunks, files and regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class WeightedSums:
    """Sums over events of k values f with weights w, which may be negative (a subtracted background)."""

    events: int
    weight: float  # Σ w
    weight_squared: float  # Σ w²
    total: np.ndarray  # Σ w f
    total_cross: np.ndarray  # Σ w² f
    total_covariance: np.ndarray  # Σ w² f fᵀ: the covariance of `total` if the count of events is Poisson

    def __add__(self, other: "WeightedSums") -> "WeightedSums":
        return WeightedSums(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def scaled(self, factor: float) -> "WeightedSums":
        """The sums with every weight multiplied by `factor`."""
        linear, square = factor, factor**2
        return WeightedSums(
            self.events,
            linear * self.weight,
            square * self.weight_squared,
            linear * self.total,
            square * self.total_cross,
            square * self.total_covariance,
        )

    @property
    def effective_events(self) -> float:
        """Neff = (Σw)² / Σw²."""
        return self.weight**2 / self.weight_squared if self.weight_squared else 0.0

    @property
    def mean(self) -> np.ndarray:
        """Σ w f / Σ w. The caller checks that `weight` is not zero."""
        return self.total / self.weight

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of `mean`: Σ w² (f − mean)(f − mean)ᵀ / (Σw)²."""
        mean = self.mean
        cross = np.outer(self.total_cross, mean)
        spread = self.total_covariance - cross - cross.T + self.weight_squared * np.outer(mean, mean)
        return spread / self.weight**2

    @property
    def error(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))


def weighted_sums(values: np.ndarray, weights: np.ndarray | None = None) -> WeightedSums:
    """Sum `values`, of shape (events, k). No events give zeros, from which to start accumulating."""
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, np.float64)
    weighted = values * weights[:, None]
    return WeightedSums(
        len(values),
        float(weights.sum()),
        float(weights @ weights),
        weights @ values,
        weights @ weighted,
        weighted.T @ weighted,
    )


def harmonics(phi: np.ndarray, orders: Sequence[int] = (2,)) -> np.ndarray:
    """The columns 2 cos nφ, 2 sin nφ for each order n, whose means are a density's Fourier amplitudes."""
    phi = np.asarray(phi, np.float64)
    return np.stack([2 * wave(order * phi) for order in orders for wave in (np.cos, np.sin)]).T


def harmonic_sums(
    phi: np.ndarray, weights: np.ndarray | None = None, orders: Sequence[int] = (2,)
) -> WeightedSums:
    """Sums of `harmonics`. With the default order, `mean` is the modulation (q, u)."""
    return weighted_sums(harmonics(phi, orders), weights)


def effective_events(weights: np.ndarray) -> float:
    """Neff = (Σw)² / Σw², and 0 where there is no weight."""
    return weighted_sums(np.empty((len(weights), 0)), weights).effective_events
