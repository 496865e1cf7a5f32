"""The fits to an ensemble's predictions, and their bias on held-out labels weighted like the sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.catalogue import build_density, in_range
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import TURN, Prior
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import FitSample
from densemble.likelihood.weights import sigma_weights
from densemble.statistics.seeds import named_rng
from densemble.statistics.sums import effective_events

FitMethod = Callable[[Model, FitSample], FitSample]
"""Turns a sample of posteriors into the sample that a method fits, row for row."""
_FEWEST_EFFECTIVE = 20
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Labelled:
    posteriors: Posteriors
    labels: np.ndarray
    covariates: Any = None

    def __post_init__(self) -> None:
        if self.covariates is None:
            object.__setattr__(self, "covariates", np.empty((len(self.labels), 0)))


def model_of_labels(model: Model, prior: Prior) -> Model:
    """The model for a fit to true labels: cut to the training labels' range, beyond which none lies.

    A Gaussian is left whole, so that it gives the mean and standard deviation of labels of any shape.
    """
    if len(prior.marginals) != 1 or model.covariates or (model.density == "gaussian" and not model.range):
        return model
    given, (low, high) = model.range, prior.box[0]
    if prior.kind == "angle":
        span = given or (None if np.isclose(high - low, TURN) else (low, high))
    else:
        span = (max(low, given[0]), min(high, given[1])) if given else (low, high)
    return model.model_copy(update={"range": span})


def check_effective(weights: np.ndarray) -> None:
    if (effective := effective_events(weights) if weights.any() else 0) < _FEWEST_EFFECTIVE:
        raise InputError(
            f"only {effective:.3g} effective held-out labels lie where the sample does, too "
            "few to check the fit; label more examples there, or raise the shares under split"
        )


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
    """The rows of the held-out set that have any weight."""
    truth: FitSample
    replicates: int
    seed: int

    @classmethod
    def like(
        cls, model: Model, sample: FitSample, fit: Fit, labels: np.ndarray, replicates: int = 0, seed: int = 0
    ) -> "HeldOut":
        """Weight the `labels` to the density of `fit`. Each gets a random row of the sample's covariates."""
        assert sample.posteriors
        prior = sample.posteriors.prior
        covariates = sample.covariates[named_rng(seed, "covariates").integers(len(sample), size=len(labels))]
        wanted, present = fit.density(labels, covariates if model.covariates else None), prior.density(labels)
        weights = np.divide(wanted, present, out=np.zeros(len(labels)), where=present > 0)
        check_effective(weights)
        return cls.weighted(model, prior, FitSample(labels, weights, covariates), replicates, seed)

    @classmethod
    def weighted(
        cls, model: Model, prior: Prior, truth: FitSample, replicates: int = 0, seed: int = 0
    ) -> "HeldOut":
        inside = in_range(model_of_labels(model, prior), truth.values[:, 0])
        rows = np.flatnonzero(inside & (truth.weights > _NEGLIGIBLE * truth.weights.max()))
        return cls(model, prior, rows, truth.take(rows), replicates, seed)

    def bias(self, estimator: FitMethod, posteriors: Posteriors) -> Bias:
        """A method's bias, given the whole held-out set's `posteriors`. Both fits see the same resamples."""
        predicted = FitSample(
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
        return fit_density(model_of_labels(self.model, self.prior), self.truth, self.replicates, self.seed)


def relative_error(bias: np.ndarray, variance: np.ndarray, unit: Fit) -> float:
    """The mean squared error, summed over the free parameters, each in units of its variance in `unit`."""
    free = unit.errors > 0
    return float(((bias**2 + variance)[free] / unit.errors[free] ** 2).sum())


def integrated(model: Model, sample: FitSample) -> FitSample:
    """Each prediction enters with its whole distribution."""
    return sample


@dataclass(frozen=True)
class PointFit:
    """The paper's fit to point predictions. One that falls outside the model's range has no weight."""

    weights: Callable[[Posteriors], np.ndarray]

    @classmethod
    def with_exponent(cls, exponent: float) -> "PointFit":
        return cls(lambda posteriors: sigma_weights(posteriors.sigma, exponent))

    def __call__(self, model: Model, sample: FitSample) -> FitSample:
        assert sample.posteriors
        values, weights = sample.values, sample.weights * self.weights(sample.posteriors)
        if model.range:
            inside = in_range(model, values)
            values, weights = np.where(inside, values, values[inside.argmax()]), weights * inside[:, 0]
        return FitSample(values, weights, sample.covariates)
