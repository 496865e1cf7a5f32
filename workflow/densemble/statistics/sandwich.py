"""The covariance of a weighted estimate. The inverse Hessian is one only if all weights are 1."""

import numpy as np


def sandwich(hessian: np.ndarray, score_covariance: np.ndarray) -> np.ndarray:
    """H⁻¹ J H⁻ᵀ, for the Hessian H of −Σ w log p and J = Σ w² g gᵀ over the events' scores g.

    Scaling all weights changes nothing, and the density need not be the true one.
    """
    covariance = np.linalg.solve(hessian, np.linalg.solve(hessian, score_covariance).T)
    return (covariance + covariance.T) / 2
