"""How often the truth lies within 1 and 1.96 reported errors, over 1,000 samples for each kind of fit.

The nominal shares are 68.3% and 95%, which 1,000 repetitions measure to 1.5 and 0.7 points.
"""

import numpy as np

from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.likelihood.sample import FitSample
from densemble.statistics.seeds import named_rng

ROWS = 1000
_PRIOR = Prior.of(np.random.default_rng(0).normal(0, 2, 200_000))


def weighted_gaussian(rng, replicates=0):
    sample = FitSample(rng.normal(1, 0.7, ROWS), rng.exponential(size=ROWS))
    return fit_density(Model(density="gaussian"), sample, replicates, int(rng.integers(1 << 30))), (1, 0.7)


def bootstrapped_gaussian(rng):
    return weighted_gaussian(rng, replicates=50)


def truncated_cauchy(rng):
    values = 91 + 2.5 * rng.standard_cauchy(ROWS)
    values = values[(values > 80) & (values < 120)]
    sample = FitSample(values, rng.exponential(size=len(values)))
    return fit_density(Model(density="cauchy", range=(80, 120)), sample), (91, 2.5)


def weighted_von_mises(rng):
    sample = FitSample(rng.vonmises(1, 2, ROWS), rng.exponential(size=ROWS))
    return fit_density(Model(density="von-mises"), sample), (1, 2)


def binomial_counts(rng):
    dose, trials = np.linspace(-2, 2, 10), np.full(10, 60)
    sample = FitSample(
        rng.binomial(trials, 1 / (1 + np.exp(0.5 - 1.5 * dose))), covariates=dose, trials=trials
    )
    return fit_density(Model(density="binomial", covariates=("dose",)), sample), (-0.5, 1.5)


def _measured(rng):
    noise = rng.uniform(0.3, 1.5, ROWS)
    return rng.normal(1, 0.7, ROWS) + noise * rng.normal(size=ROWS), noise


def noisy_gaussian(rng):
    values, noise = _measured(rng)
    return fit_density(Model(density="gaussian"), FitSample(values, noise=noise)), (1, 0.7)


def gaussian_posteriors(rng):
    """The posteriors that a perfect network would give, had it been trained on labels of width 2."""
    values, noise = _measured(rng)
    variance = 1 / (2.0**-2 + noise**-2)
    location, scale = (values * variance / noise**2)[:, None], np.sqrt(variance)[:, None]
    posteriors = Posteriors("gaussian", _PRIOR, np.ones((ROWS, 1)), location, scale)
    return fit_density(Model(density="gaussian"), FitSample(posteriors=posteriors)), (1, 0.7)


CASES = (
    weighted_gaussian,
    bootstrapped_gaussian,
    truncated_cauchy,
    weighted_von_mises,
    binomial_counts,
    noisy_gaussian,
    gaussian_posteriors,
)


def pulls(case, repetitions):
    """The parameters' names, and (fitted − true) / error for each repetition."""
    fits = [case(named_rng(0, case.__name__, index)) for index in range(repetitions)]
    return fits[0][0].names, np.array([(fit.values - truth) / fit.errors for fit, truth in fits])


def run():
    rows = []
    for case in CASES:
        names, values = pulls(case, 1000)
        rows += [
            {
                "fit": case.__name__.replace("_", " "),
                "parameter": name,
                "mean pull": round(pull.mean(), 2),
                "pull width": round(pull.std(), 2),
                "within 1 (%)": 100 * (np.abs(pull) < 1).mean(),
                "within 1.96 (%)": 100 * (np.abs(pull) < 1.96).mean(),
            }
            for name, pull in zip(names, values.T, strict=True)
        ]
    return rows
