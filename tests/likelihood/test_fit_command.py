import json

import numpy as np
import pytest

from densemble.likelihood.posterior_files import write_posteriors
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.polarimetry.events import EVENTS
from densemble.storage.parquet import write_columns
from densemble.storage.tables import read_table, write_table


@pytest.fixture
def fit(densemble):
    def run(path, options):
        result = densemble("fit", path, *options.split(), "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


def figures(result, key="value"):
    return [parameter[key] for parameter in result["parameters"].values()]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("fit") / "my table.csv"
    sigma, x = rng.uniform(0.5, 1.5, 1000), rng.normal(size=1000)
    columns = {"y": rng.normal(size=1000) + sigma * rng.normal(size=1000), "s": sigma, "w": sigma**-2, "x": x}
    angles = rng.vonmises(2, 4, 1000)
    write_table(path, columns | {"hit": rng.logistic(x) > 0, "rad": angles, "deg": np.degrees(angles) % 360})
    return path


def test_dimuons(fit, reference_data, tmp_path):
    path = reference_data / "tables" / "Zmumu_Run2011A_masses.csv"
    result = fit(path, "--density cauchy --column M --range 60 120")
    assert figures(result) + figures(result, "error") == pytest.approx(
        [90.63303, 2.46029, 0.03009, 0.03983], abs=1e-5
    )
    table = read_table(path)
    weights = 1 / (1 + np.abs(table.matrix(["eta1", "eta2"])).max(axis=1) ** 2)
    write_table(tmp_path / "weighted.parquet", {"M": table.numbers("M"), "w": weights})
    result = fit(
        tmp_path / "weighted.parquet", "--density cauchy --column M --range 60 120 --weight-column w"
    )
    assert figures(result) + figures(result, "error") == pytest.approx(
        [90.68303, 2.28795, 0.03183, 0.04088], abs=1e-5
    )


def test_beetles(fit, reference_data):
    path = reference_data / "tables" / "beetles.csv"
    options = "--density binomial --column killed --trials-column n --covariates log10_dose"
    logit = fit(path, options)
    assert figures(logit) + figures(logit, "model_error") == pytest.approx(
        [-60.71745, 34.27033, 5.18071, 2.91214], abs=1e-5
    )
    assert figures(fit(path, options + " --link probit")) == pytest.approx([-34.93526, 19.72793], abs=1e-5)
    assert figures(fit(path, options + " --link cloglog")) == pytest.approx([-39.57231, 22.04117], abs=1e-5)


def test_wind(fit, reference_data):
    result = fit(
        reference_data / "tables" / "wind_col_de_la_roa.csv", "--density von-mises --column direction_rad"
    )
    assert figures(result) == pytest.approx([0.292169, 1.767862], abs=1e-6)


def test_sigma_is_noise_unless_lambda_is_given(fit, table):
    options = "--density gaussian --column y"
    assert figures(fit(table, f"{options} --sigma-column s")) == pytest.approx([0, 1], abs=0.1)
    weighted = fit(table, f"{options} --sigma-column s --lambda 2")
    assert figures(weighted) == pytest.approx(figures(fit(table, f"{options} --weight-column w")))
    assert weighted["parameters"]["scale"]["value"] > 1.2


def test_degrees(fit, table):
    radians = figures(fit(table, "--density von-mises --column rad"))
    degrees = figures(fit(table, "--density von-mises --column deg --degrees --range 0 360"))
    assert degrees == pytest.approx([*radians, np.degrees(radians[0])])


def test_rows_outside_the_range_are_left_out_only_when_asked(densemble, fit, table):
    options, values = "--density gaussian --column y --range -3 3", read_table(table).numbers("y")
    refused = densemble("fit", table, *options.split())
    assert refused.exit_code == 2
    assert f"(line {(np.abs(values) > 3).argmax() + 2})" in refused.stderr
    assert fit(table, options + " --drop-outside")["rows_left_out"] == (np.abs(values) > 3).sum()


def test_own_predictions_are_posteriors(densemble, fit, table, tmp_path):
    values, noise = read_table(table).matrix(["y", "s"]).T[..., None]
    variance, prior = 1 / (1 / 4 + noise**-2), Prior.of(np.random.default_rng(0).normal(0, 2, 100_000))
    posteriors = Posteriors(
        "gaussian", prior, np.ones((1000, 1)), values * variance / noise**2, np.sqrt(variance)
    )
    write_posteriors(tmp_path / "own.parquet", "y", posteriors)
    expected = figures(fit(table, "--density gaussian --column y --sigma-column s"))
    for options in ("", "--sigma-column sigma", f"--plot {tmp_path}/fit.png"):
        result = fit(tmp_path / "own.parquet", f"--density gaussian --column Y {options}")
        assert figures(result) == pytest.approx(expected, abs=0.01)
    write_table(
        tmp_path / "own.csv", {"y": values[:, 0], "sigma": noise[:, 0], "sigma_epistemic": noise[:, 0]}
    )
    refused = densemble(
        "fit", tmp_path / "own.csv", "--density", "gaussian", "--column", "y", "--sigma-column", "sigma"
    )
    assert "not measurement noise" in refused.stderr


def test_events_get_the_exact_likelihood_without_their_flagged_rows(fit, tmp_path):
    from benchmarks.polarization_fit import plain_fit, simulate

    events = simulate(np.random.default_rng(0), 3000, (0.5, 0.2), exact=True)
    good = np.arange(3000) % 10 > 0
    columns = {"flag": 1 * ~good, "phi": events.phi, "weight": events.lengths, "sigma": good * 0.5}
    write_columns(tmp_path / "events.parquet", columns, EVENTS, {})
    result = fit(tmp_path / "events.parquet", "--density polarization --column phi --sigma-column sigma")
    assert figures(result)[2:4] == pytest.approx(plain_fit(events, 1.0 * good), abs=1e-6)
    assert result["rows_left_out"] == 300


@pytest.mark.parametrize(
    "options",
    [
        "--density cauchy --column y --sigma-column s",
        "--density gaussian --column y,x --bootstrap 5",
        "--density polarization --column deg --degrees --weight-column w",
        "--density binomial --column hit --covariates x,s --fix s=0",
        "--density categorical --column hit",
    ],
)
def test_each_kind_of_fit_is_drawn(densemble, table, tmp_path, options):
    result = densemble("fit", table, *options.split(), "--plot", tmp_path / "fit.svg")
    assert "1,000 rows" in result.stdout
    assert "fit" in (tmp_path / "fit.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--density normal --column y", "is not one of gaussian"),
        ("--density gaussian --column y --range 2 1", "lower end"),
        ("--density gaussian --column y --weight-column w --sigma-column s", "not both"),
        ("--density gaussian --column y --lambda 2", "need a sigma column"),
        ("--density gaussian --column y --sigma-column x", "is not positive"),
        ("--density gaussian --column y --covariates x", "only the binomial"),
        ("--density gaussian --column y --bounds scale", "NAME=LO:HI"),
        ("--density gaussian --column y --bounds scale=:-1", "leave none"),
        ("--density von-mises --column deg", "--degrees"),
        ("--density binomial --column hit --covariates hit", "separated"),
    ],
)
def test_mistakes_exit_2_with_one_message(densemble, table, options, message):
    result = densemble("fit", table, *options.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_an_angle_is_fixed_in_the_unit_that_its_name_says(fit, table, densemble):
    options = "--density von-mises --column deg --degrees --fix"
    in_degrees, in_radians = (
        fit(table, f"{options} {fixed}") for fixed in ("location_deg=90", "location=1.5708")
    )
    assert figures(in_degrees) == pytest.approx(figures(in_radians), rel=1e-4)
    assert "location_deg" in densemble("fit", table, *options.split(), "location=180").stderr
    assert "looks like radians" in densemble("fit", table, *options.split()[:-1], "--range", 0, 6.2832).stderr


@pytest.mark.parametrize("limit", ["--fix angle=5.14", "--fix angle_deg=115", "--bounds angle_deg=80:130"])
def test_a_polarization_angle_may_be_limited_beyond_a_quarter_turn(fit, table, limit):
    result = fit(table, f"--density polarization --column rad {limit}")["parameters"]
    assert result["angle_deg"]["value"] == pytest.approx(np.degrees(2) - 180, abs=3)
    assert result["degree"]["value"] > 0.7


def test_a_copy_of_a_prediction_file_is_not_taken_for_exact_values(densemble, table, tmp_path):
    y, sigma, x = read_table(table).matrix(["y", "s", "x"]).T
    write_table(tmp_path / "copy.csv", {"y": y, "sigma": sigma, "sigma_epistemic": sigma / 2, "x": x})
    words = ("fit", tmp_path / "copy.csv", "--density", "gaussian", "--column")
    assert "lost its posteriors" in densemble(*words, "y").stderr
    assert densemble(*words, "y", "--sigma-column", "sigma", "--lambda", 0).exit_code == 0
    assert densemble(*words, "x").exit_code == 0


def test_a_sum_is_printed_and_drawn_with_its_limits(densemble, fit, table, tmp_path):
    options = "--density gaussian+uniform --column x --range -5 5 --profile --upper-limit uniform_yield"
    result = fit(table, f"{options} --plot {tmp_path}/fit.svg")
    flat = result["parameters"]["uniform_yield"]
    assert flat["value"] < flat["profile_interval"][1] < flat["upper_limit"] < 30
    assert result["goodness_of_fit"]["p_value"] > 0.01
    assert "uniform" in (tmp_path / "fit.svg").read_text()
    assert "at 95%" in densemble("fit", table, *options.split()).stdout


@pytest.mark.parametrize("text", ["abs(Eta) < 1 and kind == 'mu'", '!(eta >= 1) && `eta` > -1 & kind != "e"'])
def test_a_selection_comes_before_the_checks_and_keeps_the_files_lines(densemble, tmp_path, text):
    rows = ["m,eta,kind", "1,0.5,mu", ",2,mu", "50,0,e", "2,-0.5,mu", "60,,mu", "6,0,mu"]
    (path := tmp_path / "a.csv").write_text("\n".join(rows))
    words = ("fit", path, "--density", "gaussian", "--column", "m", "--select")
    result = json.loads(densemble(*words, text, "--json").stdout)
    assert figures(result)[0] == pytest.approx(3)
    assert "the first is row 5 (line 6)" in result["notes"][1]
    assert "row 6 (line 7)" in densemble(*words, text, "--range", 0, 5).stderr
    for bad, message in {
        "m > 99": "no row meets",
        "open('x')": "not a condition",
        "pt > 1": "no column",
    }.items():
        assert message in densemble(*words, bad).stderr


def test_jagged_branches_are_fitted_by_entry_with_errors_by_event(densemble, fit, tmp_path):
    import awkward
    import uproot

    rng = np.random.default_rng(0)
    counts, values = 2 * rng.integers(0, 2, 400), rng.normal(size=400)
    twins = awkward.unflatten(values.repeat(counts), counts)
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mktree("events", {"px": twins, "one": twins[:, :1], "w": 1.0 + np.arange(400), "met": values})
    result, single = (
        fit(path, f"--density gaussian --column {name} --weight-column w") for name in ("px", "one")
    )
    assert result["rows"] == counts.sum()
    assert figures(result)[0] == pytest.approx(np.average(values, weights=counts * (1 + np.arange(400))))
    assert figures(result, "error") == pytest.approx(figures(single, "error"))
    assert fit(path, "--density gaussian --column px --select px>0&w<100")["rows"] == counts[:99] @ (
        values[:99] > 0
    )
    assert "not as long" in densemble("fit", path, "--density", "gaussian", "--column", "px,one").stderr
    assert (
        "one value"
        in densemble("fit", path, *["--density", "gaussian", "--column", "met", "--select", "px>0"]).stderr
    )
