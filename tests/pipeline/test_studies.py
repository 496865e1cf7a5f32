"""The other studies through Snakemake itself, each with one part that fails."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from densemble.planning.records import Record
from tests.pipeline.checkouts import finish, jobs_in, start


def run(folder, *words, code=0, **environment):
    return finish(start(folder, "densemble", "run", "mine.yaml", "--cores", 1, *words, **environment), code)


def configure(folder, **settings):
    (folder / "mine.yaml").write_text(yaml.safe_dump(settings))


def test_a_failed_sample_does_not_withhold_the_others_table(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.uniform(-5, 5, 4000)
    np.savez(tmp_path / "labelled.npz", inputs=np.c_[labels + rng.normal(0, 0.3, 4000)], labels=labels)
    np.save(tmp_path / "good.npy", np.c_[rng.normal(1, 1, 500)])
    (tmp_path / "bad.npy").write_text("not an array")
    configure(
        tmp_path,
        study="general",
        labelled="labelled.npz",
        samples=[{"name": name, "files": f"{name}.npy"} for name in ("bad", "good")],
        network={"kind": "mlp", "width": 16, "layers": 1},
        output="gaussian",
        training={"steps": 200, "learning_rate": 0.02, "checks": 1},
        members=1,
        density={"density": "gaussian"},
        weighting={"lambdas": [0]},
        replicates={"closure": 10},
    )
    output, results = run(tmp_path, code=2), tmp_path / "results" / "mine"
    assert "densemble: prepare/sample-bad: bad.npy" in output
    assert "has no result for bad" in output
    table = pd.read_csv(results / "table.csv").set_index(["sample", "method", "parameter"])
    assert abs(table["value"]["good", "integrated", "location"] - 1) < 0.2
    assert "Not fitted" in (results / "table.md").read_text()

    np.save(tmp_path / "bad.npy", np.zeros((5, 1)))
    own = {"prepare/sample-bad", "predict/sample-bad", "gather/bad", "fit/bad", "figures/bad"}
    assert jobs_in(run(tmp_path, "--dry-run")) == own | {"table"}


def test_a_failed_observation_does_not_withhold_the_others_row_or_warnings(densemble, tmp_path):
    for name in ("good", "bad"):
        made = densemble(
            "simulate", "--events", 1500, "--power-law", 1, "--gas-only", "-o", tmp_path / f"{name}.fits"
        )
        assert made.exit_code == 0
    (tmp_path / "bad.fits").write_bytes((tmp_path / "bad.fits").read_bytes()[:50_000])
    (tmp_path / "table.csv").write_text("observation,file\nbad,bad.fits\ngood,good.fits\n")
    configure(tmp_path, study="observations", table="table.csv", gpus=False)
    output, results = run(tmp_path, code=2), tmp_path / "results" / "mine"
    bad, good = pd.read_csv(results / "observations.csv").to_dict("records")
    measured = json.loads((results / "observations" / "good.json").read_text())
    assert good["events"] == measured["events"] > 0
    assert np.isnan(bad["events"]) and "failed" in bad["warnings"]
    assert f"densemble: measure/good: warning: {measured['warnings'][0]}" in output


def test_tables_in_a_cluttered_folder_with_a_home_that_cannot_be_written(tmp_path):
    rng = np.random.default_rng(0)
    pd.DataFrame({"phi": rng.uniform(0, 2 * np.pi, 500)}).to_csv(tmp_path / "my {data}.csv", index=False)
    configure(tmp_path, study="tables", harmonics=[{"name": "a", "table": "my {data}.csv", "angle": "phi"}])
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong random')")
    (tmp_path / "local").mkdir()
    (tmp_path / "home").touch()
    # As the installed script starts it: `python -m` itself would look in the working folder.
    environment = {
        "PYTHONSAFEPATH": "1",
        "HOME": str(tmp_path / "home"),
        "XDG_CACHE_HOME": "",
        "TMPDIR": str(tmp_path),
    }
    run(tmp_path, **environment)
    assert pd.read_csv(tmp_path / "results/mine/harmonics/a/moments.csv")["events"].max() == 500
    assert list(Record.load(Path(tmp_path, "results/mine/jobs/harmonics/a.json")).inputs) == ["my {data}.csv"]
