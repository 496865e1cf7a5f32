from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from densemble.errors import InputError
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample
from densemble.likelihood.solver import ConvergenceError
from densemble.likelihood.weights import class_weights, function_weights, sigma_weights

FILE = Path(__file__).with_name("users_densities.py")


def fit(function, sample, **model):
    return fit_density(Model(density=f"{FILE}:{function}", **model), sample)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e3])
def test_a_lifetime_is_the_mean_even_from_a_poor_start(rng, unit):
    times = rng.exponential(unit, 300)
    expected = (times.mean(), times.std() / np.sqrt(300))
    assert fit("decay", FitSample(times))["lifetime"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("search", ["auto", "nested"])
def test_several_optima_are_found_and_reported(rng, search):
    if search == "nested":
        pytest.importorskip("dynesty")
    values = np.r_[rng.normal(2, 0.1, 90), rng.normal(7, 0.1, 60), rng.uniform(0, 10, 200)]
    bounds = {"mass": {"lower": 0, "upper": 10}, "share": {"lower": 0, "upper": 1}}
    result = fit("peak", FitSample(values), parameters=bounds, search=search)
    assert result["mass"][0] == pytest.approx(2, abs=0.05)
    assert result.other_optima[0].values[0] == pytest.approx(7, abs=0.05)
    assert "optima" in result.notes[-1]


def test_a_range_normalises_the_function(rng):
    sample = FitSample(rng.normal(1, 1, 300).clip(-2, 3))
    built_in = Model(density="gaussian", range=(-2, 3), parameters={"scale": {"lower": 1, "upper": 1}})
    assert fit("unnormalised", sample, range=(-2, 3))["location"] == pytest.approx(
        fit_density(built_in, sample)["location"]
    )


def test_covariates_with_and_without_noise(rng):
    x, noise = rng.normal(size=500), np.full(500, 0.6)
    values = 2 * x + rng.normal(size=500)
    slope = x @ values / (x @ x)
    variance = np.mean((values - slope * x) ** 2)
    np.testing.assert_allclose(
        fit("line", FitSample(values, covariates=x), covariates=("x",)).values, [slope, np.sqrt(variance)]
    )
    noisy = fit("line", FitSample(values, covariates=x, noise=noise), covariates=("x",))
    np.testing.assert_allclose(noisy.values, [slope, np.sqrt(variance - 0.36)], atol=1e-3)


@pytest.mark.parametrize("sigma", [0.003, 0.1, 1.0])
def test_a_lifetime_with_noise_matches_the_closed_form(rng, sigma):
    times = rng.exponential(2, 40_000) + rng.normal(0, sigma, 40_000)
    exact = optimize.minimize_scalar(
        lambda lifetime: -stats.exponnorm.logpdf(times, lifetime / sigma, scale=sigma).sum(), bounds=(1, 3)
    )
    value, error = fit("decay", FitSample(times, noise=np.full(len(times), sigma)))["lifetime"]
    assert value == pytest.approx(exact.x, abs=0.05 * error)


def test_edges_inside_a_range_are_integrated_exactly(rng):
    sample = FitSample(np.r_[2 * np.sqrt(rng.random(300)) - 1, rng.uniform(-1, 1, 300)])
    assert fit("window", sample, range=(-3, 7))["slope"] == pytest.approx(
        fit("window", sample)["slope"], rel=1e-6
    )


def test_an_edge_that_a_parameter_moves_is_refused(rng):
    sample = FitSample(np.r_[2 + rng.exponential(1, 300).clip(0, 7), rng.uniform(0, 10, 300)])
    with pytest.raises(InputError, match="a parameter moves that edge"):
        fit("threshold", sample)
    value, error = fit("threshold", sample, parameters={"start": {"lower": 2, "upper": 2}})["share"]
    assert abs(value - 0.5) < 3 * error


def test_a_sum_of_peaks_with_noise_and_no_range(rng):
    values = np.r_[rng.normal(0, 1, 700), rng.normal(4, 1, 300)] + rng.normal(0, 0.5, 1000)

    def exact(parameters):
        share, *places = parameters
        return -np.log(stats.norm.pdf(values[:, None], places, 1.25**0.5) @ [share, 1 - share]).sum()

    expected = optimize.minimize(exact, [0.7, 0, 4], method="Nelder-Mead").x
    result = fit("two_peaks", FitSample(values, noise=np.full(1000, 0.5)), parameters={"first": {"upper": 2}})
    np.testing.assert_allclose(result.values, expected, atol=1e-3)


def test_an_interpolated_template(rng):
    value, error = fit("template", FitSample(np.r_[np.sqrt(rng.random(300)), rng.random(300)]))["share"]
    assert abs(value - 0.5) < 3 * error < 0.25


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("unnormalised", "integrates to 2.4"),
        ("logarithm", "not its logarithm"),
        ("with_math", "np.exp"),
        ("decay", r"row 2: -0.13\d* is outside the density's support"),
        ("absent", "cannot be loaded"),
        ("line", "'x' needs a default"),
    ],
)
def test_a_wrong_function_is_named(rng, function, message):
    with pytest.raises(InputError, match=message):
        fit(function, FitSample(rng.normal(size=100)))


def test_parameters_that_the_data_cannot_tell_apart(rng):
    with pytest.raises(ConvergenceError, match="do not determine 'a' and 'b'"):
        fit("redundant", FitSample(rng.normal(size=100)))


def test_weights():
    sigma = np.array([1e-200, 2e-200])
    np.testing.assert_allclose(sigma_weights(sigma, 3), [1, 1 / 8])
    np.testing.assert_allclose(function_weights(np.array([1, 2]), f"{FILE}:falling"), [1, np.exp(-1)])
    np.testing.assert_allclose(class_weights(np.array([[0.2, 0.8], [0.6, 0.4]])), [0.8, 0.6])
    with pytest.raises(InputError, match="must not rise"):
        function_weights(sigma, f"{FILE}:rising")
