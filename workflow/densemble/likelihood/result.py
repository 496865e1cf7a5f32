"""What a fit returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from densemble.likelihood.goodness import Goodness
from densemble.likelihood.profile import Profile

ErrorMethod = Literal["sandwich", "hessian", "bootstrap"]


@dataclass(frozen=True)
class OtherOptimum:
    values: np.ndarray
    log_likelihood_deficit: float  # below the best, with the weights scaled to add to Neff


@dataclass(frozen=True)
class Fit:
    names: tuple[str, ...]
    values: np.ndarray
    covariance: np.ndarray
    error_method: ErrorMethod
    model_covariance: (
        np.ndarray | None
    )  # the inverse Hessian: only without weights, and if the density is true
    log_likelihood: float  # with the weights scaled to a mean of 1
    effective_events: float
    replicates: np.ndarray  # shape (replicates, parameters)
    other_optima: tuple[OtherOptimum, ...]
    notes: tuple[str, ...]
    # The fitted density at values (rows,) or (rows, dimensions), and covariates if the model has any.
    density: Callable[..., np.ndarray] = field(repr=False, compare=False)
    # Shape (rows, parameters): how far the values move for each unit of share that a row gains.
    influence: Callable[[], np.ndarray] = field(repr=False, compare=False)
    # At values, the named terms of a sum of shapes; and the density's integral between each two edges.
    components: Callable[[np.ndarray], dict[str, np.ndarray]] = field(repr=False, compare=False)
    shares: Callable[[np.ndarray], np.ndarray] = field(repr=False, compare=False)
    # A named parameter's profile likelihood, and the χ² test where there is one. Both are computed on demand.
    profile: Callable[[str], Profile] = field(repr=False, compare=False)
    goodness: Callable[[], Goodness | None] = field(repr=False, compare=False)

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def __getitem__(self, name: str) -> tuple[float, float]:
        """A parameter's value and error."""
        index = self.names.index(name)
        return float(self.values[index]), float(self.errors[index])
