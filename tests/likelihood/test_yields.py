"""Shapes, yields, signed weights, intervals, limits and the χ² test, against closed forms and SciPy."""

from pathlib import Path

import casadi
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from densemble.errors import InputError
from densemble.likelihood.densities import shapes
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample

FILE = Path(__file__).with_name("users_densities.py")
SUM = "signal=gaussian+background=uniform"


def fixed(**values):
    return {name: {"lower": value, "upper": value} for name, value in values.items()}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "parameters", "peer"),
    [
        (shapes.gaussian, (2, 0.7), stats.norm(2, 0.7).pdf),
        (shapes.gaussian, (-9, 1.5), stats.norm(-9, 1.5).pdf),
        (shapes.cauchy, (2, 0.7), stats.cauchy(2, 0.7).pdf),
        (shapes.voigt_profile, (2, 0.7, 0.1), lambda y: special.voigt_profile(y - 2, 0.7, 0.1)),
        (shapes.crystal_ball, (3, 0.5, 1.2, 2.5), stats.crystalball(1.2, 2.5, 3, 0.5).pdf),
        (
            shapes.crystal_ball,
            (2, 0.5, 10, 3, 1.2, 2.5),
            lambda y: stats.crystalball.pdf(-y, 1.2, 2.5, -2, 0.5),
        ),
        (shapes.exponential, (-0.8,), lambda y: np.exp(0.8 * y)),
        (shapes.exponential, (1e-3,), lambda y: np.exp(-1e-3 * y)),
        (shapes.power_law, (1,), lambda y: 1 / y),
        (shapes.polynomial, (0.3, 0.2), np.polynomial.Chebyshev([1, 0.3, 0.2], (1, 4))),
    ],
)
def test_each_shape_is_normalised_over_its_range(shape, parameters, peer):
    places = np.array([1, 1.9, 2.5, 4])
    found = [float(casadi.evalf(casadi.exp(shape(casadi.SX(y), (1, 4), *parameters)))) for y in places]
    np.testing.assert_allclose(found, peer(places) / integrate.quad(peer, 1, 4, epsabs=0)[0], rtol=1e-7)


def test_yields_and_their_intervals_are_those_of_a_direct_fit(rng):
    values = np.r_[rng.normal(5, 0.3, 40), rng.uniform(0, 10, 400)]
    peak = stats.norm.pdf(values, 5, 0.3)

    def profiled(signal):
        def loss(background):
            return signal + background - np.log(signal * peak + background / 10).sum()

        return optimize.minimize_scalar(loss, bounds=(200, 600), options={"xatol": 1e-8}).fun

    best = optimize.minimize_scalar(profiled, bounds=(1, 100), options={"xatol": 1e-6})
    ends = [optimize.brentq(lambda s: profiled(s) - best.fun - 0.5, best.x, far) for far in (1, 100)]
    built_in = Model(density=SUM, range=(0, 10), parameters=fixed(signal_location=5, signal_scale=0.3))
    own = Model(
        density=f"{FILE}:counted", range=(0, 10), extended=True, parameters=fixed(location=5, scale=0.3)
    )
    for model, name in ((built_in, "signal_yield"), (own, "signal")):
        fit = fit_density(model, FitSample(values))
        assert fit[name] == pytest.approx((best.x, np.ptp(ends) / 2), rel=0.01)
        assert fit.log_likelihood == pytest.approx(-best.fun)
        np.testing.assert_allclose(fit.profile(name).interval(), ends, rtol=1e-4)


@pytest.mark.parametrize(("rows", "replicates"), [(400, 0), (400, 150), (5000, 150)])
def test_a_weighted_yield_has_the_error_of_its_sum(rng, rows, replicates):
    sample = FitSample(rng.normal(size=rows), rng.normal(3, 2, rows))
    fit = fit_density(Model(density="gaussian", extended=True), sample, replicates)
    assert fit["gaussian_yield"][0] == pytest.approx(sample.weights.sum())
    assert fit["gaussian_yield"][1] == pytest.approx(
        np.linalg.norm(sample.weights), rel=0.2 if replicates else 1e-6
    )


def test_peaks_are_found_without_starts(rng):
    values = np.r_[rng.normal(1173, 1, 150), rng.normal(1332, 1.2, 300), 50 + rng.exponential(700, 8000)]
    model = Model(density="gaussian+gaussian+exponential", range=(50, np.inf))
    fit = fit_density(model, FitSample(values))
    assert (np.abs(fit.values - [150, 1173, 1, 300, 1332, 1.2, 8000, 1 / 700]) < 3.5 * fit.errors).all()


def test_the_limit_on_an_empty_window_is_three_events(rng):
    model = Model(density=SUM, range=(0, 10), parameters=fixed(signal_location=5, signal_scale=1e-5))
    profile = fit_density(model, FitSample(rng.uniform(0, 10, 300))).profile("signal_yield")
    assert profile.upper_limit() == pytest.approx(-np.log(0.05), rel=1e-3)
    assert profile.upper_limit(0.9) == pytest.approx(np.log(10), rel=1e-3)
    assert profile.interval() == pytest.approx((0, 0.5), abs=1e-3)


