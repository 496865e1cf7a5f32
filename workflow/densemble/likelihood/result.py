"""What a fit returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class OtherOptimum:
    values: np.ndarray
    log_likelihood_deficit: float  # below the best, with the weights scaled to add to Neff


@dataclass(frozen=True)
class Fit:
    names: tuple[str, ...]
    values: np.ndarray
    covariance: np.ndarray  # from the bootstrap if there was one, else the sandwich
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

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def __getitem__(self, name: str) -> tuple[float, float]:
        """A parameter's value and error."""
        index = self.names.index(name)
        return float(self.values[index]), float(self.errors[index])
