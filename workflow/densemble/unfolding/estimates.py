"""Yields, moments and means, derived from the true totals with their covariance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Estimates:
    """A row for each cell and a column for each of `names`. Covariances run over `values.ravel()`.

    `covariance` is statistical, and includes `simulation_covariance`. `shift` is the result on a richer basis
    less this one, and `shift_errors` the data's noise in that difference; both are None if there is none.
    `bias_covariance` is that of the bias which regularisation may leave.
    """

    names: tuple[str, ...]
    values: np.ndarray
    covariance: np.ndarray
    simulation_covariance: np.ndarray
    shift: np.ndarray | None = None
    shift_errors: np.ndarray | None = None
    bias_covariance: np.ndarray | None = None

    @property
    def full_covariance(self) -> np.ndarray:
        return self.covariance if self.bias_covariance is None else self.covariance + self.bias_covariance

    @property
    def errors(self) -> np.ndarray:
        return _errors(self.covariance, self.values)

    @property
    def simulation_errors(self) -> np.ndarray:
        return _errors(self.simulation_covariance, self.values)

    @property
    def systematic(self) -> np.ndarray | None:
        """The shift and its error in quadrature: a shift that noise made small must not hide a bias."""
        if self.shift is None or self.shift_errors is None:
            return None
        bias = 0 if self.bias_covariance is None else _errors(self.bias_covariance, self.values)
        return np.sqrt(self.shift**2 + self.shift_errors**2 + bias**2)

    @property
    def total_errors(self) -> np.ndarray:
        return self.errors if self.systematic is None else np.hypot(self.errors, self.systematic)

    def fields(self) -> dict[str, np.ndarray | None]:
        """The values and each kind of error, under the names that the output files give them."""
        return {
            "value": self.values,
            "error": self.errors,
            "simulation_error": self.simulation_errors,
            "systematic": self.systematic,
            "shift": self.shift,
            "total_error": self.total_errors,
        }


def _errors(covariance: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(np.diag(covariance), 0)).reshape(values.shape)


class Richer(NamedTuple):
    """The totals on a richer basis, and the covariance of their difference from the reported ones."""

    totals: np.ndarray
    shift_covariance: np.ndarray
    bias_covariance: np.ndarray | None = None


@dataclass(frozen=True)
class Totals:
    """The true sums in each cell: of 1, of `terms` terms, then of the columns to average less `origins`."""

    names: tuple[str, ...]
    terms: int
    values: np.ndarray
    covariance: np.ndarray
    simulation_covariance: np.ndarray
    richer: Richer | None
    origins: np.ndarray

    def estimates(self, groups: np.ndarray | None = None) -> Estimates:
        """The results for each cell, or for unions of the cells with the same number in `groups`."""
        groups = np.arange(len(self.values)) if groups is None else groups
        members = (groups == np.arange(groups.max() + 1)[:, None]).astype(float)
        totals = members @ self.values
        values = derived(totals, self.terms)
        # Each result depends on its own total and on the yield.
        own = _factors(totals, self.terms)
        by_yield = -values / totals[:, :1]
        by_yield[:, 0] = 0

        def apply(matrix: np.ndarray) -> np.ndarray:
            summed = np.tensordot(members, matrix.reshape(*self.values.shape, -1), 1)
            return (own[..., None] * summed + by_yield[..., None] * summed[:, :1]).reshape(values.size, -1)

        def propagate(covariance: np.ndarray) -> np.ndarray:
            return apply(apply(covariance).T)

        reported = values + np.r_[np.zeros(1 + self.terms), self.origins]
        statistical = self.names, reported, propagate(self.covariance), propagate(self.simulation_covariance)
        if self.richer is None:
            return Estimates(*statistical)
        shift = derived(members @ self.richer.totals, self.terms) - values
        bias = None if self.richer.bias_covariance is None else propagate(self.richer.bias_covariance)
        return Estimates(*statistical, shift, _errors(propagate(self.richer.shift_covariance), values), bias)


def derived(totals: np.ndarray, terms: int) -> np.ndarray:
    """The yield, each moment 2⟨term⟩ and each mean, from a row of totals for each cell."""
    return totals * _factors(totals, terms)


def _factors(totals: np.ndarray, terms: int) -> np.ndarray:
    factors = np.ones(totals.shape) / totals[:, :1]
    factors[:, 0] = 1
    factors[:, 1 : 1 + terms] *= 2
    return factors
