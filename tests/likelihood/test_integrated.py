"""Fits through noise and through posteriors, against closed forms and planted truths."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from densemble.errors import InputError
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import read_posteriors, write_posteriors
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.likelihood.sample import FitSample

GAUSSIAN = Model(density="gaussian")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_recovers(fit, truth, precision):
    assert (np.abs(fit.values - truth) < 3 * fit.errors).all()
    assert (fit.errors < precision).all()


def assert_agree(fit, other, share=0.1):
    assert (np.abs(fit.values - other.values) < share * other.errors).all()
    np.testing.assert_allclose(fit.errors, other.errors, rtol=share / 2)


def single(family, prior, location, scale, dof=None):
    return FitSample(
        posteriors=Posteriors(family, prior, np.ones((len(scale), 1)), location[:, None], scale[:, None], dof)
    )


def test_equal_noise_subtracts_in_quadrature(rng):
    values = rng.normal(size=500)
    fit = fit_density(GAUSSIAN, FitSample(values, noise=np.full(500, 0.6)))
    np.testing.assert_allclose(fit.values, [values.mean(), np.sqrt(values.var() - 0.36)], 1e-7)


def test_noise_that_explains_everything_leaves_an_upper_limit(rng):
    values = stats.zscore(rng.normal(size=400)) * 0.95
    fit = fit_density(GAUSSIAN, FitSample(values, noise=np.ones(400)))
    scale, error = fit["scale"]
    fall = stats.norm.logpdf(values).sum() - stats.norm.logpdf(values, scale=np.hypot(1, error)).sum()
    assert scale < 1e-3
    assert fall == pytest.approx(0.5, abs=0.01)
    assert "scale is at a limit" in fit.notes[0]


@pytest.mark.parametrize("name", ["gaussian", "cauchy"])
def test_cells_agree_with_the_closed_form(rng, name):
    noise = rng.uniform(0.1, 2, 1000)
    values = (
        rng.normal(size=1000) if name == "gaussian" else rng.standard_cauchy(1000)
    ) + noise * rng.normal(size=1000)
    sample = FitSample(values, noise=noise)
    assert_agree(
        fit_density(Model(density=name, range=(-1e5, np.inf)), sample),
        fit_density(Model(density=name), sample),
    )


@pytest.mark.parametrize(("name", "span"), [("gaussian", (2, 6)), ("von-mises", (2, 5))])
def test_a_range_selects_measured_values(rng, name, span):
    noise = rng.uniform(0.2, 0.9, 4000)
    values = (
        rng.normal(3, 1, 4000) if name == "gaussian" else rng.vonmises(3, 1, 4000)
    ) + noise * rng.normal(size=4000)
    values = values % (2 * np.pi) if name == "von-mises" else values
    kept = (values > span[0]) & (values < span[1])
    assert_recovers(
        fit_density(Model(density=name, range=span), FitSample(values[kept], noise=noise[kept])), [3, 1], 0.15
    )


@pytest.mark.parametrize(("dimensions", "unit"), [(1, 1e-25), (1, 1e25), (2, 1e-9), (3, 1)])
def test_posteriors_over_their_prior_give_the_measurements_likelihood(rng, dimensions, unit):
    noise = rng.uniform(0.5, 1.5, (600, dimensions)) * unit
    values = rng.normal(1, 0.7, noise.shape) * unit + noise * rng.normal(size=noise.shape)
    prior = Prior.of(rng.normal(0, 2 * unit, (100_000, dimensions)), "vector")
    variance = 1 / ((2 * unit) ** -2 + noise**-2)
    posteriors = single("gaussian", prior, values * variance / noise**2, np.sqrt(variance))
    assert_agree(
        fit_density(GAUSSIAN, posteriors), fit_density(GAUSSIAN, FitSample(values, noise=noise)), 0.25
    )


def test_a_density_far_narrower_than_the_predictions(rng):
    noise = np.where(rng.random(1000) < 0.1, 0.003, 1)
    values = rng.normal(0, 0.005, 1000) + noise * rng.normal(size=1000)
    posteriors = single("gaussian", Prior.of(rng.uniform(-8, 8, 1000)), values, noise)
    assert_agree(fit_density(GAUSSIAN, posteriors), fit_density(GAUSSIAN, FitSample(values, noise=noise)))


@pytest.mark.parametrize("dimensions", [1, 2])
def test_student_t_posteriors(rng, dimensions):
    shape = (2000, dimensions)
    values, prior = (
        rng.normal(1, 0.7, shape) + 0.5 * rng.standard_t(3, shape),
        Prior.of(rng.uniform(-60, 60, shape), "vector"),
    )
    fit = fit_density(
        GAUSSIAN, single("student-t", prior, values, np.full(shape, 0.5), np.full((2000, 1), 3))
    )
    assert_recovers(fit, [1, 0.7] if dimensions == 1 else [1, 1, 0.7, 0.7, 0], 0.06)


def test_mixture_posteriors_of_a_value_seen_without_its_sign(rng):
    seen = np.abs(rng.normal(0, 0.8, 2000) + 0.5 * rng.normal(size=2000))
    mixture = Posteriors(
        "gaussian",
        Prior.of(rng.uniform(-6, 6, 2000)),
        np.ones((2000, 2)),
        np.c_[seen, -seen],
        np.full((2000, 2), 0.5),
    )
    fit = fit_density(
        Model(density="gaussian", parameters={"location": {"lower": 0, "upper": 0}}),
        FitSample(posteriors=mixture),
    )
    assert fit["scale"][0] == pytest.approx(np.sqrt((seen**2).mean() - 0.25), abs=1e-4)


def test_von_mises_posteriors_across_the_wrap(rng):
    scale, prior = rng.uniform(0.2, 1.2, 3000), Prior.of(rng.uniform(0, 2 * np.pi, 5000), "angle")
    angles = rng.vonmises(rng.vonmises(3, 2, 3000), scale**-2)
    assert_recovers(
        fit_density(Model(density="von-mises"), single("von-mises", prior, angles, scale)), [3, 2], 0.1
    )


def test_class_posteriors_from_an_unbalanced_training_set(rng):
    x = rng.normal(size=4000)
    truth = rng.random(4000) < special.expit(x - 1)
    probability = special.expit((truth + 0.5 * rng.normal(size=4000) - 0.5) / 0.25 + np.log(3))
    posteriors = Posteriors(
        "softmax", Prior.of(np.array([0, 1, 1, 1]), "class"), np.c_[1 - probability, probability]
    )
    fit = fit_density(
        Model(density="binomial", covariates=("x",)), FitSample(posteriors=posteriors, covariates=x)
    )
    assert_recovers(fit, [-1, 1], 0.08)
    assert_recovers(
        fit_density(Model(density="categorical"), FitSample(posteriors=posteriors)), [0.697, 0.303], 0.012
    )


def test_priors(rng):
    assert Prior.of(rng.uniform(-3, 3, 5000)).density(np.array([[0.0], [3.1]])) == pytest.approx(
        [1 / 6, 0], abs=1e-3
    )
    arc = Prior.of(rng.uniform(3, 4, 5000), "angle")
    assert arc.density(np.array([[3.5], [3.5 - 2 * np.pi], [0]])) == pytest.approx([1, 1, 0], abs=0.01)
    gapped = Prior.of(np.r_[rng.uniform(0, 1, 5000), rng.uniform(2, 3, 5000)])
    assert gapped.density(np.array([[0.5], [1.5]])) == pytest.approx([0.5, 0], abs=0.02)
    normal, points = (
        stats.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]]),
        np.array([[0.0, 0], [1, -1], [1, 1]]),
    )
    np.testing.assert_allclose(
        Prior.of(normal.rvs(50_000, rng), "vector").density(points), normal.pdf(points), 0.05
    )


def test_a_prediction_outside_the_training_labels_is_named(rng):
    posteriors = single("gaussian", Prior.of(rng.random(100)), np.array([0.2, 0.4, 9, 0.5]), np.full(4, 0.1))
    with pytest.raises(InputError, match=r"row 3.*outside"):
        fit_density(GAUSSIAN, posteriors)


def test_files_keep_the_mixture(rng, tmp_path):
    prior, shape = Prior.of(rng.normal(size=(500, 2)), "vector"), (5, 3, 2)
    written = Posteriors(
        "student-t", prior, rng.random((5, 3)), rng.random(shape), rng.random(shape), np.full((5, 3), 4)
    )
    write_posteriors(tmp_path / "posteriors.parquet", "place", written, {"run": np.arange(5)})
    read, table = read_posteriors(tmp_path / "posteriors.parquet")
    assert read.prior == prior
    np.testing.assert_allclose(read.sigma, written.sigma)
    np.testing.assert_allclose(table.matrix(["place_1", "place_2", "run"]), np.c_[written.mean, range(5)])


def test_the_first_format_still_opens():
    posteriors, table = read_posteriors(Path(__file__).parents[1] / "formats" / "posteriors-1.parquet")
    assert (posteriors.weight * posteriors.location).sum(axis=1).tolist() == [1.75, 3]
    assert table.numbers("height").tolist() == [1.75, 3]
