"""Fits of exact values, against closed forms and SciPy."""

import casadi
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from benchmarks import fit_coverage
from densemble.errors import InputError
from densemble.likelihood.densities.special import log_normal_cdf, voigt
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample
from densemble.likelihood.solver import ConvergenceError
from densemble.statistics.resampling import Resamples

seeded = settings(max_examples=12, deadline=None, derandomize=True, database=None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def maximum(log_likelihood, start):
    options = {
        "xatol": 1e-8,
        "fatol": 1e-12,
        "initial_simplex": start + 0.2 * np.eye(len(start) + 1, len(start)),
    }
    return optimize.minimize(lambda p: -log_likelihood(*p), start, method="Nelder-Mead", options=options).x


def test_special_functions():
    x = np.array([0, 0.3, -2.9, -3.1, -8, -40, 5, 1e5])
    np.testing.assert_allclose(log_normal_cdf(casadi.DM(x)).full()[:, 0], special.log_ndtr(x), 1e-10, 1e-15)
    for width, sigma in [(1, 1), (1e-3, 1), (1, 1e-4)]:
        np.testing.assert_allclose(voigt(x, width, sigma), special.voigt_profile(x, sigma, width), 1e-8)


def test_weighted_gaussian_and_its_sandwich(rng):
    values, weights = rng.normal(3, 2, 500), rng.exponential(size=500)
    fit = fit_density(Model(density="gaussian"), FitSample(values, weights))
    mean = np.average(values, weights=weights)
    scale = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    assert fit["location"] == pytest.approx((mean, np.linalg.norm(weights * (values - mean)) / weights.sum()))
    assert fit["scale"][0] == pytest.approx(scale)
    assert fit.log_likelihood == pytest.approx(
        500 * np.average(stats.norm.logpdf(values, mean, scale), weights=weights)
    )


def test_multivariate_gaussian(rng):
    values = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 3)) * [1e-6, 1, 1e6] + 5
    fit = fit_density(Model(density="gaussian"), FitSample(values))
    correlations = np.corrcoef(values.T)[np.triu_indices(3, 1)]
    np.testing.assert_allclose(fit.values, [*values.mean(0), *values.std(0), *correlations], rtol=1e-7)


@pytest.mark.parametrize(("name", "peer"), [("gaussian", stats.norm), ("cauchy", stats.cauchy)])
@pytest.mark.parametrize("span", [(-1, 2), (-0.5, np.inf)])
def test_truncation(rng, name, peer, span):
    values = peer.rvs(size=1500, random_state=rng)
    values = values[(values > span[0]) & (values < span[1])]
    expected = maximum(
        lambda *p: peer.logpdf(values, *p).mean() - np.log(np.diff(peer.cdf(span, *p))[0]), (0, 1)
    )
    np.testing.assert_allclose(
        fit_density(Model(density=name, range=span), FitSample(values)).values, expected, atol=1e-5
    )


@pytest.mark.parametrize("concentration", [0.2, 3, 1e5])
def test_von_mises_across_the_wrap(rng, concentration):
    angles = rng.vonmises(np.pi, concentration, 2000)
    kappa, location, _ = stats.vonmises.fit(angles, fscale=1)
    np.testing.assert_allclose(
        fit_density(Model(density="von-mises"), FitSample(angles)).values, [location, kappa], 1e-6
    )


def test_fourier_series_and_polarization(rng):
    phi = rng.uniform(0, 2 * np.pi, 8000)
    phi = phi[2 * rng.random(8000) < 1 + 0.3 * np.sin(phi) + 0.4 * np.cos(2 * (phi - 0.5))]
    fit = fit_density(Model(density="fourier"), FitSample(phi))
    assert fit.names == ("cos1", "sin1", "cos2", "sin2")
    assert (np.abs(fit.values - [0, 0.3, 0.4 * np.cos(1), 0.4 * np.sin(1)]) < 3 * fit.errors).all()
    expected = maximum(lambda degree, angle: np.log1p(degree * np.cos(2 * (phi - angle))).mean(), (0.3, 0.3))
    np.testing.assert_allclose(
        fit_density(Model(density="polarization"), FitSample(phi)).values[:2], expected, 1e-5
    )


