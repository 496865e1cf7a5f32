"""Spectra of one or two variables: displaced axes, regularisation, and histograms as input."""

import json

import numpy as np
import pytest
import uproot
import yaml
from scipy import stats

from benchmarks.unfolding_spectra import EXAMPLES, compare
from densemble.errors import InputError
from densemble.statistics.seeds import named_rng
from densemble.unfolding.estimator import BasisUnfolding

NARROW, SHIFTED = EXAMPLES["OmniFold"], EXAMPLES["RooUnfold, 8 bins"]


def unfold(example, data, simulation, variable=None, **settings):
    variable = {"generated": "true", "measured": "x", "edges": example.edges} | (variable or {})
    return BasisUnfolding(variables=[variable], accepted="seen", **settings).fit(data, simulation)


def pulls(example, model):
    return (model.estimates_.values[:, 0] - example.yields) / model.estimates_.total_errors[:, 0]


@pytest.fixture(scope="module")
def shifted():
    return SHIFTED.samples(np.random.default_rng(0))


@pytest.mark.parametrize(("name", "most"), [("OmniFold", 130), ("OmniFold, 6 bins", 400), ("RooUnfold", 15)])
def test_total_errors_cover_where_the_simulation_has_the_wrong_shape(name, most):
    (row,) = compare(name, ["densemble, events"], 8)
    assert row["RMS error"] < most
    assert 50 < row["within 1 (%)"] < 90 < row["within 1.96 (%)"] + 3


def test_measured_cells_with_few_simulated_events_do_not_roughen_the_result():
    """In this draw, a tail cell has 50 data and one simulated event."""
    model = unfold(NARROW, *NARROW.samples(named_rng(0, "OmniFold", 47)))
    assert np.sqrt(np.mean((model.estimates_.values[:, 0] - NARROW.yields) ** 2)) < 200


def test_a_resonance_that_the_simulation_lacks_is_not_smoothed_away():
    example = EXAMPLES["resonance"]
    model = unfold(example, *example.samples(np.random.default_rng(0)))
    assert np.abs(pulls(example, model)).max() < 3
    assert model.estimates_.values[:, 0].max() == pytest.approx(example.yields.max(), rel=0.15)


@pytest.mark.parametrize("regularise", [None, False])
def test_the_measured_axis_may_have_any_offset_unit_and_direction(shifted, regularise):
    settings = {"regularise": regularise, "background": "fit"}
    model = unfold(SHIFTED, *shifted, **settings)
    assert np.abs(pulls(SHIFTED, model)).max() < 3
    if regularise is False:
        np.testing.assert_allclose(model.measured_ranges_[0], [-6.5, 1.5], atol=0.05)
    channels = unfold(SHIFTED, *(table | {"x": 500 - 37 * table["x"]} for table in shifted), **settings)
    np.testing.assert_allclose(channels.estimates_.values, model.estimates_.values, rtol=1e-3)


@pytest.mark.parametrize("own", [{"measured_edges": np.linspace(-7, 2, 19)}, {"measured_range": (-7, 2)}])
def test_the_user_may_give_the_measured_cells(shifted, own):
    model = unfold(SHIFTED, *shifted, own)
    np.testing.assert_allclose(model.measured_ranges_[0], [-7, 2])
    assert np.abs(pulls(SHIFTED, model)).max() < 3


def test_data_that_were_cut_at_the_range_are_not_taken_for_an_empty_tail():
    example = EXAMPLES["pyunfold"]._replace(edges=np.linspace(-1, 1, 9))
    data, simulation = example.samples(np.random.default_rng(0))
    bins = {"edges": None, "range": (-1, 1), "bins": 8, "equal": "widths"}
    model = unfold(example, {"x": data["x"][np.abs(data["x"]) < 1]}, simulation, bins)
    assert np.abs(pulls(example, model)).max() < 3


def test_two_variables():
    rng, edges = np.random.default_rng(0), np.linspace(-1.5, 1.5, 6)
    true, real = rng.normal(0, 1.2, (2, 150_000)), rng.normal([[0.2], [0]], 1, (2, 60_000))
    simulation = dict(zip("abxy", [*true, *rng.normal(true, 0.4)], strict=True))
    variables = [{"generated": g, "measured": m, "edges": edges} for g, m in ("ax", "by")]
    data = dict(zip("xy", rng.normal(real, 0.4), strict=True))
    estimates = BasisUnfolding(variables=variables, accepted="all").fit(data, simulation).estimates_
    truth = np.histogram2d(*real, [edges, edges])[0].ravel()
    np.testing.assert_allclose(estimates.values[:, 0], truth, rtol=0.1)
    assert np.std((estimates.values[:, 0] - truth) / np.hypot(estimates.total_errors[:, 0], truth**0.5)) < 1.4


