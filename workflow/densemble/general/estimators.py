"""The ways to fit a density to an ensemble's predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from densemble.likelihood.densities.catalogue import in_range
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.sample import Sample
from densemble.likelihood.weights import sigma_weights


def integrated(model: Model, sample: Sample) -> Sample:
    """Each prediction enters with its whole distribution."""
    return sample


@dataclass(frozen=True)
class PointFit:
    """The paper's fit to point predictions. One that falls outside the model's range has no weight."""

    weights: Callable[[Posteriors], np.ndarray]

    @classmethod
    def with_exponent(cls, exponent: float) -> "PointFit":
        return cls(lambda posteriors: sigma_weights(posteriors.sigma, exponent))

    def __call__(self, model: Model, sample: Sample) -> Sample:
        assert sample.posteriors
        values, weights = sample.values, sample.weights * self.weights(sample.posteriors)
        if model.range:
            inside = in_range(model, values)
            values, weights = np.where(inside, values, values[inside.argmax()]), weights * inside[:, 0]
        return Sample(values, weights, sample.covariates)
