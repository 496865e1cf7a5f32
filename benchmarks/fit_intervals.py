"""How often profile intervals and upper limits hold the truth, and how often the χ² test cries wolf.

Each case has 200 samples, which measure 68.3% to 3.3 points, and 95% or 5% to 1.5.
"""

import numpy as np

from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample
from densemble.statistics.seeds import named_rng

_KNOWN_PEAK = {"gaussian_location": {"lower": 5, "upper": 5}, "gaussian_scale": {"lower": 0.2, "upper": 0.2}}


def _peak(rng, signal, background):
    values = np.r_[rng.normal(5, 0.2, rng.poisson(signal)), rng.uniform(0, 10, rng.poisson(background))]
    model = Model(density="gaussian+uniform", range=(0, 10), parameters=_KNOWN_PEAK)
    return fit_density(model, FitSample(values)), "gaussian_yield", signal


def _subtracted(rng):
    """A signal and a background, less a sideband's share of the background."""
    signal, background, sideband = rng.poisson([600, 300, 600])
    values = np.r_[rng.normal(1, 1, signal), rng.normal(0.5, 1.1, background + sideband)]
    weights = np.r_[np.ones(signal + background), np.full(sideband, -0.5)]
    return fit_density(Model(density="gaussian"), FitSample(values, weights)), "scale", 1


CASES = {
    "yield of 100 on 1,000": lambda rng: _peak(rng, 100, 1000),
    "yield of 5 on 50": lambda rng: _peak(rng, 5, 50),
    "width, with negative weights": _subtracted,
}


def run():
    rows = []
    for case, draw in CASES.items():
        outcomes = []
        for index in range(200):
            fit, name, truth = draw(named_rng(0, case, index))
            profile, test = fit.profile(name), fit.goodness()
            low, high = profile.interval()
            within = abs(fit[name][0] - truth) < fit[name][1]
            outcomes.append(
                [
                    within,
                    low <= truth <= high,
                    truth <= profile.upper_limit(),
                    test.p_value < 0.05 if test else np.nan,
                ]
            )
        names = "within 1 error (%)", "in the 68% interval", "below the 95% limit", "p < 0.05"
        rows.append({"case": case, **dict(zip(names, 100 * np.mean(outcomes, axis=0), strict=True))})
    return rows
