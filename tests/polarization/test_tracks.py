"""From tracks to a polarization with the bundled model, on simulated, Geant4 and real tracks."""

import numpy as np
import pytest
from astropy.io import fits

from densemble.plots.page import write_page
from densemble.polarimetry.calibration.build import calibrate_model
from densemble.polarimetry.calibration.settings import CalibrationSettings
from densemble.polarimetry.calibration.stored import NOMINAL, RELEASED, read_calibration
from densemble.polarimetry.exports.ixpeobssim import export_events
from densemble.polarimetry.exports.level1_copy import write_level1_copy
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.reconstruct import reconstruct, reconstruct_file
from densemble.storage.columns import join
from densemble.storage.parquet import read_columns
from densemble.tracks.batch import Tracks
from densemble.tracks.flags import NO_ANSWER, STRAY
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate
from densemble.tracks.simulation.to_file import simulate_file
from tests.polarization.toy import distance


@pytest.fixture(scope="module")
def model():
    return load_model()


def test_tracks_and_their_events_give_one_answer(level1, measured, refused, tmp_path):
    before = level1.read_bytes()
    result = measured(level1, "--export-level1", tmp_path)
    assert distance(result, 0.8, -20) < 3.5 and result["events"] > 5950 and not result["warnings"]
    events = tmp_path / "Ann's source_nn.parquet"
    copy, columns = fits.getdata(events.with_suffix(".fits"), "EVENTS"), read_columns(events)
    np.testing.assert_array_equal(copy["DETPHI2"], columns["phi"])
    assert measured(events.with_suffix(".fits"))["degree"] == result["degree"]
    assert "also in" in refused(level1, events)
    assert level1.read_bytes() == before


def test_a_truncated_file_is_named(level1, refused, tmp_path):
    (tmp_path / "cut.fits").write_bytes(level1.read_bytes()[:500_000])
    assert "cut.fits: truncated" in refused(tmp_path / "cut.fits")


@pytest.mark.parametrize("name", ["line_2.7keV", "line_4.5keV", "line_6.4keV", "line_8.0keV"])
def test_geant4_is_fully_polarized_at_30_degrees(name, reference_data, measured):
    result = measured(reference_data / "geant4" / f"{name}.fits.gz", "--gas-only")
    assert abs(result["degree"] - 1) < 3 * result["degree_error"]
    assert abs(result["angle_deg"] - 30) < 3 * result["angle_error_deg"]
    assert not result["warnings"]


def test_the_laboratory_detector_is_refused(reference_data, refused):
    message = refused(reference_data / "detector" / "fe55_tracks.fits")
    assert all(words in message for words in ("their gain is 0.18", "densemble adapt", "--polarized"))


@pytest.mark.parametrize(
    ("energy", "gain", "pressure", "passes"),
    [
        (2.0, 1.0, 645, True),
        (2.7, 1.15, 695, True),
        (2.0, 1.3, 645, False),
        (2.0, 1.5, 645, False),
        (2.7, 1.5, 645, False),
        (3.3, 1.5, 645, False),
    ],
)
def test_roundness_shows_a_high_gain_in_events_of_format_1(energy, gain, pressure, passes):
    (folder,) = RELEASED.iterdir()
    blocks = simulate(Source(energy=energy), Detector(gain=190 * gain, pressure=pressure), 24_000, seed=3)
    events = join([reconstruct(tracks) for tracks in blocks])
    comparison = read_calibration(folder, folder.name).domain.compare_roundness(events)
    assert (not comparison.differences) == passes


def test_a_soft_line_at_a_high_gain_needs_its_energy(refused, measured, tmp_path):
    simulate_file(tmp_path / "tracks.parquet", Source(energy=2, degree=1), Detector(gain=285), 8000, seed=1)
    assert "--line KEV" in refused(tmp_path / "tracks.parquet")
    result = measured(tmp_path / "tracks.parquet", "--line", 2)
    assert result["files"][0]["detector"]["scale"] == pytest.approx(1.5, rel=0.03)
    assert abs(result["degree"] - 1) < 3 * result["degree_error"] < 0.4


def test_particle_tracks_are_flagged(model, rng):
    lengths = rng.integers(50, 200, 20)
    row = np.concatenate([np.repeat([100, 101], length) for length in lengths])
    column = np.concatenate([np.tile(20 + np.arange(length), 2) for length in lengths])
    pixels = (values.astype(np.int16) for values in (column, row, rng.integers(40, 90, len(row))))
    flag = reconstruct(Tracks(np.r_[0, np.cumsum(2 * lengths)], *pixels), model)["flag"]
    assert np.isin(flag, (STRAY, NO_ANSWER)).all() and STRAY in flag


def test_a_fresh_calibration_agrees_with_the_bundled_one(model, monkeypatch):
    monkeypatch.setattr("densemble.polarimetry.calibration.build._PILOT_EVENTS", 2000)
    fresh = calibrate_model(model, Detector(), CalibrationSettings(events=4000, varied_events=1000), seed=5)
    ours, bundled = (
        calibration.responses("charge", gas_only=False)[NOMINAL]
        for calibration in (fresh, read_calibration(model.folder, model.hash))
    )
    assert ours.generated.sum() == 4000
    ratios = [response.modulation.sum() / response.weight_squared.sum() for response in (ours, bundled)]
    assert ratios[0] == pytest.approx(
        ratios[1], abs=3 * ours.scatter.sum() ** 0.5 / ours.weight_squared.sum()
    )
    assert fresh.energy_of_charge(15_000) == pytest.approx(4.9, abs=0.4)


def test_an_accented_target_and_paths_as_text(level1, tmp_path):
    content = bytearray(level1.read_bytes())
    card = content.index(b"TELESCOP", content.index(b"XTENSION"))
    content[card : card + 80] = "OBJECT  = 'Boötes'".encode().ljust(80)
    (tracks := tmp_path / "tracks.fits").write_bytes(content)
    reconstruct_file(str(tracks), events := f"{tmp_path}/events.parquet", load_model())
    write_level1_copy(str(tracks), events, f"{tmp_path}/copy.fits")
    export_events(measurement := measure_polarization(events), f"{tmp_path}/export")
    write_page(measurement, f"{tmp_path}/page.html")
    for name in ("copy.fits", "export/du1_events.fits"):
        assert fits.getval(tmp_path / name, "OBJECT", "EVENTS") == "Bo??tes"


def test_events_never_replace_tracks(level1, densemble, tmp_path):
    simulate_file(other := tmp_path / "other.parquet", Source(energy=3), Detector(), 10, seed=1)
    before = other.read_bytes()
    assert "holds tracks" in densemble("reconstruct", level1, "--moments-only", "-o", other).stderr
    assert other.read_bytes() == before
