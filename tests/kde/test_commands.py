import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from densemble.kde.density import ClaraKDE
from densemble.polarimetry.events import EVENTS
from densemble.stages.demonstrations.target_example import simulate_target
from densemble.storage.parquet import write_columns


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(simulate_target(np.random.default_rng(0), 600))
    frame = frame.assign(Angle=np.degrees(frame["phi"]), w=np.arange(600) % 3, one=1)
    frame.to_csv("events.csv", index=False)
    return frame


def test_kde_writes_the_density_at_given_points(densemble, table):
    pd.DataFrame({"x": [0.1, 0.05, -1], "angle": [359, -1, 10]}).to_csv("at.csv", index=False)
    options = "--columns angle,x --bandwidth 50,0.04 --periodic ANGLE=360 --bounds x=0: --weight-column w"
    result = densemble("kde", "events.csv", *options.split(), "--at", "at.csv", "-o", "d.parquet", "--json")
    assert json.loads(result.stdout)["bandwidth"] == [50, 0.04]
    model = ClaraKDE([50, 0.04], periodic={0: 360}, bounds={1: (0, None)})
    model.fit(table[["Angle", "x"]].to_numpy(), sample_weight=table["w"])
    written = pd.read_parquet("d.parquet")
    assert written["angle"].tolist() == [359, -1, 10]
    np.testing.assert_allclose(written["density"], model.density([[359, 0.1], [359, 0.05], [10, -1]]))


def test_kde_chooses_local_bandwidths_and_its_grid_holds_all_the_probability(densemble, table):
    options = "--columns x --local 3 --grid 500 -o d.csv --plot d.png --json"
    result = json.loads(densemble("kde", "events.csv", *options.split()).stdout)
    assert [leaf["low"] == [None] for leaf in result["leaves"]] == [True, False, False]
    grid = pd.read_csv("d.csv")
    assert np.trapezoid(grid["density"], grid["x"]) == pytest.approx(1, abs=1e-5)


def test_kde_evaluates_at_the_rows_or_draws_a_sample(densemble, table):
    assert "chosen by held-out" in densemble("kde", "events.csv", "--columns", "x,phi", "-o", "d.tsv").stdout
    np.testing.assert_allclose(pd.read_csv("d.tsv", sep="\t")[["x", "phi"]], table[["x", "phi"]])
    densemble("kde", "events.csv", "--columns", "x", "--sample", 3000, "-o", "s.csv")
    assert pd.read_csv("s.csv")["x"].mean() == pytest.approx(table["x"].mean(), abs=0.003)


def test_harmonics_of_the_wind(densemble, reference_data):
    wind = reference_data / "tables" / "wind_col_de_la_roa.csv"
    result = json.loads(densemble("harmonics", wind, "--angle", "direction_rad", "--json").stdout)
    values = [moment["value"] for moment in result["moments"].values()]
    np.testing.assert_allclose(values, [1.255872, 0.377737, 0.937868, 0.141108], atol=1e-6)


def test_harmonics_along_a_variable_in_degrees(densemble, table):
    options = "--angle angle --degrees --terms cos1 sin2 --along x --bins 0,0.1,0.5,1 -o m.csv --plot m.png"
    result = json.loads(densemble("harmonics", "events.csv", *options.split(), "--json").stdout)
    expected = 2 * np.sin(2 * table["phi"][table["x"] < 0.1]).mean()
    assert result["bins"][0]["moments"]["sin(2phi)"]["value"] == pytest.approx(expected)
    assert pd.read_csv("m.csv")["sin(2phi)"][0] == pytest.approx(expected)
    assert result["bins"][2]["moments"] is None
    assert (
        "Warning: 1 of the bins have no result"
        in densemble("harmonics", "events.csv", *options.split()).stdout
    )


