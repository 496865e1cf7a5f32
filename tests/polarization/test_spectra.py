"""I, Q and U spectra: of known events, of a known source, and IXPE's own."""

import shutil

import numpy as np
import pytest
from astropy.io import fits

import densemble
from tests.polarization.toy import START, distance, draw_angles, power_law, write_level2, write_modulation

EXPOSURE = 1e4


def area(energy):
    return 20 + 0 * energy


def factor(energy):
    return 0.07 * energy


def write_spectra(stem, energy, stokes, weight, exposure=EXPOSURE, columns=(), **keywords):
    paths = []
    for number, values in enumerate((weight, weight * stokes.real, weight * stokes.imag)):
        total, squares = (np.bincount((energy / 0.04).astype(int), v, 375) for v in (values, values**2))
        rates = {"RATE": total / exposure, "STAT_ERR": squares**0.5 / exposure}
        own = [fits.Column(name, "E", array=values) for name, values in rates.items()]
        table = fits.BinTableHDU.from_columns(
            [fits.Column("CHANNEL", "J", array=np.arange(375)), *own, *columns], name="SPECTRUM"
        )
        letter = "IQU"[number]
        header = {"DETNAM": "DU1", "XFLT0001": f"Stokes:{number}", "EXPOSURE": exposure, "BACKSCAL": 1.0}
        header |= {"TSTART": START, "TSTOP": START + 2e4, "XPADJMOD": True, "STOKESWT": "SIMPLE"}
        header |= {"ANCRFILE": f"/home/ann/own.{'mrf' if number else 'arf'}", "BACKFILE": "none"} | keywords
        table.header.update({key: v.format(letter) if isinstance(v, str) else v for key, v in header.items()})
        paths.append(stem.with_name(f"{stem.name}_{letter}.pha"))
        table.writeto(paths[-1])
    return paths


def photons(rng, count, polarization, index=2):
    energy = power_law(rng, count, index, 1.5, 10)
    measured = (energy + 0.17 * np.sqrt(energy) * rng.normal(size=count)).clip(0.1)
    return (
        measured,
        2 * np.exp(2j * draw_angles(rng, factor(energy) * polarization)),
        rng.uniform(0.3, 1, count),
    )


@pytest.fixture
def folder(tmp_path):
    write_modulation(tmp_path / "own.arf", area)
    write_modulation(tmp_path / "own.mrf", lambda energy: area(energy) * factor(energy))
    return tmp_path


def test_spectra_give_what_their_events_give(folder, rng, measured):
    energy, stokes, weight = photons(rng, 60_000, 0.5j)
    spectra = measured(*write_spectra(folder / "source", energy, stokes, weight), "--energy-bins", "2,4,8")
    listed = write_level2(
        folder / "events" / "list.fits", START + np.arange(60_000), energy, stokes, weight=weight
    )
    modulation = write_modulation(folder / "events" / "factor.fits", factor)
    events = measured(listed, "--modulation", modulation, "--energy-bins", "2,4,8")
    for ours, theirs in zip([spectra, *spectra["bins"]], [events, *events["bins"]], strict=True):
        assert (ours["q"], ours["u"]) == pytest.approx(
            (theirs["q"], theirs["u"]), abs=0.1 * theirs["u_error"]
        )
        assert ours["u_error"] == pytest.approx(theirs["u_error"], rel=0.01)
    assert spectra["spurious"] == "stated" and measured(folder)["u"] == spectra["u"]


def test_two_targets_are_not_added_but_two_pointings_at_one_are(folder, rng, measured, refused):
    first, near, far = (
        write_spectra(
            folder / name,
            *photons(rng, 5000, 0.5),
            TSTART=START + 1e5 * n,
            TSTOP=START + 1e5 * n + 2e4,
            RA_OBJ=ra,
            DEC_OBJ=10.0,
        )
        for n, (name, ra) in enumerate({"first": 359.9, "near": 0.1, "far": 30.0}.items())
    )
    assert len(measured(*first, *near)["files"]) == 2
    assert "30° apart" in refused(*first, *far)


def test_a_measurements_table_has_its_bins_edges_and_values(folder, rng):
    result = densemble.measure(write_spectra(folder / "a", *photons(rng, 30_000, 0.5)), energy_bins=(2, 4, 8))
    row = result.table().loc["bin 1"]
    assert (row["energy_low"], row["energy_high"], row["q"]) == (4, 8, result.bins[1].estimate.q)
    assert result.table().loc["all", "degree"] == result.estimate.degree


