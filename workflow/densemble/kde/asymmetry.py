"""Target-spin asymmetries by unbinned likelihood, free of the acceptance."""

import numpy as np

from densemble.errors import DensembleError, InputError
from densemble.statistics.sandwich import sandwich

_STEPS = 100
_HALVINGS = 40


def mean_polarization(
    polarization: np.ndarray, weights: np.ndarray, luminosity: tuple[float, float]
) -> float:
    """The signed polarization averaged over the luminosity of the (positive, negative) spin states."""
    if np.abs(polarization).max() > 1 or not polarization.all():
        raise InputError("each polarization must be a signed fraction from -1 to 1 other than 0, not percent")
    states = [polarization > 0, polarization < 0]
    if not all(weights[state].sum() > 0 for state in states):
        raise InputError(
            "the events have only one spin state; the acceptance cancels only between positive and "
            "negative polarizations, so give the polarization with its sign"
        )
    if len(luminosity) != 2 or not all(0 < value < np.inf for value in luminosity):
        raise InputError("give two positive luminosities: that of the positive spin state, then the negative")
    means = [np.average(polarization[state], weights=weights[state]) for state in states]
    return float(np.average(means, weights=luminosity))


def fit_asymmetries(
    terms: np.ndarray, polarization: np.ndarray, mean: float, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The amplitudes A in 1 + P Σ A·term, and their sandwich covariance.

    Given an event's angles, its spin state has a probability ∝ (1 + P A·t) / (1 + P̄ A·t), in which the
    acceptance does not appear. Newton's method maximises the product of these.
    """

    def log_likelihood(amplitudes: np.ndarray) -> float:
        modulation = terms @ amplitudes
        with np.errstate(invalid="ignore", divide="ignore"):
            return weights @ (np.log1p(polarization * modulation) - np.log1p(mean * modulation))

    amplitudes, best = np.zeros(terms.shape[1]), 0.0
    for _ in range(_STEPS):
        modulation = terms @ amplitudes
        own, average = polarization / (1 + polarization * modulation), mean / (1 + mean * modulation)
        scores = terms * (weights * (own - average))[:, None]
        curvature = (terms.T * (weights * (own**2 - average**2))) @ terms
        eigenvalues = np.linalg.eigvalsh(curvature)
        if eigenvalues[0] <= 1e-10 * eigenvalues[-1]:
            break
        step = np.linalg.solve(curvature, scores.sum(axis=0))
        covariance = sandwich(curvature, scores.T @ scores)
        if (step**2 < 1e-8 * np.diag(covariance)).all():
            return amplitudes + step, covariance
        for _ in range(_HALVINGS):
            if best <= (trial := log_likelihood(amplitudes + step)) < np.inf:
                amplitudes, best = amplitudes + step, trial
                break
            step /= 2
        else:
            break
    raise DensembleError(
        "the asymmetries are not determined: the events are too few, or their angles too alike, "
        "for these terms; use fewer terms or more events"
    )
