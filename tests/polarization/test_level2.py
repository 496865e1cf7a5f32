"""Level-2 files: lending their selection, positions and attitude to Level 1, and measured by themselves."""

import gzip

import numpy as np
import pytest
from astropy.io import fits

from densemble.polarimetry.observation.good_times import common_times
from densemble.storage.columns import take
from tests.polarization.flight import BACKGROUND, SOURCE, fly, region
from tests.polarization.toy import (
    START,
    distance,
    draw_angles,
    events,
    power_law,
    write_level2,
    write_modulation,
)


@pytest.fixture(scope="module")
def flight(toy, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("flight"), np.random.default_rng(2)
    units = [fly(toy, rng, folder, f"DU{n}", 120 * n - 11, mirrored=n > 1) for n in (1, 2, 3)]
    regions = ("--source-region", region(folder / "source.reg", SOURCE))
    return units, (*regions, "--background-region", region(folder / "background.reg", BACKGROUND))


def test_three_units_add_on_the_sky_less_their_background(flight, toy, measured):
    units, regions = flight
    words = [*(unit[0] for unit in units), *(w for unit in units[::-1] for w in ("--level2", unit[1]))]
    result = measured(*words, *regions, "--model", toy.folder)
    assert result["frame"] == "sky" and result["energy_range"] == [2, 8] and distance(result, 0.6, 25) < 3.5
    assert result["files"][0]["removed"]["not in Level 2"] == pytest.approx(18_000, rel=0.03)
    unsubtracted = measured(*words, *regions[:2], "--model", toy.folder)
    assert distance(unsubtracted, 0.6, 25) > 8 and result["mdp99"] > 1.05 * unsubtracted["mdp99"]


def test_exported_lists_keep_the_sky_and_the_ratio_of_areas(flight, toy, measured, tmp_path):
    ((level1, level2, _), *_), regions = flight
    ours = measured(level1, "--level2", level2, *regions, "--model", toy.folder, "--export", tmp_path)
    modulation = ("--modulation", *tmp_path.glob("*mfact*"))
    again = measured(tmp_path / "du1_events.fits", *modulation, *regions[:2])
    assert (again["frame"], again["events"]) == ("sky", ours["events"])
    header = fits.getheader(tmp_path / "du1_background.fits")
    assert header["BACKSCAL"] == pytest.approx((240**2 - 120**2) / 60**2, rel=1e-3)
    assert header["LIVETIME"] == pytest.approx(1000, abs=0.1)


def test_responses_of_the_wrong_kind_are_refused(flight, toy, measured, refused, tmp_path):
    level1 = flight[0][0][0]
    measured(level1, "--model", toy.folder, "--export", tmp_path)
    missions = write_modulation(tmp_path / "mission.fits", lambda energy: energy / 20, weights="NONE")
    assert "another model" in refused(tmp_path / "du1_events.fits", "--modulation", missions)
    assert "no effective area" in refused(
        level1, "--model", toy.folder, "--export", tmp_path, "--arf", missions
    )
    assert "beyond ASCII" in refused(level1, "--model", toy.folder, "--export", tmp_path / "José")


@pytest.mark.parametrize("gain", [0.87, 1.15])
def test_level_2s_energies_correct_for_the_gain(gain, toy, rng, measured, tmp_path):
    drawn = events(rng, power_law(rng, 300_000, 1), 1.0, gain=gain)
    level2 = write_level2(
        tmp_path / "l2.fits", drawn["time"], drawn["energy"] / gain, np.exp(2j * drawn["phi"])
    )
    words = (toy.write(tmp_path / "l1.parquet", drawn), "--model", toy.folder)
    blind, told = measured(*words), measured(*words, "--level2", level2)
    assert abs(told["degree"] - 1) < 0.02 < abs(blind["degree"] - 1)
    assert told["systematics"]["gain"] < blind["systematics"]["gain"]


def test_a_gain_beyond_the_allowed_drift_needs_level_2(toy, rng, measured, refused, tmp_path):
    drawn = events(rng, power_law(rng, 300_000, 1), 1.0, gain=1.2)
    level2 = write_level2(
        tmp_path / "l2.fits", drawn["time"], drawn["energy"] / 1.2, np.exp(2j * drawn["phi"])
    )
    words = (toy.write(tmp_path / "l1.parquet", drawn), "--model", toy.folder)
    assert "at a higher gain" in refused(*words)
    assert abs(measured(*words, "--level2", level2)["degree"] - 1) < 0.02


def test_stokes_parameters_that_are_not_the_tracks_give_no_sky_angle(flight, toy, rng, measured, tmp_path):
    level1, _, columns = flight[0][0]
    unrelated = write_level2(tmp_path / "l2.fits", **columns | {"stokes": rng.permutation(columns["stokes"])})
    result = measured(level1, "--level2", unrelated, "--model", toy.folder)
    assert result["frame"] == "detector" and "stay in the detector's frame" in result["warnings"][0]


def test_barycentred_times_come_through_level_2(flight, toy, measured, refused, tmp_path):
    (level1, level2, columns), model = flight[0][0], ("--model", toy.folder)
    shifted = write_level2(
        tmp_path / "bary.fits", **columns | {"time": columns["time"] + 400}, TIMEREF="SOLARSYSTEM"
    )
    assert "--barycentred" in refused(level1, "--level2", shifted, *model)
    bins = measured(level1, "--level2", level2, "--barycentred", shifted, "--time-bins", 2, *model)["bins"]
    assert bins[0]["low"] == pytest.approx(START + 400, abs=0.1)
    (gti := tmp_path / "gti.csv").write_text(f"start,stop\n{START + 100},{START + 450}\n")
    cut = (level1, "--level2", level2, "--gti", gti, *model)
    assert measured(*cut, "--barycentred", shifted)["events"] == measured(*cut)["events"]
    assert "same events" in refused(level1, "--level2", level2, "--barycentred", flight[0][1][1], *model)


def test_files_that_do_not_belong_together(flight, toy, refused, tmp_path):
    ((level1, level2, columns), other, _), regions = flight
    model = ("--model", toy.folder)
    assert "same observation and detector unit (DU1)" in refused(level1, "--level2", other[1], *model)
    later = write_level2(tmp_path / "later.fits", **columns | {"time": columns["time"] + 0.37})
    assert "its events are not in" in refused(level1, "--level2", later, *model)
    assert "give it with --level2" in refused(level1, level2, *model)
    assert "no sky positions" in refused(level1, *regions, *model)
    assert "flight data" in refused(level1, "--level2", level2, "--rotation", 10, *model)


def rising(energy):
    return 0.07 * energy


@pytest.fixture(scope="module")
def mission(tmp_path_factory):
    """A Level-2 file, 40% polarized at −60° and even across the field, and its modulation file."""
    folder, rng = tmp_path_factory.mktemp("mission"), np.random.default_rng(3)
    energy, weight = 0.04 * rng.integers(30, 230, 150_000) + 0.02, rng.uniform(0, 1, 150_000)
    # The weighted mean of 1.5 w is 1.
    stokes = 2 * np.exp(2j * draw_angles(rng, 1.5 * weight * rising(energy) * 0.4 * np.exp(-2j * np.pi / 3)))
    x, y = rng.uniform(200.5, 400.5, (2, len(energy)))
    columns = {
        "time": START + np.arange(len(energy)) / 100,
        "energy": energy,
        "stokes": stokes,
        "weight": weight,
        "x": x,
        "y": y,
    }
    files = (
        write_level2(folder / "l2.fits", **columns),
        "--modulation",
        write_modulation(folder / "m.fits", rising),
    )
    return columns, files


def test_level_2_alone(mission, measured, tmp_path):
    columns, (level2, *modulation) = mission
    modulation += ("--estimator", "xpbin")
    result = measured(level2, *modulation)
    band = take(columns, (columns["energy"] > 2) & (columns["energy"] < 8))
    expected = np.average(band["stokes"] / rising(band["energy"]), weights=band["weight"])
    assert (result["q"], result["u"]) == pytest.approx((expected.real, expected.imag), abs=1e-6)
    assert distance(result, 0.4, -60) < 3.5 and (result["frame"], result["spurious"]) == ("sky", "bounded")
    packed = tmp_path / "l2.fits.gz"
    packed.write_bytes(gzip.compress(level2.read_bytes(), 1))
    assert measured(packed, *modulation)["q"] == result["q"]


@pytest.mark.parametrize(
    ("text", "area"),
    [
        (SOURCE, np.pi * (60 / 2.6) ** 2),
        ("physical\nbox(300.5,300.5,100,60,30)\n-circle(300.5,300.5,20)", 6000 - np.pi * 400),
        ("image\ncircle(250,250,30)\ncircle(350,350,40) # text={two}", np.pi * 2500),
        ("physical;polygon(200.5,200.5,300.5,200.5,200.5,300.5)", 5000),
    ],
)
def test_regions_select_their_area(text, area, mission, measured, tmp_path):
    result = measured(*mission[1], "--source-region", region(tmp_path / "a.reg", text), "--energy", 1, 10)
    expected = 150_000 * area / 200**2
    assert result["events"] == pytest.approx(expected, abs=3.5 * expected**0.5)


def test_a_sky_region_lies_where_its_coordinates_say(mission, measured, tmp_path):
    # 50 pixels east and 20 north of the reference pixel; east is towards lower X.
    east, north = 83.633 + 50 * 2.6 / 3600 / np.cos(np.radians(22.03)), 22.0145 + 20 * 2.6 / 3600
    result = measured(
        *mission[1],
        "--source-region",
        region(tmp_path / "a.reg", f'fk5\ncircle({east},{north},26")'),
        "--energy",
        1,
        10,
    )
    inside = np.hypot(mission[0]["x"] - 250.5, mission[0]["y"] - 320.5) < 10
    assert result["events"] == pytest.approx(inside.sum(), abs=3)


def test_bad_regions(mission, measured, refused, tmp_path):
    files, source = mission[1], ("--source-region", region(tmp_path / "source.reg", SOURCE))
    for text, message in {
        BACKGROUND: "no clear excess",
        "image\ncircle(300,300,5)": "wholly in the source region",
        "image\ncircle(500,500,5)": "holds no event",
        "image\ncircle(350,350,20)\nepanda(1,2,0,360,4,1,2,3,4,1,0)": "not a ds9 region",
        "image\npoint(300,300)": "no shape with an area",
        "image\ncircle(350,350)": "not a ds9 region",
    }.items():
        assert message in refused(*files, *source, "--background-region", region(tmp_path / "b.reg", text))


def test_level_2_needs_the_right_modulation_file(mission, measured, refused, tmp_path):
    columns, (level2, *modulation) = mission
    assert "Level 2 holds no tracks" in refused(level2)
    assert "holds for the weights W_MOM, not NONE" in refused(level2, *modulation, "--weight-column", "none")
    assert "is for tracks" in refused(level2, *modulation, "--gas-only")
    assert "one such file for each unit" in refused(
        level2, "--modulation", write_modulation(tmp_path / "a.fits", rising, "DU2")
    )
    assert "is no modulation factor" in refused(
        level2, "--modulation", write_modulation(tmp_path / "b.fits", np.exp)
    )
    silent = ("--modulation", write_modulation(tmp_path / "c.fits", rising, weights=None))
    assert "--weight-column" in refused(level2, *silent)
    assert (
        distance(measured(level2, *silent, "--weight-column", "w_mom", "--estimator", "xpbin"), 0.4, -60)
        < 3.5
    )
    shifted = write_level2(tmp_path / "bary.fits", **columns | {"time": columns["time"] + 9})
    assert "also in" in refused(level2, shifted, *modulation)
    (tmp_path / "cut.fits").write_bytes(level2.read_bytes()[:100_000])
    assert "truncated" in refused(tmp_path / "cut.fits", *modulation)


def test_common_times():
    both = common_times(np.array([[0, 10], [20, 30], [25, 40]]), np.array([[5, 22], [35, 50]]))
    assert both.tolist() == [[5, 10], [20, 22], [35, 40]]
