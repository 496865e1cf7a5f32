"""Against ixpeobssim's own `xpbin`, which DENSEMBLE_XPBIN names in an environment of its own."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from tests.polarization.flight import BACKGROUND, SOURCE, fly, region
from tests.polarization.toy import START, draw_angles, events, power_law, write_level2

XPBIN = Path(os.environ.get("DENSEMBLE_XPBIN", ""))
pytestmark = pytest.mark.skipif(
    not XPBIN.is_file(), reason="DENSEMBLE_XPBIN does not name ixpeobssim's xpbin"
)


def caldb(name):
    return next(XPBIN.parents[1].glob(f"lib/*/site-packages/ixpeobssim/caldb/ixpe/gpd/cpf/*/{name}"))


def run(command, home):
    environment = os.environ | {"PATH": f"{XPBIN.parent}:{os.environ['PATH']}", "IXPEOBSSIM_DATA": str(home)}
    done = subprocess.run(command, env=environment | {"MPLBACKEND": "agg"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_level_2_agrees_with_xpbin(rng, measured, tmp_path):
    energy, weight = power_law(rng, 100_000, 2, 1.5, 9), rng.random(100_000)
    stokes = 2 * np.exp(2j * draw_angles(rng, np.full(100_000, 0.1 + 0.1j))) - 0.01
    level2 = write_level2(
        tmp_path / "l2.fits", START + np.arange(100_000) / 10, energy, stokes, weight=weight
    )
    options = [
        "--irfname",
        "ixpe:obssim_alpha075:v12",
        "--weights",
        "True",
        "--ebinalg",
        "LIST",
        "--ebinning",
    ]
    run([XPBIN, level2, "--algorithm", "PCUBE", *options, "[2, 4, 4.4, 8]"], tmp_path)
    responses = ("--modulation", caldb("ixpe_d1_obssim_alpha075_mfact_v012.fits"))
    responses += ("--estimator", "xpbin", "--acceptance", caldb("ixpe_d1_obssim_alpha075simple_v012.arf"))
    bins, cube = (
        measured(level2, *responses, "--energy-bins", "2,4,4.4,8")["bins"],
        fits.getdata(tmp_path / "l2_pcube.fits", 1),
    )
    for key, column in {"q": "QN", "u": "UN", "degree": "PD", "angle_deg": "PA", "events": "COUNTS"}.items():
        assert [part[key] for part in bins] == pytest.approx(cube[column], rel=1e-4)
    # xpbin's errors take one modulation factor for a whole bin, which holds only in a narrow one.
    for key, column in {"q_error": "QN_ERR", "mdp99": "MDP_99"}.items():
        assert bins[1][key] == pytest.approx(cube[column][1], rel=0.01)


def test_xpbin_recovers_the_source_from_our_lists_and_responses(toy, rng, measured, tmp_path):
    arf, folder = caldb("ixpe_d1_obssim_v012.arf"), tmp_path / "Ann's export"
    area = fits.getdata(arf, "SPECRESP")
    centres = (area["ENERG_LO"] + area["ENERG_HI"]).astype(float) / 2
    # Photons per cm² in each bin over the exposure of 1000 s.
    photons = 1500 * centres**-1.5
    energy = np.repeat(centres, rng.poisson(photons * area["SPECRESP"]))
    drawn = events(rng, rng.permutation(energy + rng.uniform(-0.02, 0.02, len(energy))), 0.8, 35)
    source = toy.write(tmp_path / "source.parquet", drawn, good_times=[[START, START + 1000]])
    ours = measured(source, "--model", toy.folder, "--energy", 2, 8, "--export", folder, "--arf", arf)
    run(["sh", folder / "xpbin.sh"], tmp_path)

    cube = fits.getdata(folder / "du1_events_pcube.fits", 1)[0]
    assert abs(cube["PD"] - 0.8) < 3 * cube["PD_ERR"] and abs(cube["PA"] - 35) < 3 * cube["PA_ERR"]
    assert abs(cube["PD"] - ours["degree"]) < 1.5 * cube["PD_ERR"] and cube["COUNTS"] == ours["events"]

    # Fold the true spectrum through the files that each spectrum names, as XSPEC does, and fit its amplitude.
    amplitudes = []
    for kind in ("pha1", "pha1q", "pha1u"):
        spectrum, header = fits.getdata(folder / f"du1_events_{kind}.fits", "SPECTRUM", header=True)
        folded = photons / 1000 * fits.getdata(header["ANCRFILE"], 1)["SPECRESP"]
        model = (folded @ fits.getdata(header["RESPFILE"], "MATRIX")["MATRIX"])[50:150]
        rate, error = spectrum["RATE"][50:150], spectrum["STAT_ERR"][50:150]
        amplitudes.append(np.sum(rate * model / error**2) / np.sum(model**2 / error**2))
        assert np.mean(((rate - amplitudes[-1] * model) / error) ** 2) < 1.6
    assert amplitudes[0] == pytest.approx(1, abs=0.015)
    expected = 0.8 * np.exp(2j * np.radians(35))
    assert amplitudes[1:] == pytest.approx([expected.real, expected.imag], abs=3.5 * ours["q_error"])


def test_the_script_subtracts_the_background(toy, rng, measured, tmp_path):
    level1, level2, _ = fly(toy, rng, tmp_path, "DU1", 30)
    regions = ("--source-region", region(tmp_path / "source.reg", SOURCE))
    regions += ("--background-region", region(tmp_path / "background.reg", BACKGROUND))
    measured(level1, "--level2", level2, *regions, "--model", toy.folder, "--export", tmp_path)
    run(["sh", tmp_path / "xpbin.sh"], tmp_path)
    cube = fits.getdata(tmp_path / "du1_events_pcube.fits", 1)[0]
    assert abs(cube["PD"] - 0.6) < 3 * cube["PD_ERR"] < 0.06 and abs(cube["PA"] - 25) < 3 * cube["PA_ERR"]
    background = fits.getval(tmp_path / "du1_events_pha1q.fits", "BACKFILE", "SPECTRUM")
    assert fits.getval(background, "BACKSCAL", "SPECTRUM") == pytest.approx(12, rel=1e-3)
