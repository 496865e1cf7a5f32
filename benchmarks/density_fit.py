"""A weighted Cauchy fit of a million rows with 200 bootstrap replicates, against SciPy and iminuit.

The peers get analytic gradients, start from the fit to all rows, and see only the rows that a replicate drew,
once each, with their counts. Their time is given with and without the drawing; densemble's includes it.
"""

import numpy as np
from iminuit import Minuit
from scipy.optimize import minimize

from benchmarks._timing import one_thread, time_call
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample
from densemble.statistics.resampling import Resamples

CLOCK = "CPU seconds on one thread"
ROWS, REPLICATES = 1_000_000, 200


class Cauchy:
    def __init__(self, values, weights):
        self.values, self.weights, self.total = values, weights, weights.sum()

    def both(self, parameters):
        location, scale = parameters
        residual = self.values - location
        squared = residual * residual
        squared += scale * scale
        pull = self.weights / squared
        gradient = np.array([-2 * pull @ residual, 2 * scale * pull.sum() - self.total / scale])
        return self.weights @ np.log(squared, out=squared) - self.total * np.log(scale), gradient

    def value(self, parameters):
        squared = self.values - parameters[0]
        squared *= squared
        squared += parameters[1] ** 2
        return self.weights @ np.log(squared, out=squared) - self.total * np.log(parameters[1])


def by_scipy(cauchy, start):
    def mean(parameters):
        value, gradient = cauchy.both(parameters)
        return value / cauchy.total, gradient / cauchy.total

    return minimize(
        mean,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(None, None), (1e-6, None)],
        tol=1e-12,
        options={"gtol": 1e-6},
    ).x


def by_iminuit(cauchy, start):
    minuit = Minuit(cauchy.value, start, grad=lambda parameters: cauchy.both(parameters)[1])
    minuit.errordef, minuit.errors, minuit.strategy = Minuit.LIKELIHOOD, [0.005, 0.005], 0
    return np.array(minuit.migrad().values)


def resampled(sample, counts):
    drawn = np.flatnonzero(counts)
    return Cauchy(sample.values[:, 0].take(drawn), (counts * sample.weights).take(drawn))


@one_thread()
def run():
    rng = np.random.default_rng(0)
    sample = FitSample(91 + 2.5 * rng.standard_cauchy(ROWS), rng.uniform(0.2, 1, ROWS))
    model = Model(density="cauchy")
    fit_density(model, sample.thinned(5000), replicates=2)
    ours = time_call(lambda: fit_density(model, sample, REPLICATES, seed=1))
    timings, drawing = {by_scipy: [], by_iminuit: []}, 0.0
    for index in range(REPLICATES):
        # NumPy's drawing is what is timed, but the fits take densemble's resamples, to compare the answers.
        drawing += time_call(
            lambda: resampled(sample, np.bincount(rng.integers(0, ROWS, ROWS), minlength=ROWS))
        ).cpu
        cauchy = resampled(sample, Resamples(ROWS, [index], seed=1).counts()[0])
        for peer, taken in timings.items():
            taken.append(time_call(lambda peer=peer, cauchy=cauchy: peer(cauchy, ours.result.values)))
    rows = [{"fitter": "densemble", "CPU s": ours.cpu}]
    for name, taken in zip(("scipy L-BFGS-B", "iminuit"), timings.values(), strict=True):
        fitting = sum(timing.cpu for timing in taken)
        rows.append(
            {
                "fitter": name,
                "CPU s": fitting + drawing,
                "ratio": (fitting + drawing) / ours.cpu,
                "ratio, peer's drawing free": fitting / ours.cpu,
                "largest difference": np.abs(
                    ours.result.replicates - [timing.result for timing in taken]
                ).max(),
            }
        )
    return rows
