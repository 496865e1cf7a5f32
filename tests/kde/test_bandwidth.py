import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from densemble.errors import InputError
from densemble.kde.axes import Axis
from densemble.kde.density import ClaraKDE
from densemble.kde.held_out import HeldOutLikelihood
from densemble.kde.sample import standardise


def chosen(points, weights=None, **parameters):
    return ClaraKDE(**parameters).fit(points, sample_weight=weights).bandwidth_


@pytest.fixture(scope="module")
def mixture():
    rng = np.random.default_rng(0)
    return np.r_[rng.normal(0, 1, 1500), rng.normal(4, 0.4, 1500)]


def test_old_faithful(reference_data):
    eruptions = np.loadtxt(reference_data / "tables" / "faithful.csv", delimiter=",", skiprows=1)[:, 0]
    assert chosen(eruptions) == pytest.approx(0.350, abs=0.001)
    assert ClaraKDE(floor=1e-9).fit(eruptions).held_out_score_ == pytest.approx(-0.995337, abs=1e-6)


def test_wind_directions(reference_data):
    wind = np.loadtxt(reference_data / "tables" / "wind_col_de_la_roa.csv", skiprows=1)
    assert chosen(wind, periodic={0: 2 * np.pi}) == pytest.approx(0.434, abs=0.0005)
    assert ClaraKDE(0.434, periodic={0: 2 * np.pi}).fit(wind).density([0]) == pytest.approx(0.85211, abs=1e-5)
    assert ClaraKDE(0.434).fit(wind).density([0]) == pytest.approx(0.52109, abs=1e-5)


def test_it_is_the_maximum_of_the_weighted_likelihood_written_out():
    rng = np.random.default_rng(1)
    x, w = rng.beta(2, 3, 300), rng.uniform(0.5, 2, 300)

    def loss(h):
        kernels = np.maximum(1 - ((x[:, None] - x) / h) ** 2, 0) ** 4 * 315 / 256 / h * (1 - np.eye(300))
        return -np.average(np.log(kernels @ w / (w.sum() - w)), weights=w)

    best = optimize.minimize_scalar(loss, bounds=(0.1, 0.5))
    model = ClaraKDE(floor=1e-10).fit(x, sample_weight=w)
    assert model.bandwidth_ == pytest.approx(best.x, rel=2e-3)
    assert model.held_out_score_ == pytest.approx(-best.fun, abs=1e-7)


@pytest.mark.parametrize("gamma", [4, 2.5])
def test_the_gradient_holds_with_images_leaves_and_rounding(gamma):
    rng = np.random.default_rng(2)
    axes = [Axis("a"), Axis("b", 0, 1, periodic=True), Axis("c", 0, 1)]
    sample = standardise(rng.random((400, 3)).round(1), rng.random(400), axes)
    leaves = (sample.points[:, 0] > 0).astype(int)
    likelihood = HeldOutLikelihood(sample, sample.groups, leaves, True, gamma, 0.01, 400)
    place = np.log([0.8, 3, 1, 1.2, 0.9, 4])
    numerical = optimize.approx_fprime(place, likelihood.value, 1e-7)
    np.testing.assert_allclose(likelihood.value_and_gradient(place)[1], numerical, atol=1e-6)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.lists(st.integers(-12, 12), min_size=2, max_size=2), st.integers(1, 3))
def test_units_origin_row_order_and_whole_repeats_change_nothing(seed, exponents, repeats):
    rng = np.random.default_rng(seed)
    points, weights = rng.gamma(3, size=(200, 2)), rng.uniform(0.5, 2, 200)
    units, order = 10.0 ** np.array(exponents), rng.permutation(200 * repeats) % 200
    changed = chosen((points[order] + 1000) * units, 1e-9 * weights[order])
    np.testing.assert_allclose(changed / units, chosen(points, weights), rtol=1e-4)