def test_a_matrix_of_chances_is_inverted_with_poisson_errors():
    response, counts = np.array([[0.76, 0.02], [0.04, 0.48]]), np.array([1000, 1500])
    model = BasisUnfolding.of_histograms(
        histogram=counts, response=response, response_rows="measured", edges=[0, 1, 2]
    )
    inverse = np.linalg.inv(response)
    np.testing.assert_allclose(model.estimates_.values[:, 0], inverse @ counts)
    np.testing.assert_allclose(model.estimates_.covariance, inverse * counts @ inverse.T, rtol=1e-6)


def test_a_matrix_is_corrected_for_the_slope_within_its_bins():
    """Expected counts, with no noise: a falling truth, and the response of a flat simulation."""
    edges, true = np.arange(-3.0, 12), np.arange(-3, 11, 0.01) + 0.005
    chances, rate = np.diff(stats.norm.cdf(edges[:, None], true, 0.4), axis=0), 1e4 * np.exp(-true / 2)
    response, counts = chances.reshape(14, 14, 100).mean(axis=2), chances @ rate
    model = BasisUnfolding.of_histograms(
        histogram=counts.round(), response=response, response_rows="measured", edges=edges
    )
    truth = rate.reshape(14, 100).sum(axis=1)
    inverted, found = (
        yields[3:-3] / truth[3:-3] - 1
        for yields in (np.linalg.solve(response, counts), model.estimates_.values[:, 0])
    )
    assert np.abs(found).max() < np.abs(inverted).min() / 3


def test_a_matrix_of_counts_has_the_statistics_of_its_events(shifted):
    counts, response, generated = SHIFTED.histograms(*(table | {"x": table["x"] + 2.5} for table in shifted))
    binned = BasisUnfolding.of_histograms(
        histogram=counts,
        response=response.T,
        response_rows="true",
        generated=generated,
        edges=SHIFTED.edges,
        regularise=False,
    ).estimates_
    events = unfold(
        SHIFTED, *(t | {"x": t["x"] + 2.5} for t in shifted), regularise=False, background="fit"
    ).estimates_
    np.testing.assert_allclose(binned.values[:, 0], events.values[:, 0])
    np.testing.assert_allclose(binned.errors[:, 0], events.errors[:, 0])


def test_histograms_from_text_numpy_and_root_agree(densemble, tmp_path):
    data, simulation = NARROW.samples(np.random.default_rng(0))
    counts, response, generated = NARROW.histograms(data, simulation)
    np.savetxt(tmp_path / "counts.csv", counts, "%d", header="\ufeffcounts", comments="", encoding="utf-8")
    np.savetxt(tmp_path / "matrix.txt", response)
    np.save(tmp_path / "matrix.npy", response)
    with uproot.recreate(tmp_path / "a.root") as file:
        axes = [uproot.writing.identify.to_TAxis(name, "", 20, -3, 3) for name in ("xaxis", "yaxis")]
        sums = dict.fromkeys(
            ("fEntries", "fTsumw", "fTsumw2", "fTsumwx", "fTsumwx2", "fTsumwy", "fTsumwy2", "fTsumwxy"), 0
        )
        file["r"] = uproot.writing.identify.to_TH2x(
            "r", "", response.T.ravel(), **sums, fSumw2=None, fXaxis=axes[0], fYaxis=axes[1]
        )
    spec = {"histogram": "counts.csv", "response_rows": "measured", "edges": NARROW.edges.tolist()}
    results = []
    for name in ("matrix.txt", "matrix.npy", "a.root:r"):
        (tmp_path / "s.yaml").write_text(
            yaml.safe_dump(spec | {"response": name, "generated": generated.tolist()})
        )
        results.append(json.loads(densemble("unfold", tmp_path / "s.yaml", "--json").stdout))
    assert results[0] == results[1] == results[2]
    found = np.array(
        [[cell["yield"][key] for key in ("value", "total_error")] for cell in results[0]["cells"]]
    )
    assert (np.abs(found[:, 0] - NARROW.yields) < 3 * found[:, 1]).all()
    assert "Regularised" in densemble("unfold", tmp_path / "s.yaml", "--plots", tmp_path / "p").stdout
    assert densemble("unfold", tmp_path / "s.yaml", "-o", tmp_path / "counts.csv").exit_code == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"generated": None}, "say 'accepted: all'"),
        ({"generated": None, "response": [[0.9, 0.1], [0.1, 0.9]]}, "say 'accepted: all'"),
        ({"generated": [500, 2000]}, "more accepted events than generated"),
        ({"histogram": [1, 2, 3]}, "it has 3 bins, but the edges give 2"),
        ({"histogram": [10.5, 20]}, "histogram_errors"),
        ({"response_rows": None}, "response_rows"),
    ],
)
def test_faulty_histograms_are_named(change, message):
    given = {"histogram": [100, 150], "response": [[900, 100], [100, 900]], "generated": [2000, 2000]}
    with pytest.raises(InputError, match=message):
        BasisUnfolding.of_histograms(**given | {"response_rows": "measured", "edges": [0, 1, 2]} | change)


def test_data_in_another_unit_than_the_simulation_are_pointed_out(shifted):
    assert "same units" in unfold(SHIFTED, {"x": 1000 * shifted[0]["x"]}, shifted[1]).warnings_[-1]
