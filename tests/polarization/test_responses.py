"""Level-2 lists by themselves: energy dispersion, weights, and the choice of responses."""

import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy.stats import norm

from tests.polarization.toy import START, distance, draw_angles, power_law, write_level2, write_modulation

TRUE, EDGES = 1.02 + 0.04 * np.arange(275), 0.04 * np.arange(376)
HALF_YEAR = 183 * 86400
# START is in May 2023.
EPOCHS = {"2023-01-01": 1.0, "2023-07-02": 1.4}


def factor(energy):
    return 0.55 * (1 - np.exp(-((energy / 3.2) ** 2)))


def drawn(rng, count, index=2, scale=1.0, start=START, tail=0.0):
    """80% polarized at 29°. A share `tail` of the photons loses a part of its energy."""
    true = power_law(rng, count, index, 1.2, 10)
    stokes = 2 * np.exp(2j * draw_angles(rng, scale * factor(true) * 0.8 * np.exp(2j * np.radians(29))))
    measured = np.where(rng.random(count) < tail, rng.uniform(0, true), rng.normal(true, 0.17 * true**0.5))
    return {"time": start + np.arange(count) / 100, "energy": measured, "stokes": stokes}


def write_rmf(path, tail, **keywords):
    """With two groups of channels in each row, in arrays of variable length."""
    peak = np.diff(norm.cdf(EDGES, TRUE[:, None], 0.17 * TRUE[:, None] ** 0.5))
    matrix = (1 - tail) * peak + tail * np.diff(np.minimum(EDGES / TRUE[:, None], 1))
    columns = [
        fits.Column("ENERG_LO", "E", array=TRUE - 0.02),
        fits.Column("ENERG_HI", "E", array=TRUE + 0.02),
        fits.Column("N_GRP", "I", array=np.full(275, 2)),
        fits.Column("F_CHAN", "2I", array=np.tile([5, 100], (275, 1))),
        fits.Column("N_CHAN", "2I", array=np.tile([95, 275], (275, 1))),
        fits.Column("MATRIX", "PE()", array=list(matrix[:, 5:].astype(np.float32))),
    ]
    table = fits.BinTableHDU.from_columns(columns, name="MATRIX")
    table.header.update(TELESCOP="IXPE", DETNAM="DU1", TLMIN4=0, POLWCOL="NONE", **keywords)
    table.writeto(path)
    return path


@pytest.fixture(scope="module")
def caldb(tmp_path_factory):
    """As HEASoft lays one out, with areas but no modulation factors, and an outdated version."""
    root = tmp_path_factory.mktemp("caldb")
    folder = root / "data" / "ixpe" / "gpd"
    for day, scale in EPOCHS.items():
        for weights, version, wrong in (("NONE", 1, 0.5), ("NONE", 2, 1), ("ALPHA075", 2, 1.2)):
            stem = f"ixpe_d1_{day.replace('-', '')}_{weights.lower()}_0{version}"
            own = {"weights": weights, "CVSD0001": day}
            write_modulation(folder / f"{stem}.arf", lambda e: 20 + 0 * e, CCNM0001="SPECRESP", **own)
            modulated = 20 * scale * wrong * factor(TRUE)
            write_modulation(folder / f"{stem}.mrf", lambda e, m=modulated: m, CCNM0001="MODSPECRESP", **own)
    gray = {"weights": "NONE", "CVSD0001": "2023-01-01", "CCNM0001": "SPECRESP", "CBD20001": "FILTER(GRAY)"}
    write_modulation(folder / "ixpe_d1_20230101_g_09.arf", lambda e: 2 + 0 * e, **gray)
    write_rmf(folder / "ixpe_d1_20170101_02.rmf", 0.0, CVSD0001="2017-01-01")
    return root


@pytest.fixture
def plain(tmp_path):
    return "--modulation", write_modulation(tmp_path / "factor.fits", factor, weights="NONE")


def test_a_hard_spectrum_is_right_in_its_softest_band(plain, rng, measured, tmp_path):
    words = (
        write_level2(tmp_path / "l2.fits", **drawn(rng, 600_000, -1, tail=0.12)),
        *plain,
        "--energy",
        2,
        3,
    )
    assert distance(measured(*words, "--estimator", "xpbin"), 0.8, 29) > 8
    assert distance(measured(*words, "--rmf", write_rmf(tmp_path / "a.rmf", 0.12)), 0.8, 29) < 3.5
    own = measured(*words)
    assert abs(own["degree"] - 0.8) < 3 * np.hypot(
        own["degree_error"], own["systematics"]["energy dispersion"]
    )


