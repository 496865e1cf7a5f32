"""Labels under a wide, flat prior with Gaussian noise, whose posteriors are known without a network."""

import numpy as np

from densemble.general.held_out import Labelled
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.likelihood.sample import FitSample

PRIOR = Prior(kind="scalar", marginals=[{"low": -5, "high": 5, "shares": [1]}])


def posteriors_of(rng, labels, offset=0.0, stretch=1.0):
    noise = rng.uniform(0.4, 1.2, (len(labels), 1))
    measured = labels + noise * rng.standard_normal(noise.shape)
    return Posteriors("gaussian", PRIOR, np.ones_like(noise), measured + offset, stretch * noise)


def labelled(rng, count, **faults):
    labels = rng.uniform(-5, 5, (count, 1))
    return Labelled(posteriors_of(rng, labels, **faults), labels)


def sample(rng, count, **faults):
    return FitSample(posteriors=posteriors_of(rng, rng.normal(0.5, 1, (count, 1)), **faults))