def test_the_seam_of_a_periodic_axis_changes_nothing():
    angles = np.degrees(np.random.default_rng(3).vonmises(0, 30, 400))
    turned = [chosen((angles + turn) % 360, periodic={0: 360}) for turn in (0, 180)]
    np.testing.assert_allclose(*turned, rtol=1e-4)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.r_[x, 12, 1e3, -1e9, 1e300],
        lambda x: np.r_[x, np.full(5000, -3.0)],
        lambda x: x.round(2),
        lambda x: x.round(1),
        lambda x: (x + 7).round(1) - (x * 0 + 7),
        lambda x: np.r_[x, x[::3]],
        lambda x: np.r_[x, x[::3]].round(2),
        lambda x: np.repeat(x, 1 + np.arange(len(x)) % 3),
    ],
    ids=[
        "outliers",
        "point mass",
        "fine",
        "coarse",
        "subtracted",
        "some twins",
        "rounded twins",
        "uneven copies",
    ],
)
def test_outliers_rounding_and_duplicates_leave_it_near(mixture, spoil):
    assert chosen(spoil(mixture)) == pytest.approx(chosen(mixture), rel=0.2)


def test_it_stays_above_the_step_of_heavily_rounded_data():
    rng = np.random.default_rng(4)
    points = np.column_stack([rng.poisson(3, 4000), rng.normal(size=4000)])
    assert 1.9 < chosen(points)[0] < 2.5


def test_annealing_folds_and_fewer_scored_points_agree(mixture):
    best = chosen(mixture)
    assert chosen(mixture, validation_points=1000) == pytest.approx(best, rel=0.15)
    assert chosen(mixture, folds=10) == pytest.approx(best, rel=0.15)
    assert chosen(mixture[::5], optimizer="annealing") == pytest.approx(chosen(mixture[::5]), rel=0.03)
    assert chosen(mixture[::5], gamma=0) * 1.9 == pytest.approx(chosen(mixture[::5]), rel=0.4)


def test_a_flat_angle_gets_a_flat_density():
    model = ClaraKDE(periodic={0: 1}).fit(np.arange(200) / 200)
    np.testing.assert_allclose(model.density(np.linspace(0, 1, 7)), 1, atol=0.01)


def test_local_bandwidths_follow_the_scale_and_come_closer_to_the_truth():
    peaks, rng = [stats.norm(0, 0.1), stats.norm(6, 1.5)], np.random.default_rng(5)
    x, fresh = np.concatenate([peak.rvs(1500, rng) for peak in peaks]), np.linspace(-1, 12, 2001)
    local, single = ClaraKDE(splits=2).fit(x), ClaraKDE().fit(x)
    assert local.local_bandwidths_[1, 0] > 8 * local.local_bandwidths_[0, 0]
    truth = np.mean([peak.pdf(fresh) for peak in peaks], axis=0)
    misses = [np.abs(model.density(fresh) - truth).sum() for model in (local, single)]
    assert misses[0] < 0.8 * misses[1]


@pytest.mark.parametrize(
    ("points", "weights", "parameters", "message"),
    [
        ({"a": [1, 2, 3], "b": [5, 5, 5]}, None, {}, "column 'b' is constant"),
        ([0.3, 0.1 + 0.2, 0.3], None, {}, "constant"),
        ([1.0], None, {}, "single effective point"),
        ([1, 2, 3], [0, 1, 0], {}, "single effective point"),
        ([1, 2, 3], [1e-4, 1, 1e-4], {}, "single effective point"),
        (np.arange(90), None, {"splits": 2}, "holds 45 effective points"),
        ([1, 2, 3], None, {"gamma": 0, "optimizer": "gradient"}, "no gradient"),
    ],
)
def test_samples_without_a_bandwidth_are_named(points, weights, parameters, message):
    with pytest.raises(InputError, match=message):
        chosen(points, weights, **parameters)


def test_negative_weights_get_a_bandwidth_near_the_best():
    rng, grid = np.random.default_rng(0), np.linspace(-5, 5, 200)
    values, weights = np.r_[rng.normal(size=2000), rng.uniform(-5, 5, 6000)], np.repeat([1, -1], [5000, 3000])
    truth = np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi)

    def miss(bandwidth):
        return np.mean((ClaraKDE(bandwidth).fit(values, sample_weight=weights).density(grid) - truth) ** 2)

    assert miss(None) < 1.5 * min(map(miss, np.geomspace(0.3, 3, 9)))
