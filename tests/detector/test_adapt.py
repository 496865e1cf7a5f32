"""`densemble adapt`: from a detector's tracks to its settings, and to a model that measures them."""

import json

import numpy as np
import pytest

from benchmarks._likeness import separation
from densemble.adaptation import Adapted, adapt
from densemble.errors import InputError
from densemble.polarimetry.detector.learn import learn_detector
from densemble.polarimetry.detector.survey import Unlabelled
from densemble.storage.parquet import read_columns
from densemble.storage.yaml_files import read_yaml
from densemble.tracks.batch import concatenate
from densemble.tracks.files import read_tracks
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate
from densemble.tracks.simulation.to_file import simulate_file, simulate_tracks


@pytest.fixture(autouse=True)
def small_atlases(monkeypatch):
    monkeypatch.setattr("densemble.polarimetry.detector.learn._ROUGH_EVENTS", 25_000)
    monkeypatch.setattr("densemble.polarimetry.detector.learn._FINAL_EVENTS", 50_000)


def test_a_far_detector_is_found_from_a_polarized_line(tmp_path):
    truth = Detector(pressure=900, gain=70, noise=5, threshold=12, trigger_threshold=60, attachment=0.3)
    tracks = concatenate(list(simulate(Source(energy=4.5, degree=1), truth, 3000, seed=1)))
    learnt = learn_detector(Unlabelled.of_tracks(tracks).of_line(4.5), "tracks", seed=0)
    found = learnt.detector
    for name in ("pressure", "diffusion", "noise"):
        assert getattr(found, name) == pytest.approx(getattr(truth, name), abs=3 * learnt.errors[name])
    assert learnt.errors["pressure"] < 80 and found.threshold == 12
    assert found.relative_gain == pytest.approx(truth.relative_gain, rel=0.05)
    assert found.attachment == pytest.approx(0.3, abs=0.08)
    table = Adapted(tmp_path, learnt).table()
    assert table.loc["pressure"].tolist() == [found.pressure, learnt.errors["pressure"]]


def test_the_real_tracks_are_learnt_and_measured(reference_data, densemble, tmp_path):
    path, folder = reference_data / "detector" / "fe55_tracks.fits", tmp_path / "Ann's detector"
    assert densemble("adapt", path, "--line", 5.9, "--effort", 0.02, "-o", folder).exit_code == 0
    detector = Detector(**read_yaml(folder / "detector.yaml"))
    simulated = concatenate(list(simulate(Source(energy=5.9), detector, 3000, seed=1)))
    assert separation(read_tracks(path), simulated, 9) < 0.65

    events = tmp_path / "events.parquet"
    assert densemble("reconstruct", path, "--model", folder, "-o", events).exit_code == 0
    assert np.median(read_columns(events)["energy"]) == pytest.approx(5.9, rel=0.1)
    result = json.loads(densemble("polarization", events, "--model", folder, "--json").stdout)
    assert not result["detected"] and 0.2 < result["upper_limit"] < 0.7 and result["events"] > 480


def test_bad_input_is_refused_and_loses_nothing(densemble, tmp_path):
    simulate_file(path := tmp_path / "tracks.parquet", Source(power_law=1), Detector(), 1000, seed=1)
    assert "did not write" in densemble("adapt", path, "-o", tmp_path).stderr and path.exists()
    output = ("-o", tmp_path / "model")
    assert "no single line" in densemble("adapt", path, "--line", 5.9, *output).stderr
    assert "give one" in densemble("adapt", path, "--line", 5.9, "--level2", path, *output).stderr
    simulate_file(path, Source(energy=5.9), Detector(), 50, seed=1)
    assert "too few" in densemble("adapt", path, "--line", 5.9, *output).stderr
    assert list(tmp_path.iterdir()) == [path]


def test_tracks_in_memory_are_joined_with_files(tmp_path):
    path = simulate_tracks(60, energy=5.9, gas_only=True, output=tmp_path / "tracks.parquet")
    tracks = simulate_tracks(50, energy=5.9, gas_only=True, seed=1)
    with pytest.raises(InputError, match="110 tracks are too few"):
        adapt([tracks, str(path)], tmp_path / "model", line=5.9)
    with pytest.raises(InputError, match="not tracks in memory"):
        adapt(tracks, tmp_path / "model", level2=path)