def test_weighting_by_the_factor_reaches_the_bound(plain, rng, measured, tmp_path):
    events = drawn(rng, 50_000)
    words = (write_level2(tmp_path / "l2.fits", **events), *plain, "--rmf", write_rmf(tmp_path / "a.rmf", 0))
    modulation = factor(events["energy"][(events["energy"] > 2) & (events["energy"] < 8)])
    best, divided = measured(*words), measured(*words, "--estimator", "xpbin")
    assert best["mdp99"] == pytest.approx(4.29 / np.sqrt(modulation @ modulation), rel=0.04)
    assert divided["mdp99"] == pytest.approx(
        4.29 * np.linalg.norm(1 / modulation) / len(modulation), rel=0.01
    )


def test_epochs_combine_through_a_caldb(caldb, rng, measured, refused, tmp_path, monkeypatch):
    lists = [
        write_level2(tmp_path / f"{n}.fits", **drawn(rng, 100_000, scale=scale, start=START + n * HALF_YEAR))
        for n, scale in enumerate(EPOCHS.values())
    ]
    result = measured(*lists, "--caldb", caldb)
    assert distance(result, 0.8, 29) < 3.5
    assert [file["responses"][0][-20:] for file in result["files"]] == [
        "20230101_none_02.mrf",
        "20230702_none_02.mrf",
    ]
    monkeypatch.setenv("CALDB", str(caldb))
    assert measured(*lists) == result
    weighted = write_level2(tmp_path / "w.fits", **drawn(rng, 2000), weight=rng.random(2000))
    assert "alpha075_02.mrf" in measured(weighted)["files"][0]["responses"][0]
    assert "has no modulation factor" in refused(
        write_level2(tmp_path / "2.fits.gz", **drawn(rng, 99), unit="DU2")
    )
    for keywords, area in (({}, 20), ({"FILTER": "GRAY"}, 2)):
        listed = write_level2(tmp_path / f"{area}.fits", **drawn(rng, 2000), **keywords)
        measured(listed, "--export", tmp_path / "export")
        exported = fits.getdata(tmp_path / "export" / "densemble_d1_spectra_v001.arf")["SPECRESP"]
        assert exported[25] == pytest.approx(area, rel=0.02)


def test_responses_of_another_epoch_or_kind_are_refused(caldb, plain, rng, measured, refused, tmp_path):
    level2 = write_level2(tmp_path / "l2.fits", **drawn(rng, 2000))
    dated = {
        day: write_modulation(tmp_path / f"{day}.fits", factor, weights="NONE", CVSD0001=day)
        for day in ("2022-07-02", "2023-01-01", "2023-07-02")
    }
    for day in ("2022-07-02", "2023-07-02"):
        assert f"the half year from {day}" in refused(level2, "--modulation", dated[day])
    every = [word for path in dated.values() for word in ("--modulation", path)]
    assert measured(level2, *every)["files"][0]["responses"] == [str(dated["2023-01-01"])]
    mrf = next(caldb.rglob("*20230101_none_02.mrf"))
    assert "is a modulated area (MRF)" in refused(level2, *plain, "--acceptance", mrf)
    assert "is a modulated area (MRF)" in refused(level2, *plain, "--export", tmp_path, "--arf", mrf)
    assert "no response matrix" in refused(level2, *plain, "--rmf", mrf)


def test_a_networks_weights_are_never_passed_over(caldb, plain, rng, measured, refused, tmp_path):
    level2 = write_level2(tmp_path / "l2.fits", **drawn(rng, 2000), more={"W_NN": ("E", rng.random(2000))})
    assert "--weight-column W_NN" in refused(level2, *plain)
    assert "--weight-column W_NN" in refused(level2, "--caldb", caldb)
    chosen = measured(level2, *plain, "--weight-column", "W_NN")
    published = measured(level2, "--modulation", plain[1].rename(tmp_path / "ixpe_d1_nnw_mfact.fits"))
    assert published["q"] == chosen["q"] and published["files"][0]["weights"] == "W_NN"


def test_subtracted_is_said_only_where_the_events_show_it(plain, rng, measured, refused, tmp_path):
    events, correction = drawn(rng, 50_000), 0.008 + 0.004j
    untouched = measured(write_level2(tmp_path / "a.fits", **events, XPADJMOD=True), *plain)
    assert untouched["spurious"] == "bounded" and untouched["spurious_floor"] > 0.01
    events["stokes"] -= correction
    corrected = measured(write_level2(tmp_path / "b.fits", **events, XPADJMOD=False), *plain)
    assert (corrected["spurious"], corrected["spurious_floor"]) == ("subtracted", 0)
    change = [untouched[name] - corrected[name] for name in "qu"]
    assert corrected["spurious_correction"] == pytest.approx(change, rel=0.05)
    halved = write_level2(tmp_path / "c.fits", **events | {"stokes": events["stokes"] / 2})
    assert "a length of about 1" in refused(halved, *plain)