def test_a_background_is_subtracted_by_its_area_and_exposure(folder, rng, measured, refused):
    inside = [
        np.append(*pair)
        for pair in zip(photons(rng, 40_000, 0.6), photons(rng, 30_000, 0.5j, 0), strict=True)
    ]
    sky = write_spectra(folder / "sky", *photons(rng, 180_000, 0.5j, 0), 2 * EXPOSURE, BACKSCAL=3.0)
    named = write_spectra(folder / "source", *inside, BACKFILE="D:\\work\\sky_{}.pha")
    result = measured(*named)
    assert distance(result, 0.6, 0) < 3.5 and measured(folder)["q"] == result["q"]
    plain = write_spectra(folder / "plain", *inside)
    assert measured(*plain, *(word for path in sky for word in ("--background", path)))["q"] == result["q"]
    assert distance(measured(*plain), 0.6, 0) > 10
    assert "give a background as --background" in refused(*plain, *sky)
    sky[1].unlink()
    assert "its BACKFILE" in refused(*named)


def test_grouping_changes_nothing_and_bad_channels_are_left_out(folder, rng, measured):
    source, channel = photons(rng, 20_000, 0.5), np.arange(375)
    grouping = fits.Column("GROUPING", "I", array=np.where(channel % 5, -1, 1))

    def grouped(name, quality, source):
        columns = grouping, fits.Column("QUALITY", "I", array=quality)
        return measured(*write_spectra(folder / name, *source, columns=columns))

    plain = measured(*write_spectra(folder / "plain", *source))
    assert grouped("left over", 2 * (channel > 150), source)["q"] == plain["q"]
    spike = np.full(9000, 4.02), np.full(9000, -2 + 0j), np.ones(9000)
    spiked = [np.append(*pair) for pair in zip(source, spike, strict=True)]
    assert grouped("bad", 5 * (channel == 100), spiked)["q"] == pytest.approx(
        plain["q"], abs=0.3 * plain["q_error"]
    )


def test_spectra_that_do_not_belong_together_are_refused(folder, rng, refused):
    source = photons(rng, 5000, 0)
    own = write_spectra(folder / "source", *source)
    assert "one each of I, Q and U" in refused(*own[:2])
    other = write_spectra(folder / "other", *photons(rng, 50_000, 0))
    assert "not of the same events" in refused(own[0], *other[1:])
    assert "STOKESWT = UNWEIGHTED" in refused(*write_spectra(folder / "bare", *source, STOKESWT="UNWEIGHTED"))
    assert "not normalised" in refused(*write_spectra(folder / "ratio", *source, BINALG="PHA1QN"))
    assert "--time-bins is for events" in refused(*own, "--time-bins", 3)
    assert "has no times" in refused(*own, "--fit", "rotating")
    assert "only with its ARF" in refused(*own, folder / "own.mrf")
    (folder / "own.arf").unlink()
    assert "give them and the RMF" in refused(*own)
    write_modulation(folder / "own.arf", area, weights="SIMPLE")
    assert "give the pair that belongs" in refused(*own)


def test_4u_1630_has_its_published_slope(reference_data, measured):
    folder = reference_data / "flight" / "4u1630"
    result = measured(*folder.glob("*.pha"), "--fit", "linear")
    assert result["degree"] == pytest.approx(0.0749, abs=0.0013 / 3)
    assert result["angle_deg"] == pytest.approx(17.9, abs=0.5 / 3)
    known = {"degree": (0.0307, 0.0042), "degree_slope": (0.0145, 0.0013), "angle_deg": (17.86, 0.47)}
    for name, (value, error) in known.items():
        found = result["fit"]["parameters"][name]
        assert found["value"] == pytest.approx(value, abs=error / 3)
        assert found["error"] == pytest.approx(error, rel=0.06)


def test_mrk_501_whose_headers_name_no_response(reference_data, measured, tmp_path):
    folder = reference_data / "flight" / "mrk501"
    result = measured(folder)
    assert (result["degree"], result["degree_error"]) == pytest.approx((0.053, 0.030), abs=0.01)
    assert result["angle_deg"] == pytest.approx(-45, abs=16 / 3) and not result["detected"]
    moved = [shutil.copy(path, tmp_path) for path in folder.glob("*.pha")]
    area, matrix, modulated = (next(folder.glob(f"*.{ending}")) for ending in ("arf", "rmf", "mrf"))
    for words in (
        ("--caldb", folder),
        (area, matrix, modulated),
        ("--arf", area, "--rmf", matrix, "--modulation", modulated),
    ):
        assert measured(*moved, *words)["q"] == result["q"]
