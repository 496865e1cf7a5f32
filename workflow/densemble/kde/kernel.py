"""The Clara kernel on one axis, k(u) ∝ (1 − u²)^γ for |u| < 1."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

DEFAULT_GAMMA = 4.0


def peak(gamma: float) -> float:
    """k(0), the constant that normalises the kernel."""
    return math.exp(math.lgamma(gamma + 1.5) - math.lgamma(gamma + 1)) / math.sqrt(math.pi)


def half_width_per_sigma(gamma: float) -> float:
    return math.sqrt(2 * gamma + 3)


def pdf(u: np.ndarray, gamma: float = DEFAULT_GAMMA) -> np.ndarray:
    return np.where(np.abs(u) < 1, peak(gamma) * (1 - np.clip(u, -1, 1) ** 2) ** gamma, 0)


def cdf(u: np.ndarray, gamma: float = DEFAULT_GAMMA) -> np.ndarray:
    # Most kernels lie wholly on one side of an edge, and the incomplete beta function is slow.
    result, crossing = (u >= 1).astype(float), np.abs(u) < 1
    result[crossing] = special.betainc(gamma + 1, gamma + 1, (u[crossing] + 1) / 2)
    return result


def draw(rng: np.random.Generator, shape: tuple[int, ...], gamma: float = DEFAULT_GAMMA) -> np.ndarray:
    return 2 * rng.beta(gamma + 1, gamma + 1, shape) - 1


def damping(t: ArrayLike, gamma: float = DEFAULT_GAMMA) -> np.ndarray:
    """λ(nh): the factor by which a kernel of half-width h radians multiplies harmonic n."""
    return special.hyp0f1(gamma + 1.5, -np.square(t) / 4)


def reference_half_width(spread: np.ndarray, effective_points: float, gamma: float) -> np.ndarray:
    """Silverman's rule: the best half-widths if the density were a Gaussian of these widths."""
    dimensions = len(spread)
    shrink = (4 / (dimensions + 2) / effective_points) ** (1 / (dimensions + 4))
    return spread * shrink * half_width_per_sigma(gamma)
