"""The data of a fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from densemble.errors import InputError, require
from densemble.likelihood.posteriors import Posteriors

_ARRAYS = ("values", "weights", "covariates", "trials", "noise", "groups")


@dataclass(frozen=True)
class FitSample:
    """Exact values, values with Gaussian measurement `noise`, or a network's `posteriors`.

    `values` and `noise` have shape (rows,) or (rows, dimensions), and are kept in the latter; with
    posteriors, `values` are their means. Only the ratios of `weights` matter, unless the fit has yields, and
    some may be negative. With `trials`, the values count successes. Rows with the same number in `groups`,
    such as the particles of one collision, are not taken to be independent.
    """

    values: Any = None
    weights: Any = None
    covariates: Any = None
    trials: Any = None
    noise: Any = None
    posteriors: Posteriors | None = None
    groups: Any = None

    def __post_init__(self) -> None:
        if self.posteriors is not None:
            if self.noise is not None or self.trials is not None:
                raise InputError("posteriors carry their own uncertainty, and take neither noise nor trials")
            if self.values is None:
                object.__setattr__(self, "values", self.posteriors.mean)
        if self.values is None or not len(self.values):
            raise InputError("there are no values to fit")
        rows = len(self.values)
        defaults = {"weights": np.ones(rows), "covariates": np.empty((rows, 0))}
        for name in _ARRAYS:
            array = getattr(self, name) if getattr(self, name) is not None else defaults.get(name)
            if array is not None:
                array = np.asarray(array, np.float64)
                if len(array) != rows:
                    raise InputError(f"there are {rows} values but {len(array)} {name}")
                require(np.isfinite(array), f"one of the {name} is missing or not finite")
                shape = (rows,) if name in ("weights", "trials", "groups") else (rows, array.size // rows)
                object.__setattr__(self, name, array.reshape(shape))
        if not self.weights.any():
            raise InputError("all weights are zero, which leaves no data")
        if not self.weights.sum() > 0:
            raise InputError(f"the weights add up to {self.weights.sum():g}; their sum must be positive")
        if self.noise is not None:
            require(self.noise > 0, "is not a positive σ", self.noise)
            if self.noise.shape[1] not in (1, self.dimensions):
                raise InputError(f"give one σ for all {self.dimensions} columns, or one for each")
            object.__setattr__(self, "noise", np.broadcast_to(self.noise, self.values.shape))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def dimensions(self) -> int:
        return self.values.shape[1]

    @property
    def is_exact(self) -> bool:
        return self.noise is None and self.posteriors is None

    @property
    def is_whole(self) -> bool:
        return not (self.values % 1).any()

    @cached_property
    def span(self) -> np.ndarray:
        """The least and the greatest value of each column."""
        return np.c_[self.values.min(axis=0), self.values.max(axis=0)]

    @cached_property
    def shares(self) -> np.ndarray:
        """The weights, adding to 1."""
        relative = self.weights / self.weights.max()
        return relative / relative.sum()

    def take(self, rows: np.ndarray) -> "FitSample":
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, **taken, posteriors=self.posteriors.take(rows) if self.posteriors else None)

    def thinned(self, rows: int) -> "FitSample":
        """At most so many of the rows that have weight, always the same, with the same total weight."""
        if len(self) <= rows:
            return self
        weighted = np.flatnonzero(self.weights != 0)
        chosen = np.random.default_rng(0).choice(weighted, min(rows, len(weighted)), replace=False)
        if self.weights[chosen].sum() < 0.25 * self.weights.sum() * len(chosen) / len(weighted):
            chosen = np.union1d(chosen[self.weights[chosen] > 0][1:], self.weights.argmax())
        few = self.take(np.sort(chosen))
        return replace(few, weights=few.shares * self.weights.sum())


# The name by which released versions documented it.
Sample = FitSample
