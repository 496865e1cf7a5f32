"""What the bundled model achieves, on tracks that it has never seen."""

import numpy as np
import pytest

from benchmarks._merit import merit_ratios, reconstructed
from densemble.polarimetry.model_folder import BUNDLED
from densemble.polarimetry.reconstruct import reconstruct
from densemble.tracks.files import track_chunks
from densemble.tracks.lattice import in_gas


@pytest.fixture(scope="module")
def events(bundled, pl2_tracks):
    return reconstruct(pl2_tracks, bundled)


def test_it_is_small():
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) < 5e6


def test_sensitivity_on_our_simulator(events):
    ratios = merit_ratios(events)
    assert ratios["to moments"] < 0.759 + 2 * ratios["error"] < 0.78


def test_sensitivity_on_geant4(bundled, reference_data):
    chunks = (decode() for decode in track_chunks(reference_data / "geant4" / "powerlaw2.fits.gz"))
    assert merit_ratios(reconstructed(chunks, bundled))["to moments"] <= 0.78


def test_the_weight_is_the_expected_agreement(events):
    agreement = np.cos(2 * (events["phi"] - events["true_phi"]))
    for low in (0, 0.2, 0.4, 0.6, 0.8):
        chosen = (events["weight"] >= low) & (events["weight"] < low + 0.2)
        assert agreement[chosen].mean() == pytest.approx(events["weight"][chosen].mean(), abs=0.05)


def test_energy_impact_point_and_place_of_conversion(events):
    gas = in_gas(events["true_z"])
    kept = {name: values[gas & (events["flag"] == 0)] for name, values in events.items()}
    energy, charge = np.log(kept["energy"] / kept["true_energy"]), np.log(kept["pha"] / kept["true_energy"])
    assert abs(np.median(energy)) < 0.02
    assert energy.std() < charge.std()
    miss = np.hypot(kept["x"] - kept["true_x"], kept["y"] - kept["true_y"])
    moments_miss = np.hypot(kept["x_moments"] - kept["true_x"], kept["y_moments"] - kept["true_y"])
    assert np.median(miss) < 0.75 * np.median(moments_miss)
    assert events["p_gas"][~gas].mean() < 0.6 < 0.85 < kept["p_gas"].mean()
