"""The solution of a response's linear system, refused where it would be noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from densemble.errors import InputError

# A singular value this many times the simulation's noise is a property of the detector, not of the sample.
_SIGNIFICANCE = 2


class IllPosedError(InputError):
    """The events do not determine the unknowns. The message names the cell at fault."""


@dataclass(frozen=True)
class Inverse:
    """P = (AᵀWA)⁻¹AᵀW, which is A⁻¹ for a square A, kept as factors."""

    weighted: np.ndarray
    factors: tuple[np.ndarray, bool]
    column_scale: np.ndarray
    condition: float

    def solve(self, measured: np.ndarray) -> np.ndarray:
        """P·b."""
        return linalg.cho_solve(self.factors, self.weighted.T @ measured) / self.column_scale

    def transfer(self, projection: np.ndarray) -> np.ndarray:
        """B·P."""
        return linalg.cho_solve(self.factors, (projection / self.column_scale).T).T @ self.weighted.T


def invert(
    response: np.ndarray,
    gram: np.ndarray,
    column_scale: np.ndarray,
    simulated: np.ndarray,
    max_condition: float,
    describe: Callable[[np.ndarray], str],
    advice: str,
) -> Inverse:
    """Check and factor the response A.

    `gram` is W⁻¹, or its diagonal. Each column has a scale, the norm of its function over the accepted
    events, and a number of effective `simulated` events. From the columns' shares in the worst-determined
    combination, `describe` names the cell at fault.
    """
    scaled = response / column_scale
    if gram.ndim == 1:
        weighted = scaled / gram[:, None]
    else:
        norms = np.sqrt(np.maximum(np.diag(gram), np.finfo(float).tiny))[:, None]
        weighted = linalg.pinvh(gram / norms / norms.T) @ (scaled / norms) / norms
    normal = scaled.T @ weighted
    singular = np.sqrt(np.maximum(linalg.eigvalsh(normal)[[0, -1]], 1e-30))
    condition = float(singular[1] / singular[0])
    if condition > max_condition or singular[0] < _SIGNIFICANCE / np.sqrt(simulated.min()):
        shares = linalg.eigh(normal, subset_by_index=[0, 0])[1][:, 0] ** 2
        noisy = singular[0] < _SIGNIFICANCE * np.sqrt(shares @ (1 / simulated))
        if noisy or condition > max_condition:
            why = (
                "within the simulation's noise of singular"
                if noisy
                else f"beyond the limit of {max_condition:g}"
            )
            raise IllPosedError(
                f"{describe(shares)} makes the system ill-conditioned (condition number {condition:.3g}, "
                f"{why}): {advice}"
            )
    return Inverse(weighted, linalg.cho_factor(normal), column_scale, condition)
