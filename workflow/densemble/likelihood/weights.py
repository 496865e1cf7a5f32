"""Importance weights from the predictions' uncertainty. Only their ratios matter."""

from collections.abc import Callable

import numpy as np

from densemble.errors import InputError, require
from densemble.plugins import load


def sigma_weights(sigma: np.ndarray, power: float, unit: float | None = None) -> np.ndarray:
    """σ^−λ for λ = `power`, scaled to be 1 at σ = `unit`, which by default is the smallest σ.

    The σ of a vector is the root mean square of its components'.
    """
    if not 0 <= power < np.inf:
        raise InputError(f"λ = {power}: λ must be zero or above, so that uncertain rows count for less")
    sigma = _one_a_row(sigma)
    return ((unit or sigma.min()) / sigma) ** power


def function_weights(sigma: np.ndarray, function: str | Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A user's decreasing function of the array σ, given as itself or as 'file.py:name'."""
    sigma, call = _one_a_row(sigma), load(function) if isinstance(function, str) else function
    try:
        weights = np.broadcast_to(np.asarray(call(sigma.copy()), np.float64), sigma.shape)
    except Exception as error:
        raise InputError(f"{function}: must turn an array of σ into one of weights ({error})") from error
    require(np.isfinite(weights) & (weights >= 0), f"is a σ to which {function} gives no valid weight", sigma)
    if not weights.any():
        raise InputError(f"{function}: all weights are zero, which leaves no data")
    order = np.argsort(sigma)
    rises = np.diff(weights[order]) > 1e-9 * weights.max()
    if rises.any():
        raise InputError(
            f"{function}: the weight must not rise with σ, but does at {sigma[order][1:][rises][0]:g}"
        )
    return weights / weights.max()


def class_weights(probabilities: np.ndarray) -> np.ndarray:
    """The probability of each row's predicted class, from an array of shape (rows, classes)."""
    require((probabilities >= 0) & (probabilities <= 1), "are not probabilities", probabilities)
    return probabilities.max(axis=1)


def _one_a_row(sigma: np.ndarray) -> np.ndarray:
    sigma = np.asarray(sigma, np.float64)
    require(np.isfinite(sigma) & (sigma > 0), "is not a positive σ", sigma)
    return sigma if sigma.ndim == 1 else np.hypot.reduce(sigma, axis=1) / np.sqrt(sigma.shape[1])
