"""Spectra behind smeared histograms."""

import numpy as np

_STEPS = 200


def richardson_lucy(
    counts: np.ndarray, observed: np.ndarray, start: np.ndarray | None = None, fewest: float = 1
) -> np.ndarray:
    """A weight for each row of simulated `counts` that makes their sum reproduce the `observed` histogram.

    The iteration is Richardson and Lucy's, which climbs the Poisson likelihood. A row whose counts add to
    less than `fewest` dies away.
    """
    usable = np.maximum(counts.sum(axis=1), fewest)
    weights = np.ones(len(usable)) if start is None else start.copy()
    for _ in range(_STEPS):
        expected = weights @ counts
        ratio = np.divide(observed, expected, out=np.zeros(len(observed)), where=expected > 1e-100)
        weights *= counts @ ratio / usable
        # Rows that die away would otherwise pass through the slow subnormal numbers.
        weights[weights < 1e-30] = 0
    return weights
