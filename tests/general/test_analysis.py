from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from densemble.errors import InputError
from densemble.general.analysis import analyse
from densemble.general.calibration import calibrated, fit_calibration, likeness
from densemble.general.ensemble import density_errors, mix, uncertainty_columns
from densemble.general.held_out import HeldOut, Labelled, integrated
from densemble.general.settings import Replicates, Weighting
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.likelihood.sample import FitSample
from tests.general.known_posteriors import PRIOR, labelled, posteriors_of, sample

GAUSSIAN = Model(density="gaussian")
FEW = Replicates(closure=20)


def analysed(model=GAUSSIAN, lambdas=(2,), **faults):
    rng = np.random.default_rng(0)
    sets = [labelled(rng, 6000, **faults) for _ in range(2)]
    return analyse(model, sample(rng, 4000, **faults), *sets, Weighting(lambdas=lambdas), FEW)


def test_the_integrated_fit_finds_the_width_that_point_fits_miss_and_closure_measures_their_bias():
    estimates = analysed().estimates
    best, plain = estimates["integrated"], estimates["unweighted"]
    assert (np.abs(best.fit.values - [0.5, 1]) < 3 * best.fit.errors).all() and best.closes.all()
    widened = np.sqrt(1 + 0.8**2 + 0.8**2 / 12)
    assert plain.fit.values[1] == pytest.approx(widened, abs=3 * plain.fit.errors[1])
    assert plain.bias.value[1] == pytest.approx(widened - 1, abs=3 * plain.bias.error[1])
    assert plain.closes.tolist() == estimates["weighted"].closes.tolist() == [True, False]


@pytest.mark.parametrize(
    ("fault", "closes"), [({"stretch": 0.8}, [True, False]), ({"offset": 0.2}, [False, True])]
)
def test_wrong_posteriors_fail_closure_and_the_result_is_corrected(fault, closes):
    found = analysed(**fault).estimates["integrated"]
    assert found.closes.tolist() == closes
    assert (np.abs(found.fit.values - [0.5, 1]) < 3 * found.total_error).all()
    assert (found.total_error < 0.04).all()


def test_the_closure_error_is_the_scatter_between_held_out_sets():
    rng = np.random.default_rng(1)
    data = sample(rng, 500)
    fit = fit_density(GAUSSIAN, data)

    def bias(replicates):
        held_out = labelled(rng, 800)
        return HeldOut.like(GAUSSIAN, data, fit, held_out.labels, replicates).bias(
            integrated, held_out.posteriors
        )

    values = np.array([bias(0).value for _ in range(40)])
    assert values.std(axis=0) == pytest.approx(bias(100).error, rel=0.3)
    assert (np.abs(values.mean(axis=0)) < 3 * values.std(axis=0) / np.sqrt(len(values))).all()


def test_lambda_is_two_for_a_weighted_mean():
    rng = np.random.default_rng(2)
    labels = rng.uniform(-0.1, 0.1, (10_000, 1))
    held_out = Labelled(posteriors_of(rng, labels), labels)
    data = FitSample(posteriors=posteriors_of(rng, np.zeros((1000, 1))))
    model = Model(density="gaussian", parameters={"scale": {"lower": 0.1, "upper": 0.1}})
    scan = analyse(model, data, held_out, held_out, Weighting(lambdas=[0, 2, 6]), Replicates(closure=10)).scan
    assert scan.best == 2
    assert scan.variance[1, 0] == pytest.approx(1 / (data.posteriors.sigma**-2).sum(), rel=0.15)


def test_point_predictions_outside_the_range_are_counted():
    found = analysed(Model(density="gaussian", range=(-3, 4)))
    assert "point predictions lie outside the range" in found.notes[0]
    assert set(found.estimates) == {"integrated", "weighted", "unweighted"}