def test_the_limit_after_a_deficit_is_that_of_cls(rng):
    values = rng.normal(size=400)
    values += -0.05 - values.mean()
    model = Model(density="gaussian", parameters=fixed(scale=1) | {"location": {"lower": 0}})
    limit = fit_density(model, FitSample(values)).profile("location").upper_limit()
    assert stats.norm.cdf(-0.05, limit, 0.05) / stats.norm.cdf(-0.05, 0, 0.05) == pytest.approx(
        0.05, rel=0.01
    )


def test_intervals_of_derived_parameters(rng):
    values = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 200)
    fit = fit_density(Model(density="gaussian"), FitSample(values))
    # For a correlation the deviance is 2n log cosh of the distance in Fisher's z.
    expected = np.tanh(
        np.arctanh(fit["correlation_1_2"][0]) + np.arccosh(np.exp(1 / 400)) * np.array([-1, 1])
    )
    np.testing.assert_allclose(fit.profile("correlation_1_2").interval(), expected, rtol=1e-5)
    angles = fit_density(Model(density="polarization"), FitSample(rng.vonmises(np.pi / 2, 1.5, 2000)))
    for name in angles.names:
        assert np.ptp(angles.profile(name).interval()) / 2 == pytest.approx(angles[name][1], rel=0.1)


def subtracted(rng):
    """A signal and a background, less a sideband's share of the background."""
    values = np.r_[rng.normal(1, 1, 600), rng.normal(0.5, 1.1, 900)]
    return FitSample(values, np.r_[np.ones(900), np.full(600, -0.5)])


def test_negative_weights_give_standard_pulls_and_intervals_to_match(rng):
    fits = [fit_density(Model(density="gaussian"), subtracted(rng)) for _ in range(100)]
    pulls = np.array([(fit.values - 1) / fit.errors for fit in fits])
    assert np.abs(pulls.mean(axis=0)).max() < 0.3
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.2)
    assert np.ptp(fits[0].profile("location").interval()) / 2 == pytest.approx(fits[0].errors[0], rel=0.01)
    assert stats.kstest([fit.goodness().p_value for fit in fits], "uniform").pvalue > 0.001


def test_the_test_of_fit_is_calibrated_on_rounded_values_and_sees_a_wrong_shape(rng):
    model = Model(density="gaussian")
    tests = [fit_density(model, FitSample(rng.normal(0, 20, 1000).round())).goodness() for _ in range(80)]
    assert stats.kstest([test.p_value for test in tests], "uniform").pvalue > 0.01
    assert fit_density(model, FitSample(rng.standard_t(3, 1000))).goodness().p_value < 1e-4


def test_a_rare_peak_does_not_hide_a_wrong_background(rng):
    values = np.r_[rng.normal(5, 0.002, 20), 10 * rng.random(3000) ** 1.3]
    assert fit_density(Model(density=SUM, range=(0, 10)), FitSample(values)).goodness().p_value < 1e-6


def test_counts_get_pearsons_test(rng):
    dose, trials = np.linspace(-1, 1, 8), np.full(8, 60)
    hits = rng.binomial(trials, special.expit(dose))
    fit = fit_density(
        Model(density="binomial", covariates=("x",)), FitSample(hits, covariates=dose, trials=trials)
    )
    chance = special.expit(fit.values[0] + fit.values[1] * dose)
    assert fit.goodness().chi_squared == pytest.approx(
        np.sum((hits - 60 * chance) ** 2 / (60 * chance * (1 - chance)))
    )
    assert fit.goodness().degrees_of_freedom == 6


@pytest.mark.parametrize("angle", np.linspace(-1.5, 3, 7))
def test_any_fixed_angle_gives_the_best_degree_along_it(rng, angle):
    phi = rng.vonmises(0, 0.3, 500) / 2
    fit = fit_density(Model(density="polarization", parameters=fixed(angle=angle)), FitSample(phi))
    best = optimize.minimize_scalar(lambda d: -np.log1p(d * np.cos(2 * (phi - angle))).sum(), bounds=(0, 1))
    assert fit["degree"][0] == pytest.approx(best.x, abs=1e-4)
    assert fit["angle"][1] == 0 < fit["degree"][1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"density": "gaussian+uniform"}, "needs a range"),
        ({"density": "gaussian+von-mises"}, "nor a shape"),
        ({"density": "power-law", "range": (0, 1)}, "above zero"),
        ({"density": "binomial", "extended": True}, "has no yield"),
        ({"density": "a.py:b", "extended": True}, "give the range"),
    ],
)
def test_impossible_models_are_named(model, message):
    with pytest.raises(InputError, match=message):
        Model.parse(model, "options")