@pytest.mark.parametrize(
    ("link", "inverse"), [("logit", special.expit), ("probit", special.ndtr), ("cloglog", stats.gumbel_l.cdf)]
)
def test_counts_and_their_rows_give_one_fit(rng, link, inverse):
    dose, trials = np.linspace(-2, 1, 7), np.full(7, 40)
    hits = rng.binomial(trials, inverse(0.3 + dose))
    model = Model(density="binomial", link=link, covariates=("dose",))
    counts = fit_density(model, FitSample(hits, covariates=dose, trials=trials))
    rows = fit_density(model, FitSample((np.arange(40) < hits[:, None]).ravel(), covariates=dose.repeat(40)))
    expected = maximum(lambda a, b: stats.binom.logpmf(hits, trials, inverse(a + b * dose)).sum(), (0, 1))
    np.testing.assert_allclose(counts.values, expected, atol=1e-5)
    np.testing.assert_allclose(counts.covariance, rows.covariance, rtol=1e-6)


def test_counts_that_scatter_too_much_get_wider_errors(rng):
    hits = rng.binomial(100, rng.beta(5, 5, 200))
    fit = fit_density(Model(density="binomial"), FitSample(hits, trials=np.full(200, 100)))
    assert fit.errors[0] == pytest.approx(4 * hits.std() / 100 / np.sqrt(200), rel=0.02)


def test_shares_with_a_class_that_never_occurs():
    fit = fit_density(Model(density="categorical"), FitSample(np.repeat([0, 2], [300, 100])))
    np.testing.assert_allclose(fit.values, [0.75, 0, 0.25], atol=1e-7)
    np.testing.assert_allclose(fit.errors, [0.0217, 0.5 / 400, 0.0217], rtol=0.02)


def test_bounds_and_constraints(rng):
    sample = FitSample(rng.normal(5, 1, 400))
    mean, mean_square = sample.values.mean(), (sample.values**2).mean()
    bounded = fit_density(Model(density="gaussian", parameters={"location": {"upper": 4}}), sample)
    np.testing.assert_allclose(bounded.values, [4, np.sqrt(mean_square - 8 * mean + 16)], 1e-7)
    assert "location is at a limit" in bounded.notes[0]
    fixed = fit_density(Model(density="gaussian", parameters={"scale": {"lower": 2, "upper": 2}}), sample)
    assert fixed["scale"] == pytest.approx((2, 0))
    (location,) = maximum(lambda m: stats.norm.logpdf(sample.values, m, m / 10).mean(), (5,))
    for text in ("scale == location / 10", "0 <= 10 * scale <= location"):
        tied = fit_density(Model(density="gaussian", constraints=(text,)), sample)
        np.testing.assert_allclose(tied.values, [location, location / 10], 1e-6)


@seeded
@given(
    st.sampled_from(["gaussian", "cauchy"]),
    st.integers(-20, 20),
    st.floats(-1e8, 1e8),
    st.integers(-200, 200),
    st.booleans(),
)
def test_units_offsets_order_and_the_scale_of_weights_change_nothing(
    name, power, offset, weight_power, truncated
):
    rng, unit = np.random.default_rng(1), 10.0**power
    values, weights, order = rng.normal(size=200), rng.random(200), rng.permutation(200)
    spans = [(-4, 4), ((offset - 4) * unit, (offset + 4) * unit)] if truncated else [None, None]
    plain = fit_density(Model(density=name, range=spans[0]), FitSample(values, weights))
    moved = FitSample((values[order] + offset) * unit, weights[order] * 10.0**weight_power)
    other = fit_density(Model(density=name, range=spans[1]), moved)
    np.testing.assert_allclose(other.values / unit - [offset, 0], plain.values, atol=1e-6)
    np.testing.assert_allclose(other.errors / unit, plain.errors, rtol=1e-5)


@seeded
@given(st.integers(0, 1000), st.integers(-12, 12), st.floats(-1e6, 1e6))
def test_a_covariate_may_have_any_units_and_offset(seed, power, offset):
    rng, model = np.random.default_rng(seed), Model(density="binomial", covariates=("x",))
    x = rng.normal(size=200)
    outcomes = rng.random(200) < special.expit(x)
    plain = fit_density(model, FitSample(outcomes, covariates=x))
    other = fit_density(model, FitSample(outcomes, covariates=(x + offset) * 10.0**power))
    np.testing.assert_allclose(np.array(other["x"]) * 10.0**power, plain["x"], rtol=1e-6)


