"""The density against sums written straight from its definition."""

import itertools
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from densemble.errors import InputError
from densemble.kde import expansions, kernel
from densemble.kde.density import ClaraKDE

KINDS = {
    "free": {},
    "periodic": {"periodic": 1.0},
    "walls": {"bounds": (0, 1)},
    "floor": {"bounds": (0, None)},
    "ceiling": {"bounds": (None, 1)},
}
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@st.composite
def models(draw, most_axes=4):
    """A fitted density in the unit cube: any kinds of axis, weights, ties, and bandwidths for each leaf."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=most_axes))
    points = rng.beta(0.6, 1.5, (draw(st.sampled_from([1, 7, 90, 700])), len(kinds)))
    points = points.round(1) if draw(st.booleans()) else points
    splits = [draw(st.integers(1, 3))] + [1] * (len(kinds) - 1)
    widths = np.exp(rng.uniform(np.log(0.03), np.log(2.5), (splits[0], len(kinds))))
    periodic, bounds = (
        {d: KINDS[kind][key] for d, kind in enumerate(kinds) if key in KINDS[kind]}
        for key in ("periodic", "bounds")
    )
    model = ClaraKDE(widths, draw(st.sampled_from([4, 4, 0, 1, 2.5])), periodic, bounds, splits)
    return model.fit(points, sample_weight=rng.exponential(size=len(points))), kinds, rng


def images(kind, centre):
    turns = np.arange(-4, 5)[:, None]
    return {
        "free": [centre],
        "periodic": centre + turns,
        "walls": np.vstack([centre + 2 * turns, -centre + 2 * turns]),
        "floor": [centre, -centre],
        "ceiling": [centre, 2 - centre],
    }[kind]


def by_definition(model, kinds, places):
    shape = stats.beta(model.gamma + 1, model.gamma + 1, loc=-1, scale=2)
    widths, product = model.local_bandwidths_[model.leaves_], 1.0
    for d, kind in enumerate(kinds):
        offsets = places[:, d, None, None] - np.array(images(kind, model.points_[:, d]))
        product = product * shape.pdf(offsets / widths[:, d]).sum(axis=1) / widths[:, d]
    return product @ model.weights_ / model.weights_.sum()


@seeded
@given(models(most_axes=2))
def test_whole_nodes_give_the_exact_sum(case):
    model, kinds, rng = case
    places = rng.beta(0.6, 1.5, (3000, len(kinds)))
    places[:1000] = places[:1000].round(1) + 1e-3
    places = places.clip(0, 1)
    with mock.patch.multiple(expansions, _FEWEST_POINTS=0, _FEWEST_PLACES=0):
        found = model.density(places)[::50]
    np.testing.assert_allclose(found, by_definition(model, kinds, places[::50]), rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_a_large_sample_far_from_zero_is_summed_exactly(dimensions):
    points = 1e6 + np.random.default_rng(0).standard_t(3, (40_000, dimensions))
    model = ClaraKDE(1.5).fit(points)
    expected = by_definition(model, ["free"] * dimensions, points[::1000])
    np.testing.assert_allclose(model.density(points)[::1000], expected, rtol=1e-9)


def test_bandwidths_by_name():
    model = ClaraKDE({"b": 2, "a": 1}).fit({"a": [0.0], "b": [0.0]})
    assert model.bandwidth_.tolist() == [1, 2]


@pytest.mark.parametrize(("turn", "period"), [(360, 2 * np.pi), (2 * np.pi, 360)])
def test_a_period_in_the_other_unit_is_refused(turn, period):
    with pytest.raises(InputError, match="looks like"):
        ClaraKDE(1, periodic={0: period}).fit(np.linspace(0, turn, 50))


@seeded
@given(models())
def test_the_tree_gives_the_exact_sum(case):
    model, kinds, rng = case
    places = rng.random((45, len(kinds)))
    np.testing.assert_allclose(
        model.density(places), by_definition(model, kinds, places), rtol=1e-9, atol=1e-14
    )


@seeded
@given(models())
def test_probability_is_conserved_and_samples_follow_it(case):
    model, kinds, rng = case
    halves = [[(0, 0.3), (0.3, 1)] if kind == "periodic" else [(None, 0.3), (0.3, None)] for kind in kinds]
    masses = [model.integrate(dict(enumerate(box))) for box in itertools.product(*halves)]
    assert sum(masses) == pytest.approx(1, abs=1e-12)
    drawn = model.sample(4000, rng)
    assert stats.binomtest(int((drawn < 0.3).all(axis=1).sum()), 4000, np.clip(masses[0], 0, 1)).pvalue > 1e-4
    assert (model.density(drawn[:50]) > 0).all()


@seeded
@given(models(most_axes=2))
def test_a_marginal_integrates_to_the_boxes(case):
    model, _, _ = case
    x = np.linspace(0.13, 0.77, 2001)
    area = integrate.trapezoid(model.marginal([0]).density(x), x)
    assert area == pytest.approx(model.integrate({0: (0.13, 0.77)}), abs=1e-5 if model.gamma else 5e-3)


def test_a_periodic_box_may_cross_the_seam():
    model = ClaraKDE(40, periodic={0: 360}).fit([5, 100, 340])
    across = model.integrate({0: (350, 360)}) + model.integrate({0: (0, 20)})
    assert model.integrate({0: (350, 380)}) == pytest.approx(across)
    assert model.integrate({0: (-730, -700)}) == pytest.approx(across)
    np.testing.assert_allclose(model.density([-10, 710]), model.density([350, 350]))


def test_nothing_lies_beyond_a_wall():
    model = ClaraKDE(0.5, bounds={0: (0, 1)}).fit([0.0, 0.9])
    np.testing.assert_array_equal(model.density([-0.01, 1.01]), 0)
    assert model.density([0])[0] == pytest.approx(315 / 256 / 0.5)


def test_far_outliers_do_not_disturb_their_neighbours_in_the_tree():
    x = np.r_[np.linspace(0, 1, 200), 1e30, -1e200]
    near = ClaraKDE(0.1).fit(x[:200]).density(x[:200])
    np.testing.assert_allclose(ClaraKDE(0.1).fit(x).density(x)[:200], near * 200 / 202)


def test_damping_has_its_tabulated_values():
    expected = [1, 0.988690845024, 0.955409938951, 0.831564135060, 0.461031043122, 0.143493973561]
    np.testing.assert_allclose(kernel.damping([0, 0.5, 1, 2, 4, 6]), expected, atol=1e-12)
    assert kernel.damping(8.182561) == pytest.approx(0, abs=1e-7)


def test_fourier_moments_are_those_of_the_density_until_corrected():
    rng = np.random.default_rng(1)
    angles, weights = rng.vonmises(0.5, 1, (200, 2)), rng.random(200)
    widths = [[110, 30], [60, 80]]
    model = ClaraKDE(widths, periodic={0: 360, 1: 360}, splits=(2, 1)).fit(np.degrees(angles), None, weights)
    grid = np.array(list(itertools.product(np.arange(0, 360, 4.0), repeat=2)))
    term = 2 * np.sin(np.radians(2 * grid[:, 0] - grid[:, 1]))
    damped = model.fourier_moments("sin(2phi-phi_S)", [0, 1], corrected=False).mean[0]
    assert damped == pytest.approx(model.density(grid) @ term * 16, rel=1e-4)
    plain = np.average(2 * np.sin(2 * angles[:, 0] - angles[:, 1]), weights=weights)
    assert model.fourier_moments("sin(2phi-phi_S)", [0, 1]).mean[0] == pytest.approx(plain, rel=1e-10)


def test_data_frames_are_matched_by_name_and_models_can_be_pickled():
    frame = pd.DataFrame(np.random.default_rng(2).random((50, 2)), columns=["a", "b"])
    model = ClaraKDE([0.2, 0.4], bounds={"b": (0, 1)}).fit(frame)
    expected = model.density(frame.to_numpy())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).density(frame[["b", "a"]]), expected)
    with pytest.raises(InputError, match="no column 'a'"):
        model.density(frame.rename(columns={"a": "c"}))


def test_scikit_learn_can_search_its_parameters():
    from sklearn.model_selection import GridSearchCV

    x = np.random.default_rng(3).vonmises(0, 2, (300, 1))
    search = GridSearchCV(ClaraKDE(periodic={0: 2 * np.pi}), {"bandwidth": [6.0, 1.5, 4.0]}).fit(x)
    assert search.best_params_ == {"bandwidth": 1.5}


@pytest.mark.parametrize(
    ("parameters", "points", "message"),
    [
        ({"bandwidth": 1}, [0, np.nan], "index 1 is missing"),
        ({"bandwidth": 1}, [], "no rows"),
        ({"bandwidth": 0}, [0, 1], "must be positive"),
        ({"bandwidth": [1, 2]}, [0, 1], "2 values for 1 columns"),
        ({"bandwidth": 1}, np.zeros((3, 21)), "use 1 to 20"),
        ({"bandwidth": 90, "periodic": {0: 6.28}}, [0, 1], "own units"),
        ({"bandwidth": 1, "bounds": {0: (0, 1)}}, [0, 2], "is 2 at index 1, beyond"),
        ({"bandwidth": 1, "bounds": {0: (1, 0)}}, [0, 1], "lower first"),
        ({"bandwidth": 1, "bounds": {0: (0, 1)}, "periodic": {0: 1}}, [0, 1], "both periodic and bounded"),
        ({"splits": 17}, np.eye(2), "at most 256 leaves"),
    ],
)
def test_bad_input_is_named(parameters, points, message):
    with pytest.raises(InputError, match=message):
        ClaraKDE(**parameters).fit(points)
