"""What a real run of the smoke preset leaves, from a checkout and from an installed wheel."""

import json
import re

import pandas as pd
import pytest

from densemble.planning.progress import read_progress
from densemble.polarimetry.model import load_model
from densemble.polarimetry.model_folder import BUNDLED
from densemble.polarimetry.reconstruct import reconstruct
from densemble.tracks.files import read_tracks
from tests.pipeline.checkouts import REPOSITORY, SMOKE, finish, install_wheel, start


def test_the_table_has_every_method(smoke):
    table = pd.read_parquet(smoke.root / SMOKE / "table.parquet").set_index("method")
    assert len(table) == 11
    assert table["fom_analytic"].between(0.5, 5).all()
    assert table["fom_analytic"]["Weighted moments"] < table["fom_analytic"]["Moments"]
    assert not table["polarized_mismatch"].any()


def test_the_stored_predictions_are_the_members_own(smoke):
    folder = smoke.root / SMOKE
    model = load_model(folder / "members" / "von-mises-00")
    expected = reconstruct(read_tracks(folder / "tracks" / "test-PL2-000" / "polarized.parquet"), model)
    pool = pd.read_parquet(folder / "pools" / "PL2" / "polarized.parquet").query("`von-mises_flag` == 0")
    assert len(pool) > 1900
    for name in ("phi", "sigma", "weight"):
        assert pool[f"von-mises_{name}"].tolist() == pytest.approx(expected[name][pool.index], abs=1e-3)


def test_own_files_enter_the_table_at_their_own_angle(with_own_files):
    table = pd.read_parquet(with_own_files[0].root / SMOKE / "table.parquet").set_index(
        ["spectrum", "method"]
    )
    # The mission's calibration gives about 0.5 at 6.4 keV; 1,000 events give it to 0.04.
    assert table["modulation"]["my line", "Moments"] == pytest.approx(0.5, abs=0.12)


def test_each_job_has_a_log_and_a_benchmark_and_status_counts_it(smoke, densemble):
    folder = smoke.root / SMOKE
    logs, benchmarks = (
        {path.relative_to(folder / kind).with_suffix("") for path in (folder / kind).rglob("*.*")}
        for kind in ("logs", "benchmarks")
    )
    status = json.loads(densemble("status", folder, "--json").output)
    assert logs == benchmarks
    assert len(logs) == 14 == sum(counts["done"] for counts in status["rules"].values())
    assert "gaussian-00" in densemble("status", folder).output


def test_a_plan_and_a_record_of_the_first_format_still_open():
    progress = read_progress(REPOSITORY / "tests" / "formats" / "run-1")
    assert progress.rules == {"simulate": {"done": 1, "running": 0, "waiting": 0, "failed": 0, "silent": 0}}
    assert progress.usage.cpu_hours == pytest.approx(0.5)


def test_status_where_nothing_has_run(densemble, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = densemble("status")
    assert result.exit_code == 2
    assert "no run has started here" in result.output


def test_the_report_has_the_figures_and_the_hours(finished):
    finished.run("--report", "report.html")
    page = (finished.root / "report.html").read_text()
    assert float(re.search(r"The jobs used ([\d.]+) CPU hours", page)[1]) > 0
    assert "0.000 GPU hours" in page
    assert page.count("data:image/png") >= 7


def test_an_exported_model_reconstructs(finished, densemble):
    finished.run("model", "--cores", 2)
    model, events = finished.root / SMOKE / "model", finished.root / "events.parquet"
    tracks = finished.root / SMOKE / "tracks" / "test-PL2-000" / "polarized.parquet"
    assert densemble("reconstruct", tracks, "--model", model, "-o", events).exit_code == 0
    assert [member.name for member in load_model(model).description.members] == [
        "gaussian-00",
        "von-mises-00",
    ]
    assert pd.read_parquet(events)["weight"].mean() > 0.05


def test_a_wheel_in_an_empty_folder_gives_the_same_table_on_one_core(smoke, tmp_path):
    installed, folder = install_wheel(tmp_path), tmp_path / "empty folder"
    folder.mkdir()
    output = finish(start(folder, "densemble", "run", "--preset", "smoke", "--cores", 1, **installed))
    assert str(tmp_path / "site" / "densemble" / "pipeline") in output
    assert (folder / SMOKE / "table.csv").read_text() == (smoke.root / SMOKE / "table.csv").read_text()
    shipped = tmp_path / "site" / "densemble" / "polarimetry" / "bundled"
    assert {path.name for path in shipped.iterdir()} == {path.name for path in BUNDLED.iterdir()}
