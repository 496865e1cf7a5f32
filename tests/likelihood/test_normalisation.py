"""A density is normalised however narrow it is and however many columns it has, or the fit is refused."""

from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from densemble.errors import DensembleError, InputError
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample

FILE = Path(__file__).with_name("users_densities.py")


def fit(function, sample, fixed=None, **model):
    parameters = {name: {"lower": value, "upper": value} for name, value in (fixed or {}).items()}
    return fit_density(Model(density=f"{FILE}:{function}", parameters=parameters, **model), sample)


def best(log_likelihood, low, high):
    return optimize.minimize_scalar(
        lambda p: -log_likelihood(p), bounds=(low, high), options={"xatol": 1e-10}
    ).x


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("position", "width"), [(2204.2, 0.8), (2871.3, 0.01), (77.7, 1e-5)])
def test_a_narrow_line_anywhere_on_a_wide_range(rng, position, width):
    values = np.r_[rng.exponential(500, 3000), rng.normal(position, width, 12)]
    values = values[values < 3000]

    def exact(share):
        height = share * stats.norm.pdf(values, position, width) + (1 - share) * stats.expon.pdf(
            values, 0, 500
        )
        return np.log(height / (share + (1 - share) * stats.expon.cdf(3000, 0, 500))).sum()

    fixed = {"position": position, "width": width, "rate": 0.002}
    result = fit("line_on_slope", FitSample(values), fixed, range=(0, 3000))
    assert result["share"][0] == pytest.approx(best(exact, 0, 1), rel=1e-5)


def test_a_resonance_in_the_square_of_the_value(rng):
    values = np.r_[rng.uniform(0, 100, 900), 3 + 5e-5 * rng.standard_cauchy(100)]
    peak = stats.cauchy.pdf(values, 3, 5e-5)
    expected = best(lambda share: np.log(share * peak + (1 - share) / 100).sum(), 0, 1)
    result = fit("resonance", FitSample(values), {"mass": 3, "width": 1e-4}, range=(0, 100))
    assert result["share"][0] == pytest.approx(expected, rel=1e-3)


def test_a_narrow_spot_in_two_columns(rng):
    values = np.r_[rng.random((450, 2)), rng.normal([0.3, 0.6], 1e-3, (50, 2))]
    peak = stats.norm.pdf(values, [0.3, 0.6], 1e-3).prod(axis=1)
    expected = best(lambda share: np.log(share * peak + 1 - share).sum(), 0, 1)
    assert fit("spot", FitSample(values), ranges=[(0, 1), (0, 1)])["share"][0] == pytest.approx(
        expected, rel=1e-5
    )


def test_a_gaussian_cut_in_two_columns(rng):
    values = rng.multivariate_normal([0, 1], [[1, 0.6], [0.6, 2]], 1500)
    values = values[(values[:, 0] > -0.5) & (np.abs(values[:, 1]) < 2.5)]
    result = fit_density(Model(density="gaussian", ranges=[(-0.5, np.inf), (-2.5, 2.5)]), FitSample(values))
    assert (np.abs(result.values - [0, 1, 1, 2**0.5, 0.6 / 2**0.5]) < 3 * result.errors).all()
    *location, sx, sy, correlation = result.values
    peer = stats.multivariate_normal(
        location, [[sx**2, correlation * sx * sy], [correlation * sx * sy, sy**2]]
    )
    mass = peer.cdf([20, 2.5], lower_limit=[-0.5, -2.5])
    assert result.log_likelihood == pytest.approx(np.log(peer.pdf(values) / mass).sum(), abs=0.05)


def test_a_range_with_a_covariate_normalises_each_row(rng):
    x = rng.integers(-3, 4, 400) / 2
    values = 2 * x + rng.normal(size=400)
    x, values = x[np.abs(values) < 2], values[np.abs(values) < 2]
    expected = best(lambda s: stats.truncnorm.logpdf(values, -2 - s * x, 2 - s * x, s * x).sum(), 0, 5)
    result = fit("line", FitSample(values, covariates=x), {"scale": 1}, range=(-2, 2), covariates=("x",))
    assert result["slope"][0] == pytest.approx(expected, rel=1e-6)
    assert result.goodness().p_value > 0.01


@pytest.mark.parametrize(("function", "columns"), [("blob", 2), ("nearly_normal", 1), ("wide_blob", 5)])
def test_a_function_that_is_not_normalised_is_refused(rng, function, columns):
    with pytest.raises(InputError, match="integrates to"):
        fit(function, FitSample(rng.normal(0, 2, (500, columns))))


def test_a_normalised_function_of_four_columns_is_not(rng):
    values = rng.normal(0, 2, (500, 4))
    assert fit("wide_blob", FitSample(values))["scale"][0] == pytest.approx(np.sqrt(np.mean(values**2)))


def test_an_endless_range_needs_a_finite_integral(rng):
    with pytest.raises(DensembleError):
        fit("peak", FitSample(rng.uniform(0, 10, 200)), {"mass": 5}, range=(0, np.inf))


def test_with_noise_a_line_that_the_cells_miss_is_refused(rng):
    values = np.r_[rng.exponential(500, 2000).clip(0, 2999), rng.normal(2204.2, 1, 40)]
    fixed = {"position": 2204.2, "width": 0.8, "rate": 0.002}
    with pytest.raises(DensembleError, match="too narrow"):
        fit("line_on_slope", FitSample(values, noise=np.full(len(values), 0.6)), fixed, range=(0, 3000))


def test_a_rare_line_among_many_rows_keeps_its_start(rng):
    values = np.r_[rng.exponential(500, 40_000), rng.normal(2204.2, 0.8, 30)]
    values = values[values < 2990]
    parameters = {"position": {"start": 2204}, "share": {"lower": 0, "upper": 1}}
    result = fit_density(
        Model(density=f"{FILE}:line_on_slope", range=(0, 2990), parameters=parameters), FitSample(values)
    )
    assert (np.abs(result.values - [2204.2, 0.8, 30 / 40_000, 0.002]) < 3.5 * result.errors).all()
