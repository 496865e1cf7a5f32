"""The shape-free estimate and its two tests, on posteriors that are known without a network."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from densemble.errors import InputError
from densemble.general.agreement import InputColumns, check_inputs, shape_p_value
from densemble.general.analysis import corrected
from densemble.general.calibration import calibrated, fit_own_calibration
from densemble.general.density_table import density_columns
from densemble.general.held_out import Labelled
from densemble.general.label_density import estimate_density
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.likelihood.sample import FitSample
from tests.general.known_posteriors import PRIOR, labelled, posteriors_of

GAUSSIAN = Model(density="gaussian")


def estimated(rng, labels, model=GAUSSIAN, held_out=6000, **faults):
    sample = FitSample(posteriors=posteriors_of(rng, labels.reshape(-1, 1), **faults))
    return estimate_density(model, sample, labelled(rng, held_out, **faults))


def pulls(density, truth, model=GAUSSIAN):
    result = corrected(model, density)
    return (result.fit.values - truth) / result.total_error


def inputs_of(posteriors):
    return np.c_[posteriors.location, posteriors.scale]


def test_errors_cover_and_both_tests_are_uniform_although_the_posteriors_are_wrong():
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        truth = rng.uniform([-1, 0.7], [1, 1.2])
        held_out = labelled(rng, 2000, offset=0.3, stretch=1.3)
        posteriors = posteriors_of(rng, rng.normal(*truth, (800, 1)), offset=0.3, stretch=1.3)
        density = estimate_density(GAUSSIAN, FitSample(posteriors=posteriors), held_out)
        inputs = InputColumns("ab", inputs_of(posteriors), inputs_of(held_out.posteriors))
        found.append([*pulls(density, truth), shape_p_value(density), check_inputs(density, inputs).p_value])
    for column, law in zip(np.transpose(found), ["norm", "norm", "uniform", "uniform"], strict=True):
        assert stats.kstest(column, law).pvalue > 0.005
    assert np.std(found, axis=0)[:2] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    "law", [stats.expon(-2, 0.9), stats.dweibull(3, 0, 1.6)], ids=["skewed", "two peaks"]
)
def test_a_wrong_shape_is_found_and_drawn_and_the_result_is_still_the_labels_own(law):
    rng = np.random.default_rng(1)
    labels = law.rvs(6000, rng).clip(-5, 5)
    density = estimated(rng, labels, held_out=20_000)
    assert shape_p_value(density) < 1e-4
    assert np.abs(pulls(density, [labels.mean(), labels.std()])).max() < 3
    table = density_columns(density)
    widths, shares = table["high"] - table["low"], law.cdf(table["high"]) - law.cdf(table["low"])
    free, fitted = (np.abs(table[key] * widths - shares).sum() for key in ("density", "fitted"))
    assert free < 0.6 * fitted
    assert shares @ (np.abs(table["density"] - shares / widths) < 2 * table["error"]) > 0.7


def test_whole_numbers_have_the_shape_that_they_were_rounded_from():
    rng = np.random.default_rng(2)
    known, labels = rng.integers(-4, 5, (8000, 1)), rng.normal(0.3, 1.1, (4000, 1)).round()
    held_out = Labelled(posteriors_of(rng, known), known)
    density = estimate_density(GAUSSIAN, FitSample(posteriors=posteriors_of(rng, labels)), held_out)
    assert shape_p_value(density) > 0.01
    assert np.abs(pulls(density, [labels.mean(), labels.std()])).max() < 3


def test_a_cauchy_peak_narrower_than_the_noise():
    rng, model = np.random.default_rng(3), Model(density="cauchy")
    labels = stats.cauchy.rvs(0.5, 0.4, 5000, random_state=rng)
    density = estimated(rng, labels[np.abs(labels) < 5], model, held_out=20_000)
    assert np.abs(pulls(density, [0.5, 0.4], model)).max() < 3 and shape_p_value(density) > 0.01
    assert corrected(model, density).total_error[1] < 0.05


def test_a_bound_holds_and_leaves_an_error():
    rng, model = np.random.default_rng(4), Model(density="gaussian", parameters={"location": {"lower": 1}})
    result = corrected(model, estimated(rng, rng.normal(0.7, 1, 2000), model))
    assert result.fit.values == pytest.approx([1, np.hypot(1, 0.3)], abs=0.08)
    assert result.fit.values[0] > 1 - 1e-6 and result.total_error[0] > 1e-4


def test_a_class_that_the_sample_lacks_has_a_share_of_zero_within_a_real_error():
    rng, model = np.random.default_rng(5), Model(density="categorical")

    def classified(labels):
        logits = 2 * ((labels == np.arange(3)) + rng.normal(0, 0.7, (len(labels), 3)))
        return Posteriors("softmax", Prior(kind="class", shares=[1 / 3] * 3), softmax(logits, axis=1))

    for _ in range(4):
        known, labels = rng.integers(0, 3, (6000, 1)), rng.choice(2, (2000, 1), p=[0.3, 0.7])
        density = estimate_density(
            model, FitSample(posteriors=classified(labels)), Labelled(classified(known), known)
        )
        assert np.abs(pulls(density, [0.3, 0.7, 0], model)).max() < 3.5 and not shape_p_value(density) < 0.01
        assert density.fit.values.min() >= 0 and 0.002 < corrected(model, density).total_error[2] < 0.03


@pytest.mark.parametrize(("bend", "fits"), [(0, True), (0.6, False)])
def test_a_rate_that_bends_with_its_covariate_fails_the_shape_test(bend, fits):
    rng, model = np.random.default_rng(6), Model(density="binomial", covariates=["heat"])

    def classified(labels):
        chance = expit(1.4 * (2 * labels - 1 + rng.standard_normal(labels.shape)) + 0.3)
        return Posteriors("softmax", Prior(kind="class", shares=[0.5, 0.5]), np.c_[1 - chance, chance])

    heat, known = rng.standard_normal((8000, 1)), rng.integers(0, 2, (20_000, 1))
    labels = rng.random(heat.shape) < expit(heat + bend * heat**2 - 1)
    sample = FitSample(posteriors=classified(labels), covariates=heat)
    density = estimate_density(model, sample, Labelled(classified(known), known), fit_density(model, sample))
    assert (shape_p_value(density) > 0.01) == fits
    assert (
        np.abs(pulls(density, fit_density(model, FitSample(labels, covariates=heat)).values, model)).max() < 3
    )


def test_another_camera_is_named_and_a_few_labels_mend_the_result():
    rng, found = np.random.default_rng(7), []
    held_out = labelled(rng, 2000)
    for _ in range(30):
        labels = rng.normal(0.5, 1, (1000, 1))
        posteriors = posteriors_of(rng, 1.2 * labels + 0.6, stretch=0.8)
        own = Labelled(posteriors.take(np.s_[:80]), labels[:80])
        density = estimate_density(GAUSSIAN, FitSample(posteriors=posteriors), held_out, own=own)
        found.append([*pulls(density, [0.5, 1]), corrected(GAUSSIAN, density).total_error[0]])
    assert np.sqrt(np.mean(np.square(found), axis=0))[:2] == pytest.approx(1, abs=0.35)
    assert np.mean(found, axis=0)[2] < 0.8 / np.sqrt(80), "no better than the few labels alone"
    density = estimate_density(GAUSSIAN, FitSample(posteriors=posteriors), held_out)
    check = check_inputs(
        density, InputColumns(["value", "noise"], inputs_of(posteriors), inputs_of(held_out.posteriors))
    )
    assert abs(pulls(density, [0.5, 1])[0]) > 5 and not check.alike and check.worst == "noise"


@pytest.mark.parametrize(("rows", "message"), [(np.s_[:10], "at least 20"), (np.s_[-100:], "at random")])
def test_own_labels_that_are_too_few_or_picked_are_refused(rows, message):
    rng = np.random.default_rng(8)
    labels = np.sort(rng.normal(0, 1, (500, 1)), axis=0)
    posteriors = posteriors_of(rng, labels)
    own = Labelled(posteriors.take(rows), labels[rows])
    with pytest.raises(InputError, match=message):
        estimate_density(GAUSSIAN, FitSample(posteriors=posteriors), labelled(rng, 1000), own=own)


def test_own_labels_give_the_offset_and_stretch_without_the_pull_of_their_own_density():
    rng = np.random.default_rng(9)
    labels = rng.normal(1, 0.8, (300, 1))
    noise = np.full(labels.shape, 0.5)
    right = Posteriors("gaussian", PRIOR, 0 * noise + 1, rng.normal(labels, noise), noise)
    wrong = replace(right, location=right.location + 1, scale=noise / 2)
    mended = calibrated(wrong, fit_own_calibration(wrong, labels))
    assert mended.location == pytest.approx(right.location, abs=0.12)
    assert mended.scale == pytest.approx(noise, rel=0.15)
