"""What a fit returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.goodness import Goodness
from densemble.likelihood.profile import Profile
from densemble.statistics.tabular import Tabular

if TYPE_CHECKING:
    import pandas as pd

_POOR_FIT = 1e-3
ErrorMethod = Literal["sandwich", "hessian", "bootstrap"]


@dataclass(frozen=True)
class OtherOptimum:
    values: np.ndarray
    log_likelihood_deficit: float  # below the best, with the weights scaled to add to Neff


@dataclass(frozen=True)
class Fit(Tabular):
    """A fitted density. `fit[name]` is a parameter's value and error, and `table()` has them all."""

    names: tuple[str, ...]
    values: np.ndarray
    covariance: np.ndarray
    error_method: ErrorMethod
    # The inverse Hessian, which holds only without weights and if the density is the true one.
    model_covariance: np.ndarray | None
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
        figures = self.figures()
        if name not in figures:
            raise InputError(f"there is no parameter {name!r}; the density has {', '.join(figures)}")
        return float(figures[name]["value"]), float(figures[name]["error"])

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures())

    def figures(self) -> dict[str, dict[str, Any]]:
        """Each parameter's `value` and `error`; if they exist, `model_error` and a bootstrap `interval`."""
        figures = {"value": self.values, "error": self.errors}
        if self.model_covariance is not None:
            figures["model_error"] = np.sqrt(np.maximum(np.diag(self.model_covariance), 0))
        if len(self.replicates):
            figures["interval"] = np.percentile(self.replicates, [15.865, 84.135], axis=0).T
        return {
            name: {key: each[index] for key, each in figures.items()} for index, name in enumerate(self.names)
        }

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame.from_dict(self.figures(), orient="index")[["value", "error"]]

    def heading(self) -> str:
        return f"Fit to {self.effective_events:,.0f} effective events ({self.error_method} errors)"

    def remarks(self) -> list[str]:
        goodness = self.goodness()
        return [*([str(goodness)] if goodness else []), *(f"Note: {note}" for note in self.all_notes())]

    def all_notes(self) -> list[str]:
        """`notes`, and the χ² test's finding if that is poor."""
        goodness = self.goodness()
        if goodness and goodness.p_value < _POOR_FIT:
            return [
                *self.notes,
                f"the density does not describe the data (p = {goodness.p_value:.2g}); plot it",
            ]
        return list(self.notes)
