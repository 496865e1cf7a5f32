import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
import yaml

from benchmarks import _closure as toy
from benchmarks._dag import run_stages
from densemble.unfolding.estimator import BasisUnfolding

PRESETS = Path(__file__).parents[2] / "workflow" / "presets"
SPECIFICATION = toy.SETTINGS | {"data": "data.csv", "simulation": "the simulation.root", "accepted": "seen"}


@pytest.fixture
def expected(tmp_path):
    """The tables as a physicist has them, with placeholders for rejected events, and the right result."""
    rng = np.random.default_rng(0)
    data, simulation = toy.data(rng, 30_000), toy.simulation(rng, 30_000)
    pd.DataFrame(data).to_csv(tmp_path / "data.csv", index=False)
    with uproot.recreate(tmp_path / "the simulation.root") as file:
        branches = {name: np.nan_to_num(values, nan=-999) for name, values in simulation.items()}
        file.mktree("events", branches | {"seen": np.isfinite(simulation["x"])})
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(SPECIFICATION))
    return BasisUnfolding(**toy.SETTINGS).fit(data, simulation).estimates_


def test_unfold_reads_csv_and_root_and_writes_everything(densemble, tmp_path, expected):
    outputs = [
        "-o",
        tmp_path / "cells.csv",
        "--covariance",
        tmp_path / "c.parquet",
        "--plots",
        tmp_path / "p",
    ]
    result = json.loads(densemble("unfold", tmp_path / "spec.yaml", *outputs, "--json").stdout)
    values = [[cell[name]["value"] for name in result["quantities"]] for cell in result["cells"]]
    np.testing.assert_allclose(values, expected.values)
    np.testing.assert_allclose(result["covariance"], expected.covariance)
    assert result["cells"][1]["edges"] == {"x": [0.25, 0.5]}
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "cells.csv")["cos(phi)_systematic"], expected.systematic[:, 1]
    )
    assert pd.read_parquet(tmp_path / "c.parquet")["1:yield"][4] == pytest.approx(expected.errors[1, 0] ** 2)
    assert {path.stem for path in (tmp_path / "p").iterdir()} == {"moments", "pulls", "correlation"}
    assert f"{expected.values[0, 0]:.1f} ±" in densemble("unfold", tmp_path / "spec.yaml").stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slope": True}, "slope: no such setting"),
        ({"data": "lost.csv"}, "lost.csv: No such file"),
        ({"accepted": None}, "name the column of accepted events"),
        (
            {"variables": [{"generated": "x_true", "measured": "x", "bins": 4}]},
            "either range and bins, or edges",
        ),
        ({"degrees": True}, "looks like radians"),
    ],
)
def test_mistakes_are_named(densemble, tmp_path, expected, change, message):
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(SPECIFICATION | change))
    result = densemble("unfold", tmp_path / "spec.yaml")
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_workflow_serves_a_users_tables(tmp_path, monkeypatch, expected):
    monkeypatch.chdir(tmp_path)
    study = {
        "study": "tables",
        "kde": [{"name": "a", "table": "data.csv", "columns": ["x"], "bandwidth": [0.1], "grid": 200}],
        "harmonics": [{"name": "b", "table": "data.csv", "angle": "phi", "along": "x", "bins": 3}],
        "unfold": [{"name": "c", **SPECIFICATION}],
    }
    Path("mine.yaml").write_text(yaml.safe_dump(study))
    run_stages([Path("mine.yaml")])
    density = pd.read_parquet("results/mine/kde/a/density.parquet")
    assert np.trapezoid(density["density"], density["x"]) == pytest.approx(1, abs=1e-4)
    assert pd.read_csv("results/mine/harmonics/b/moments.csv")["events"].sum() == len(pd.read_csv("data.csv"))
    np.testing.assert_allclose(pd.read_csv("results/mine/unfold/c/cells.csv")["yield"], expected.values[:, 0])


def test_the_asymmetry_preset_agrees_with_what_it_planted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_stages([PRESETS / "talk-asymmetry.yaml"])
    bins = pd.read_csv("results/talk-asymmetry/target/bins.csv")
    assert bins.groupby("method", sort=False).size().tolist() == [2, 2, 5, 5, 10, 10]
    assert ((bins["sin(phi-phi_S)"] - bins["planted"]).abs() < 3.5 * bins["sin(phi-phi_S)_error"]).all()


def test_the_systematic_covers_the_bias_in_a_smaller_five_dimensional_preset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (PRESETS / "talk-unfolding.yaml").read_text()
    Path("small.yaml").write_text(text.replace("6_000_000", "1_000_000").replace("bins: 3", "bins: 2"))
    run_stages([Path("small.yaml")])
    closure = pd.read_csv("results/small/spectrometer/closure.csv")
    assert closure["rms_pull_statistical"].max() > 5
    assert closure["rms_pull_total"].max() < 1.4
    assert closure["share_within_2_total"].mean() > 0.93


def test_two_outputs_cannot_share_a_name(densemble, tmp_path, expected):
    result = densemble(
        "unfold", tmp_path / "spec.yaml", "-o", tmp_path / "a.csv", "--covariance", tmp_path / "a.csv"
    )
    assert result.exit_code == 2 and not (tmp_path / "a.csv").exists()
