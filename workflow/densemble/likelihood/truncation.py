"""Gaussians cut to an interval."""

import numpy as np
from scipy.special import log_ndtr


def truncated_gaussian(
    location: np.ndarray, scale: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logarithm of the mass from `low` to `high`, and the mean and variance of that part."""
    a, b = (low - location) / scale, (high - location) / scale
    # Mirrored into the lower tail, where the distribution function keeps its precision.
    near, far = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
    log_mass = near + np.log(-np.expm1(far - near))
    at_a, at_b = (np.exp(-(end**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for end in (a, b))
    variance = (1 + a * at_a - b * at_b - (at_a - at_b) ** 2).clip(1e-12, 1)
    return log_mass, (location + scale * (at_a - at_b)).clip(low, high), scale**2 * variance
