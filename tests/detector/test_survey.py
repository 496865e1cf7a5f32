"""Reconstruction measures each file's detector, and the degree is right in all that it accepts."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks._observations import measured_over_true
from densemble.errors import InputError
from densemble.polarimetry.calibration.stored import RELEASED
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.reconstruct import reconstruct, reconstruct_file, survey_file
from densemble.storage.parquet import read_columns
from densemble.tracks.batch import concatenate
from densemble.tracks.files import read_tracks, write_tracks
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate
from densemble.tracks.simulation.to_file import simulate_file

PL2 = Source(power_law=2)


@pytest.fixture(scope="module")
def model():
    return load_model(device="cpu")


@pytest.fixture
def tracks_of(tmp_path):
    def write(source=PL2, events=6000, gain=1.0, **detector):
        path = tmp_path / "tracks.parquet"
        simulate_file(path, source, Detector(gain=190 * gain, **detector), events, seed=2)
        return path

    return write


@pytest.mark.parametrize(("gain", "pressure"), [(0.5, 720), (2, 550)])
def test_the_corners_of_the_range_are_measured_and_come_out_right(gain, pressure, model, tracks_of, tmp_path):
    source = Source(power_law=2, half_width=2.5)
    path = tracks_of(source, 24_000, gain, pressure=pressure, pixel_gain_spread=0.2)
    state = reconstruct_file(path, events := tmp_path / "events.parquet", model).detector
    assert state.scale * state.values["gain"] == pytest.approx(gain, rel=0.04)
    assert state.values["pressure"] == pytest.approx(pressure, abs=30)
    assert (
        state.corrected["pixels"] == pytest.approx(0.2, abs=0.02) and state.values["pixel_gain_spread"] < 0.06
    )
    ratio, error = measured_over_true(events, measure_polarization(events))
    assert abs(ratio - 1) < 3 * error < 0.035


def test_polarization_does_not_move_the_settings(model, tracks_of):
    flat, polarized = (
        survey_file(tracks_of(Source(power_law=2, degree=degree), 12_000), model).findings.state
        for degree in (0, 1)
    )
    for name, value in flat.values.items():
        assert polarized.values[name] == pytest.approx(
            value, abs=1.5 * flat.errors[name] + 0.015 * (value < 0.1)
        )
    assert flat.scale == polarized.scale == 1 and not polarized.corrected


@pytest.mark.parametrize(("energy", "gain"), [(2.7, 0.7), (1.5, 2), (2, 1.4), (1.7, 1.3), (2.7, 1)])
def test_a_soft_line_is_right_or_names_the_option(energy, gain, model, tracks_of, tmp_path):
    path, events = tracks_of(Source(energy=energy), 12_000, gain), tmp_path / "events.parquet"
    state = reconstruct_file(path, events, model).detector
    try:
        measurement = measure_polarization(events)
    except InputError as error:
        assert "--line KEV" in str(error) and energy < 2.5
        state = reconstruct_file(path, events, model, line=energy).detector
        measurement = measure_polarization(events)
    assert state.scale * state.values["gain"] == pytest.approx(gain, rel=0.05)
    ratio, error = measured_over_true(events, measurement)
    assert abs(ratio - 1) < 3 * error + 0.02


def test_a_wrong_line_is_refused(model, tracks_of, densemble):
    path = tracks_of(Source(energy=6.4), 2000)
    assert not survey_file(path, model, line=6.4).findings.differences
    assert "misses their shapes" in survey_file(path, model, line=3).findings.differences[0]
    assert "no single line" in survey_file(tracks_of(events=2000), model, line=3).findings.differences[-1]
    assert (
        "from 1 to 12 keV" in densemble("reconstruct", path, "--line", 5900, "-o", path.with_stem("e")).stderr
    )


@pytest.mark.parametrize(
    ("detector", "words"),
    [
        ({"pressure": 1000}, "pressure lies above"),
        ({"diffusion": 102}, "lies"),
        ({"gain": 0.36}, "hides too much"),
        ({"gain": 0.12}, "unlike those"),
    ],
)
def test_a_detector_beyond_the_range_is_refused_and_left_as_it_is(
    detector, words, model, tracks_of, densemble
):
    path = tracks_of(Source(power_law=1), 3000, **detector)
    result = densemble("polarization", path)
    assert result.exit_code == 2 and words in result.stderr and "densemble adapt" in result.stderr
    tracks = read_tracks(path)
    np.testing.assert_array_equal(reconstruct(tracks, model)["pha"], reconstruct(tracks)["pha"])


def test_a_gain_that_changes_late_in_a_file_is_followed(model, tmp_path):
    early, late = (
        concatenate(list(simulate(PL2, Detector(gain=gain), 16_000, seed=3))) for gain in (190, 270)
    )
    tracks = concatenate([early, late])
    tracks = replace(tracks, events=tracks.events | {"time": np.arange(len(tracks), dtype=float)})
    write_tracks(path := tmp_path / "tracks.parquet", [tracks], {"simulated": True})
    state = reconstruct_file(path, events := tmp_path / "events.parquet", model).detector
    columns = read_columns(events)
    scales = [np.median(half) for half in np.split(columns["energy"] / columns["true_energy"], 2)]
    assert scales == pytest.approx([1, 1], abs=0.035) and state.corrected["time"] > 0.15


def test_level2_energies_even_out_the_chip(model, tracks_of, tmp_path):
    path = tracks_of(events=8000, gain=1.5, chip_gain_spread=0.1)
    energies = read_tracks(path).events["true_energy"]
    state = reconstruct_file(path, events := tmp_path / "events.parquet", model, energies=energies).detector
    columns = read_columns(events)
    ratio, gain = np.log(columns["pha"].clip(1) / energies), np.log(columns["true_gain"])
    assert state.reference == "level2" and abs(np.polyfit(gain, ratio, 1)[0]) < 0.35


def test_the_command_reports_the_detector(tracks_of, densemble, tmp_path):
    words = ("reconstruct", tracks_of(events=2000, gain=1.6), "-o", tmp_path / "events.parquet")
    assert json.loads(densemble(*words, "--json").stdout)["detector"]["scale"] == pytest.approx(1.6, rel=0.05)
    assert "The detector: gain 1." in densemble(*words).stdout


def test_events_of_the_first_release_are_measured_as_it_did():
    path = Path(__file__).parents[1] / "formats" / "bundled-events-1.parquet"
    expected = json.loads(path.with_suffix(".json").read_bytes())
    assert [folder.name for folder in RELEASED.iterdir()] == [expected["model"]]
    result = measure_polarization(path).as_dict()
    for name in ("degree", "degree_error", "degree_systematic", "angle_deg", "mdp99"):
        assert result[name] == pytest.approx(expected[name], rel=1e-4)
