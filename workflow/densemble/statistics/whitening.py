"""Covariances that may be singular."""

import numpy as np


def covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows.T))


def whitening(matrix: np.ndarray, tolerance: float = 1e-6) -> np.ndarray:
    """Columns W with Wᵀ matrix W = 1, leaving out the directions in which nothing varies."""
    scale = np.sqrt(np.diag(matrix).clip(min=0))
    scale[scale <= 1e-9 * scale.max(initial=0)] = np.inf
    strengths, directions = np.linalg.eigh(matrix / scale / scale[:, None])
    kept = strengths > tolerance
    return directions[:, kept] / np.sqrt(strengths[kept]) / scale[:, None]