def test_harmonics_gives_a_curve_of_target_asymmetries(densemble, table):
    options = (
        "--angle phi --spin-angle phi_S --polarization polarization --luminosity 3,2 --along x --points 5"
    )
    result = json.loads(densemble("harmonics", "events.csv", *options.split(), "--json").stdout)
    assert (result["method"], result["terms"]) == ("asymmetry fit", ["sin(phi-phi_S)", "sin(phi+phi_S)"])
    assert len(result["curve"]) == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("kde --columns x,one", "events.csv: column 'one' is constant"),
        ("kde --columns x --bounds x=0:0.1", "column 'x', row 5"),
        ("kde --columns x --bounds 0:1", "as in --bounds B=0:1"),
        ("kde --columns x --periodic phi=6", "not among the columns"),
        ("kde --columns x --bandwidth -1", "greater than 0"),
        ("kde --columns x,phi --grid 9999 -o g.csv", "make it coarser"),
        ("kde --columns x -o events.csv", "would replace an input"),
        ("harmonics --angle Angle", "looks like degrees"),
        ("harmonics --angle phi --degrees", "looks like radians"),
        ("harmonics --angle phi --terms sin(phi-phi_S)", "needs the spin's angle"),
        ("harmonics --angle phi --polarization polarization", "give both polarization and luminosity"),
        ("harmonics --angle phi --polarization w --luminosity 1,1", "is not a polarization"),
        ("harmonics --angle phi --along one", "is constant"),
        ("harmonics --angle phi --along w --bins 9", "use fewer bins"),
    ],
)
def test_mistakes_are_named(densemble, table, words, message):
    name, *options = words.split()
    result = densemble(name, "events.csv", *options)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("kde events.csv --columns x -o d.csv", set()),
        ("harmonics events.csv --angle phi --along x", {"numba", "pandas"}),
    ],
)
def test_the_commands_import_nothing_slow(table, words, unwanted):
    script = (
        f"import sys; from densemble.cli import main; main({words.split()}, standalone_mode=False); "
        "print(*sys.modules, file=sys.stderr)"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not ({"sklearn", "torch", "matplotlib", "casadi"} | unwanted) & {*imported.stderr.split()}


def test_flagged_events_are_left_out(densemble, tmp_path):
    rng = np.random.default_rng(0)
    phi, flag = rng.uniform(-np.pi / 2, np.pi / 2, 1000), np.arange(1000) % 2
    write_columns(tmp_path / "events.parquet", {"flag": flag, "phi": phi * (flag == 0)}, EVENTS, {})
    moments = json.loads(
        densemble("harmonics", tmp_path / "events.parquet", "--angle", "phi", "--json").stdout
    )
    assert moments["moments"]["cos(2phi)"]["value"] == pytest.approx(2 * np.cos(2 * phi[::2]).mean())
    density = json.loads(densemble("kde", tmp_path / "events.parquet", "--columns", "phi", "--json").stdout)
    assert density["events"] == 500 and density["bandwidth"][0] > 0.1


def test_odd_names_of_columns_go_out_and_come_back(densemble, table):
    pd.DataFrame({"-t": table["x"], 'a,b 5"': table["phi"]}).to_csv("odd.csv", index=False)
    words = ("kde", "odd.csv", "--columns", '-t,"a,b 5"""', "--bandwidth", "0.1,1")
    assert densemble(*words, "-o", "first.csv").exit_code == 0
    assert densemble(*words, "--at", "first.csv", "-o", "second.csv").exit_code == 0
    pd.testing.assert_frame_equal(pd.read_csv("first.csv"), pd.read_csv("second.csv"))


def test_a_curve_at_one_place_far_from_zero(densemble, table):
    table.assign(x=table["x"] + 1e6).to_csv("far.csv", index=False)
    words = ("harmonics", "far.csv", "--angle", "phi", "--along", "x")
    assert len(json.loads(densemble(*words, "--points", 1000000.1, "--json").stdout)["curve"]) == 1
    assert "1000000.1 " in densemble(*words, "--points", "1000000.1,1000000.15").stdout