def test_a_background_list_is_subtracted_and_never_added(plain, rng, measured, refused, tmp_path):
    events, around = drawn(rng, 60_000), drawn(rng, 80_000, scale=0)
    events["stokes"][::3] = 2 * np.exp(2j * np.pi * rng.random(20_000))
    around["time"] = np.linspace(*events["time"][[0, -1]], 80_000)
    source = write_level2(tmp_path / "source.fits", **events, BACKSCAL=1e4)
    background = write_level2(tmp_path / "background.fits", **around, BACKSCAL=4e4)
    assert "--background" in refused(source, background, *plain)
    words = (source, *plain, "--rmf", write_rmf(tmp_path / "a.rmf", 0))
    assert (
        distance(measured(*words, "--background", background), 0.8, 29)
        < 3.5
        < distance(measured(*words), 0.8, 29)
    )


def test_a_large_list_gives_the_same_in_pieces(plain, rng, measured, refused, tmp_path, monkeypatch):
    events = drawn(rng, 60_000)
    whole = measured(level2 := write_level2(tmp_path / "l2.fits", **events), *plain, "--time-bins", 3)
    monkeypatch.setattr("densemble.polarimetry.observation.exposure.PIECE", 25_000)
    pieces = measured(level2, *plain, "--time-bins", 3)
    assert pieces["files"] == whole["files"]
    for ours, theirs in zip((pieces, *pieces["bins"]), (whole, *whole["bins"]), strict=True):
        assert ours["events"] == theirs["events"]
        assert ours["q"] == pytest.approx(theirs["q"], abs=0.2 * theirs["q_error"])
    twice = write_level2(
        tmp_path / "twice.fits", **{name: np.tile(v[:25_000], 2) for name, v in events.items()}
    )
    assert "of its events are also in" in refused(twice, *plain)


def test_a_status_counts_unless_it_is_a_placeholder(plain, rng, measured, tmp_path):
    events, bits = drawn(rng, 4000), np.zeros((4000, 16), bool)
    bits[:1000, 9], bits[:, 1] = True, True
    for name, status, flagged in (("slew", bits, 1000), ("placeholder", bits | True, None)):
        level2 = write_level2(tmp_path / f"{name}.fits", **events, more={"STATUS2": ("16X", status)})
        assert measured(level2, *plain)["files"][0]["removed"].get("flagged in STATUS2") == flagged


def test_the_exported_area_allows_for_the_aperture_and_vignetting(plain, rng, measured, tmp_path):
    (caldb := tmp_path / "caldb").mkdir()
    angles, flat = np.linspace(0, 9, 10), np.ones((10, 275))
    tables = {
        "PSF": {"W": [1.0], "SIGMA": [13.0], "N": [1e-9], "R_C": [1.0], "ETA": [2.0]},
        "VIGNETTING": {
            "ENERG_LO": [TRUE - 0.02],
            "ENERG_HI": [TRUE + 0.02],
            "THETA": [angles],
            "VIGNETTING": [(1 - angles[:, None] / 20) * flat],
        },
    }
    for name, columns in tables.items():
        table = fits.table_to_hdu(Table(columns, meta={"EXTNAME": name, "TELESCOP": "IXPE", "DETNAM": "DU1"}))
        table.writeto(caldb / f"{name.lower()}.fits")
    # 4′ off the axis, with a Gaussian image of 13″.
    x, y = rng.normal([[300.5 + 240 / 2.6], [300.5]], 5, (2, 20_000))
    level2 = write_level2(tmp_path / "l2.fits", **drawn(rng, 20_000), x=x, y=y)
    (region := tmp_path / "source.reg").write_text(f"circle({300.5 + 240 / 2.6},300.5,{15 / 2.6})")
    arf = write_modulation(tmp_path / "a.arf", lambda e: 20 + 0 * e, weights="NONE")
    words = (level2, *plain, "--caldb", caldb, "--source-region", region, "--export", tmp_path, "--arf", arf)
    for more, share in (((), 1 - np.exp(-((15 / 13) ** 2) / 2)), (("--extended",), 1)):
        measured(*words, *more)
        exported = fits.getdata(tmp_path / "densemble_d1_spectra_v001.arf")["SPECRESP"]
        assert exported[50] == pytest.approx(20 * share * 0.8, rel=0.015)


def test_a_plain_list_loads_no_slow_library(plain, rng, tmp_path):
    words = ["polarization", *map(str, (write_level2(tmp_path / "l2.fits", **drawn(rng, 2000)), *plain))]
    code = f"import sys, densemble.cli as c; c.main({words}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numba", "matplotlib", "casadi", "regions"} & {*loaded}
