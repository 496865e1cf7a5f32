"""A Gaussian-process prior whose strength and correlation length the data choose."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

_LENGTHS = 2.0 ** np.array([-5, -4, -3, -2, -0.5])  # in units of the ranges
_AMPLITUDES = np.geomspace(3e-3, 100, 37)
_SLOPE, _CURVATURE = 5.0, 10.0


class SmoothPrior(NamedTuple):
    covariance: np.ndarray  # at each shape's typical amplitude, for the estimate
    cautious: np.ndarray  # at its mean square amplitude, for the bias
    log_evidence: float


def correlations(places: np.ndarray) -> list[np.ndarray]:
    """Matérn correlations between the places, from jagged to endlessly smooth, of every length."""
    distances = np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in places.T))

    def matern() -> Iterator[np.ndarray]:
        for length in _LENGTHS:
            rough, smooth = np.sqrt(3) * distances / length, np.sqrt(5) * distances / length
            yield np.exp(-distances / length)
            yield (1 + rough) * np.exp(-rough)
            yield (1 + smooth + smooth**2 / 3) * np.exp(-smooth)
            yield np.exp(-((distances / length) ** 2) / 2)

    return list(matern())


def trend(places: np.ndarray) -> np.ndarray:
    """The covariance of a slope and a curvature along each axis, which the prior leaves all but free."""
    powers = np.hstack([_SLOPE * (places - 0.5), _CURVATURE * (places - 0.5) ** 2])
    return powers @ powers.T


def choose_prior(
    shapes: list[np.ndarray], slopes: np.ndarray, noise: np.ndarray, residual: np.ndarray
) -> SmoothPrior:
    """Average the priors amplitude² × shape, each weighted by its marginal likelihood.

    `residual` is `slopes` times the unknowns, plus noise of that covariance. `slopes` has shape (equations,
    functions, places), and the functions share the prior. Rough priors that the data cannot exclude dominate
    the cautious average, so the error allows for them.
    """
    root = linalg.cholesky(noise, lower=True)
    white = linalg.solve_triangular(root, slopes.reshape(len(slopes), -1), lower=True).reshape(slopes.shape)
    residual = linalg.solve_triangular(root, residual, lower=True)
    scores = np.full((len(shapes), len(_AMPLITUDES)), -residual @ residual / 2)
    # The functions are nearly orthogonal, so each adds its own evidence.
    for part in white.transpose(1, 0, 2):
        basis, triangle = np.linalg.qr(part)
        strengths, directions = np.linalg.eigh(triangle @ np.array(shapes) @ triangle.T)
        signal = _AMPLITUDES[:, None] ** 2 * np.maximum(strengths, 0)[:, None]
        pulls = (residual @ basis @ directions)[:, None]
        scores += np.sum(pulls**2 * signal / (1 + signal) - np.log1p(signal), axis=2) / 2
    evidence = np.logaddexp.reduce(scores, axis=None)
    chances = np.exp(scores - evidence)
    shares = np.maximum(chances.sum(axis=1), 1e-300)
    typical = shares * np.exp(chances @ np.log(_AMPLITUDES**2) / shares)
    covariance, cautious = np.tensordot([typical, chances @ _AMPLITUDES**2], shapes, 1)
    return SmoothPrior(covariance, cautious, float(evidence - np.log(np.diag(root)).sum()))
