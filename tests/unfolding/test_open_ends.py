"""A simulation whose true values stop at the edges of the range, or just beyond them."""

import numpy as np
import pytest
from scipy import stats

from densemble.errors import InputError
from densemble.unfolding.estimator import BasisUnfolding

EVENTS, RESOLUTION = 60_000, 0.04
GOES_ON, STOPS = stats.norm(0.4, 0.5), stats.truncnorm(-0.8, 1.2, 0.4, 0.5)


def samples(truth, reach=0.0, is_cut=False, resolution=RESOLUTION):
    rng = np.random.default_rng(0)
    x = rng.normal(truth.ppf(rng.random(rng.poisson(EVENTS))), resolution)
    x, true = x[(x > 0) & (x < 1)] if is_cut else x, rng.uniform(-reach, 1 + reach, EVENTS)
    return (
        {"x": x, "phi": rng.uniform(0, 2 * np.pi, len(x))},
        {"true": true, "x": rng.normal(true, resolution), "phi": rng.uniform(0, 2 * np.pi, EVENTS)},
    )


def unfold(tables, bins=10, bounded=None, **settings):
    variable = {
        "generated": "true",
        "measured": "x",
        "edges": np.linspace(0, 1, bins + 1),
        "bounded": bounded,
    }
    return BasisUnfolding(variables=[variable], accepted="all", **settings).fit(*tables)


def pulls(model, truth):
    yields = EVENTS * np.diff(truth.cdf(np.linspace(0, 1, len(model.cells_) + 1)))
    return np.abs(model.estimates_.values[:, 0] - yields) / model.estimates_.total_errors[:, 0]


@pytest.mark.parametrize(
    ("detector", "settings", "finding"),
    [
        ({}, {}, "the data have events from there"),
        ({"reach": RESOLUTION}, {}, "the data have events from there"),
        ({"is_cut": True}, {}, "the data cannot exclude"),
        ({}, {"bins": 4, "angle": {"generated": "phi", "measured": "phi"}, "terms": "cos1"}, "no true below"),
    ],
)
def test_events_that_migrate_in_from_beyond_the_simulation_do_not_bias_the_edges(detector, settings, finding):
    tables = samples(GOES_ON, **detector)
    model = unfold(tables, **settings)
    assert pulls(model, GOES_ON).max() < 3
    assert (model.estimates_.total_errors / model.estimates_.values)[:, 0].max() < 0.06
    assert finding in model.warnings_[0]
    assert pulls(unfold(tables, bounded="both", **settings), GOES_ON)[[0, -1]].max() > 3.5


def test_data_which_show_that_nature_stops_too_are_all_used():
    tables = samples(STOPS)
    model = unfold(tables)
    assert not model.warnings_ and pulls(model, STOPS).max() < 3
    np.testing.assert_array_equal(model.estimates_.values, unfold(tables, bounded="both").estimates_.values)


def test_a_range_that_is_all_within_reach_of_the_ends_is_refused():
    with pytest.raises(InputError, match=r"too little of the range is left.*Simulate a wider range"):
        unfold(samples(GOES_ON, resolution=0.2), bins=3)


def test_a_histogram_whose_overflow_the_response_cannot_explain_is_refused():
    def of_histograms(truth):
        (data, simulation), edges = samples(truth), np.linspace(0, 1, 6)
        wide = np.r_[-np.inf, edges, np.inf]
        return BasisUnfolding.of_histograms(
            histogram=np.histogram(data["x"], wide)[0],
            response=np.histogram2d(simulation["x"], simulation["true"], [wide, edges])[0],
            response_rows="measured",
            accepted="all",
            edges=edges,
        )

    assert pulls(of_histograms(STOPS), STOPS).max() < 3
    with pytest.raises(InputError, match="give the response a true underflow bin"):
        of_histograms(GOES_ON)