def test_defect_rates_are_right_although_the_classes_were_trained_in_equal_shares():
    rng = np.random.default_rng(3)

    def classified(labels):
        chance = expit(2 * (2 * labels - 1 + rng.standard_normal(labels.shape)))
        return Posteriors("softmax", Prior(kind="class", shares=[0.5, 0.5]), np.c_[1 - chance, chance])

    heat, labels = rng.standard_normal((8000, 1)), rng.integers(0, 2, (8000, 1))
    data = FitSample(posteriors=classified(rng.random(heat.shape) < expit(heat - 2)), covariates=heat)
    held_out, model = Labelled(classified(labels), labels), Model(density="binomial", covariates=["heat"])
    estimates = analyse(
        model, data, held_out, held_out, Weighting(by="class-probability", lambdas=[0]), FEW
    ).estimates
    best, weighted = estimates["integrated"], estimates["weighted"]
    assert (np.abs(best.fit.values - [-2, 1]) < 3 * best.fit.errors).all() and best.closes.all()
    assert weighted.fit.values[0] > -1.5 and not weighted.closes.any()


def test_members_are_ranked_by_the_bias_of_the_density_and_not_by_their_error():
    rng = np.random.default_rng(4)
    held_out = labelled(rng, 5000)
    right = held_out.posteriors
    noisier = replace(
        right, location=right.location + rng.normal(0, 0.4, (5000, 1)), scale=np.hypot(right.scale, 0.4)
    )
    members = {"right": right, "noisier": noisier, "offset": replace(right, location=right.location + 0.2)}
    scores = density_errors(GAUSSIAN, sample(rng, 2000), members, held_out.labels, seed=0)
    assert max(scores["right"], scores["noisier"]) < scores["offset"] / 5


def test_a_density_where_no_held_out_labels_lie_is_refused():
    rng = np.random.default_rng(5)
    data = sample(rng, 500)
    with pytest.raises(InputError, match="too few to check"):
        HeldOut.like(GAUSSIAN, data, fit_density(GAUSSIAN, data), rng.uniform(-5, 5, (20, 1)))


@pytest.mark.parametrize("family", ["gaussian", "student-t", "von-mises"])
def test_calibration_undoes_an_offset_and_a_stretch(family):
    rng, ones = np.random.default_rng(6), np.ones((4000, 1))
    draws = {
        "gaussian": 0.5 * rng.standard_normal(ones.shape),
        "student-t": 0.5 * rng.standard_t(4, ones.shape),
        "von-mises": rng.vonmises(0, 4, ones.shape),
    }
    wrong = Posteriors(
        family, PRIOR, ones, 0.2 * ones, 0.6 * ones, 4 * ones if family == "student-t" else None
    )
    mended = calibrated(wrong, fit_calibration(wrong, draws[family]))
    assert (mended.location[0, 0], mended.scale[0, 0]) == pytest.approx((0, 0.5), abs=0.025)


def test_calibration_undoes_a_classifier_s_overconfidence():
    rng = np.random.default_rng(7)
    logits = 2 * rng.standard_normal((8000, 1))
    labels = rng.random(logits.shape) < expit(logits)
    prior = Prior(kind="class", shares=[0.5, 0.5])
    wrong = Posteriors("softmax", prior, expit(np.c_[-(2 * logits + 1), 2 * logits + 1]))
    mended = calibrated(wrong, fit_calibration(wrong, labels))
    assert mended.weight[:, 1:] == pytest.approx(expit(logits), abs=0.025)


def test_the_uncertainties_are_the_members_own_and_their_disagreement():
    one = np.ones((1, 1))
    members = [Posteriors("gaussian", PRIOR, one, centre * one, 0.4 * one) for centre in (-0.3, 0.3)]
    columns = uncertainty_columns(members, mix(members).sigma)
    assert [*columns["sigma_aleatoric"], *columns["sigma_epistemic"]] == pytest.approx([0.4, 0.3])


def test_members_count_alike_however_much_of_them_lies_beyond_the_labels():
    one = np.ones((1, 1))
    members = [Posteriors("gaussian", PRIOR, one, centre * one, one) for centre in (0, 7)]
    assert mix(members).mean == pytest.approx((members[0].mean + members[1].mean) / 2)


def test_calibration_mends_a_local_offset_where_the_sample_lies():
    rng = np.random.default_rng(8)
    held_out = labelled(rng, 6000)
    right = held_out.posteriors
    wrong = replace(right, location=right.location + 0.3 * np.tanh(2 * right.location))
    weights = likeness(wrong, posteriors_of(rng, rng.normal(3, 0.3, (2000, 1))))
    assert fit_calibration(wrong, held_out.labels, weights)[0] == pytest.approx(-0.3, abs=0.06)
