"""The other studies through Snakemake itself, each with one part that fails."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from astropy.io import fits

from densemble.planning.records import Record
from tests.pipeline.checkouts import finish, jobs_in, start
from tests.polarization.test_spectra import area, factor, photons, write_spectra
from tests.polarization.toy import write_modulation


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


def test_spectra_and_fits_run_again_when_a_background_or_the_users_model_changes(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "spectra"
    folder.mkdir()
    write_modulation(folder / "own.arf", area)
    write_modulation(folder / "own.mrf", lambda energy: area(energy) * factor(energy))
    write_spectra(tmp_path / "sky", *photons(rng, 3000, 0))
    write_spectra(folder / "source", *photons(rng, 60_000, 0.5j), BACKFILE="../sky_{}.pha")
    model = "def flat(energy, level=0.3, angle_deg=40):\n    return level, angle_deg\n"
    (tmp_path / "model.py").write_text(model)
    (tmp_path / "table.csv").write_text("observation,file,fit\nown,spectra,model.py:flat\nplain,spectra,\n")
    configure(tmp_path, study="observations", table="table.csv", gpus=False)
    run(tmp_path)
    own, plain = pd.read_csv(tmp_path / "results/mine/observations.csv").to_dict("records")
    assert own["fit_level"] == pytest.approx(0.5 * 60 / 57, abs=3 * own["fit_level_error"])
    assert own["fit_angle_deg"] == pytest.approx(plain["angle_deg"], abs=1) and np.isnan(plain["fit_level"])
    (tmp_path / "model.py").write_text(model.replace("return level", "return 2 * level"))
    assert jobs_in(run(tmp_path, "--dry-run")) == {"measure/own", "observations"}
    fits.setval(tmp_path / "sky_Q.pha", "BACKSCAL", value=2.0, ext=1)
    assert "measure/plain" in jobs_in(run(tmp_path, "--dry-run"))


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
