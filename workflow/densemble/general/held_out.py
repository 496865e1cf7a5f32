"""Measure a fit's bias on held-out labels, reweighted to the density that was fitted to the sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.catalogue import build_density
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import TURN, Prior
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import Sample
from densemble.statistics.seeds import named_rng
from densemble.statistics.sums import effective_events

Estimator = Callable[[Model, Sample], Sample]
"""From a sample of posteriors to the sample that a method fits, row for row."""
_FEWEST_EFFECTIVE = 20


@dataclass(frozen=True)
class Bias:
    """A method's fit minus the fit to the true labels. Without replicates the error is NaN."""

    value: np.ndarray
    error: np.ndarray
    fit: Fit


@dataclass(frozen=True)
class HeldOut:
    """Labelled examples whose weights make them a stand-in for the sample."""

    model: Model
    prior: Prior
    rows: np.ndarray
    """Those of the held-out set that have any weight."""
    truth: Sample
    replicates: int
    seed: int

    @classmethod
    def like(
        cls, model: Model, sample: Sample, fit: Fit, labels: np.ndarray, replicates: int = 0, seed: int = 0
    ) -> "HeldOut":
        """`fit` is the integrated fit to `sample`, which also lends each example a row of its covariates."""
        assert sample.posteriors
        prior = sample.posteriors.prior
        covariates = sample.covariates[named_rng(seed, "covariates").integers(len(sample), size=len(labels))]
        wanted, present = fit.density(labels, covariates if model.covariates else None), prior.density(labels)
        weights = np.divide(wanted, present, out=np.zeros(len(labels)), where=present > 0)
        if (effective := effective_events(weights)) < _FEWEST_EFFECTIVE:
            raise InputError(
                f"only {effective:.3g} effective held-out labels lie where the fitted density does, too "
                "few to check the fit; label more examples there, or raise the shares under split"
            )
        rows = np.flatnonzero(weights)
        return cls(model, prior, rows, Sample(labels, weights, covariates).take(rows), replicates, seed)

    def bias(self, estimator: Estimator, posteriors: Posteriors) -> Bias:
        """`posteriors` are those of the whole held-out set. Both fits see the same resamples."""
        predicted = Sample(
            posteriors=posteriors.take(self.rows),
            weights=self.truth.weights,
            covariates=self.truth.covariates,
        )
        fit = fit_density(self.model, estimator(self.model, predicted), self.replicates, self.seed)
        wrapped = build_density(self.model, self.truth).wrapped
        value = wrapped(fit.values - self._reference.values)
        if not self.replicates:
            return Bias(value, np.full(len(value), np.nan), fit)
        return Bias(
            value, wrapped(fit.replicates - self._reference.replicates - value).std(axis=0, ddof=1), fit
        )

    @cached_property
    def _reference(self) -> Fit:
        model = self.model.model_copy(update={"range": self._support()})
        return fit_density(model, self.truth, self.replicates, self.seed)

    def _support(self) -> tuple[float, float] | None:
        """No label lies beyond the training labels, which the fit to the true ones must allow for."""
        given, marginals = self.model.range, self.prior.marginals
        if len(marginals) != 1 or self.model.covariates:
            return given
        low, high = marginals[0].low, marginals[0].high
        if self.prior.kind == "angle":
            return given or (None if np.isclose(high - low, TURN) else (low, high))
        return (max(low, given[0]), min(high, given[1])) if given else (low, high)


def relative_error(bias: np.ndarray, variance: np.ndarray, unit: Fit) -> float:
    """The mean squared error, summed over the free parameters, each in units of its variance in `unit`."""
    free = unit.errors > 0
    return float(((bias**2 + variance)[free] / unit.errors[free] ** 2).sum())