@pytest.mark.parametrize("rows", [300, 20_000])
def test_bootstrap_replicates_are_fits_to_the_resamples(rng, rows):
    values, weights = rng.standard_cauchy(rows), rng.random(rows)
    fit = fit_density(Model(density="cauchy"), FitSample(values, weights), replicates=100, seed=4)
    counts = Resamples(rows, [7], seed=4).counts()[0]
    expected = maximum(
        lambda *p: np.average(stats.cauchy.logpdf(values, *p), weights=counts * weights), (0, 1)
    )
    np.testing.assert_allclose(fit.replicates[7], expected, atol=1e-5)
    np.testing.assert_allclose(
        fit.errors, fit_density(Model(density="cauchy"), FitSample(values, weights)).errors, 0.25
    )


@pytest.mark.parametrize("case", [fit_coverage.weighted_gaussian, fit_coverage.binomial_counts])
def test_pulls(case):
    pulls = fit_coverage.pulls(case, 100)[1]
    assert abs(pulls.mean()) < 0.25
    assert pulls.std() == pytest.approx(1, abs=0.16)


@pytest.mark.parametrize(
    ("model", "sample", "message"),
    [
        ({"density": "gaussian"}, {"values": [0.1] * 7}, "equal"),
        ({"density": "von-mises"}, {"values": [0.1] * 7}, "equal"),
        ({"density": "gaussian"}, {"values": [1, 2]}, "too few"),
        ({"density": "gaussian"}, {"values": [1, np.nan, 2]}, "row 2"),
        ({"density": "gaussian"}, {"values": [1, 2, 3], "weights": [0, 0, 0]}, "all weights"),
        ({"density": "gaussian"}, {"values": [1, 2, 3], "noise": [1, 1, 0]}, "row 3: 0 is not a positive"),
        ({"density": "gaussian"}, {"values": [[1, 2], [2, 4], [4, 8]] * 3}, "linear combination"),
        ({"density": "gaussian", "range": (0, 2)}, {"values": [1, 3, 1.5]}, "row 2: 3 is outside the range"),
        ({"density": "gaussian", "constraints": ["open('x')"]}, {"values": [1, 2, 4]}, "not a comparison"),
        (
            {"density": "gaussian", "constraints": ["width > 1"]},
            {"values": [1, 2, 4]},
            "no parameter 'width'",
        ),
        ({"density": "cauchy"}, {"values": [1, 1, 1, 2, 3]}, "half or more"),
        ({"density": "von-mises"}, {"values": [1, 270, 3]}, "row 2.*degrees"),
        ({"density": "binomial"}, {"values": [0, 1, 2]}, "row 3.*support"),
        ({"density": "binomial"}, {"values": [1, 5], "trials": [4, 4]}, "row 2.*support"),
        ({"density": "binomial"}, {"values": [0, 0], "trials": [0, 0]}, "no values"),
        ({"density": "binomial"}, {"values": [1, 1, 1]}, "every outcome"),
        (
            {"density": "binomial", "covariates": ["x"]},
            {"values": [0, 1, 0], "covariates": [2, 2, 2]},
            "constant",
        ),
    ],
)
def test_bad_input_is_named(model, sample, message):
    with pytest.raises(InputError, match=message):
        fit_density(Model(**model), FitSample(**sample))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("x", [[1, 2, 3, 4, 5, 6], [1, 2, 3, 3, 5, 6], [-9, 2, 3, 3.0001, 5, 60]])
def test_separated_classes_are_named(link, x):
    with pytest.raises(InputError, match="perfectly separated by 'x'"):
        fit_density(
            Model(density="binomial", link=link, covariates=("x",)),
            FitSample([0, 0, 0, 1, 1, 1], covariates=x),
        )


def test_a_likelihood_without_a_finite_maximum_raises(rng):
    with pytest.raises(ConvergenceError):
        fit_density(Model(density="gaussian", range=(0, 1)), FitSample(rng.beta(0.6, 0.6, 300)))


def test_weights_that_leave_one_row_raise(rng):
    with pytest.raises(ConvergenceError, match="1 effective events"):
        fit_density(Model(density="gaussian"), FitSample(rng.normal(size=50), np.r_[1, np.full(49, 1e-12)]))


def test_an_angle_without_a_signal_is_called_undetermined():
    fit = fit_density(Model(density="polarization"), FitSample(np.radians(np.arange(370))))
    assert "angle is barely determined" in fit.notes[0]
