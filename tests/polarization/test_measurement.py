"""`densemble polarization` on event files of the toy detector."""

import shutil

import numpy as np
import pytest

from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.storage.columns import join, take
from tests.polarization.toy import CLOCK, POINTING, START, distance, events, power_law


@pytest.fixture(scope="module")
def source(toy, tmp_path_factory):
    """Half polarized at 30°."""
    rng = np.random.default_rng(1)
    drawn = events(rng, power_law(rng, 100_000, 2), 0.5, 30)
    return drawn, toy.write(tmp_path_factory.mktemp("source") / "source.parquet", drawn)


@pytest.fixture
def model(toy):
    return ("--model", toy.folder)


def test_command_and_function_agree_and_find_the_truth(source, measured, model, toy):
    before = source[1].read_bytes()
    result = measured(source[1], *model)
    assert distance(result, 0.5, 30) < 3.5
    assert result["angle_error_deg"] == pytest.approx(np.degrees(result["degree_error"]), rel=0.1)
    assert (result["frame"], result["detected"], result["upper_limit"]) == ("detector", True, None)
    assert result["events"] > 99_800 and "bins" not in result and not result["warnings"]
    assert result["degree_systematic"] == pytest.approx(np.linalg.norm(list(result["systematics"].values())))
    assert measure_polarization([source[1]], Analysis(model=toy.folder)).estimate.degree == result["degree"]
    assert source[1].read_bytes() == before


@pytest.mark.parametrize(
    ("spectrum", "cut"), [(6.4, (6.6, 9)), (8.0, (2, 8)), ((-2, 2, 11), (2, 5)), ((5,), (2, 8))]
)
def test_the_calibration_follows_spectrum_and_cut(spectrum, cut, toy, rng, measured, model, tmp_path):
    energy = np.full(200_000, spectrum) if isinstance(spectrum, float) else power_law(rng, 200_000, *spectrum)
    path = toy.write(tmp_path / "events.parquet", events(rng, energy, 1.0, -70))
    assert distance(measured(path, "--energy", *cut, *model), 1, -70) < 3.5


def test_a_weak_signal_is_shown_as_a_limit(toy, rng, densemble, measured, model, tmp_path):
    path = toy.write(tmp_path / "events.parquet", events(rng, power_law(rng, 5000, 2)))
    result, text = measured(path, *model), densemble("polarization", path, *model).stdout
    assert not result["detected"] and result["degree"] < result["upper_limit"] < 2 * result["mdp99"]
    assert f"< {result['upper_limit']:.1%}" in text and "unknown" in text and "±" not in text.splitlines()[0]


def test_bins_of_true_energy_recover_a_changing_polarization(toy, rng, measured, model, tmp_path):
    energy = power_law(rng, 400_000, 1)
    path = toy.write(tmp_path / "events.parquet", events(rng, energy, 0.9, np.where(energy < 4, 0, 60)))
    result = measured(path, "--energy-bins", "2,4,8", "--true-energy-bins", "2,4,8", "--smooth", *model)
    assert distance(result["bins"][0], 0.9, 0) > 4
    for part, angle in zip(result["true_energy"]["bins"], (0, 60), strict=True):
        assert distance(part, 0.9, angle) < 3.5
    assert sum(part["events"] for part in result["bins"]) == result["events"]
    points = result["smooth"]["points"]
    assert distance(points[-4], 0.9, 60) < 3.5 and points[0]["energy"] < 2.6


def test_time_bins_and_good_times(toy, rng, measured, refused, model, tmp_path):
    drawn = events(rng, power_law(rng, 60_000, 0), 0.8, np.repeat([10, 50], 30_000))
    path = toy.write(tmp_path / "events.parquet", drawn, good_times=[[START + 100, START + 900]])
    first, second = measured(path, "--time-bins", 2, *model)["bins"]
    assert distance(first, 0.8, 10) < 3.5 and distance(second, 0.8, 50) < 3.5
    assert first["events"] == pytest.approx(24_000, abs=100)
    gti = tmp_path / "gti.csv"
    gti.write_text(f"start,stop\n{START + 700},{START + 1000}\n{START + 600},{START + 800}\n")
    late = measured(path, "--gti", gti, *model)
    assert distance(late, 0.8, 50) < 3.5 and late["events"] == pytest.approx(18_000, abs=100)
    assert "times run from 200000100" in refused(path, "--time-bins", "0,500,1000", *model)
    empty = measured(path, "--time-bins", f"{START},{START + 50},{START + 500}", *model)["bins"][0]
    assert (empty["events"], empty["degree"]) == (0, None)


def test_phase_bins_need_barycentred_times(toy, rng, measured, refused, model, tmp_path):
    ephemeris = tmp_path / "pulsar.par"
    ephemeris.write_text("PSRJ J0000+00\n# spin\nF0 29.6 1 1e-9\nF1 -3.7D-10\nPEPOCH 60000\n")
    time = np.sort(START + rng.uniform(0, 1000, 40_000))
    since = time.astype(np.longdouble) + (57754 - 60000) * 86400 + 0.00080074074074 * 86400
    phase = ((np.longdouble("29.6") * since - np.longdouble("3.7e-10") * since**2 / 2) % 1).astype(float)
    drawn = events(rng, power_law(rng, len(time), 0), 0.9, np.where(np.abs(phase - 0.5) > 0.25, 0, 45))
    words = ("--ephemeris", ephemeris, "--phase-bins", "-0.25,0.25,0.75", *model)
    path = toy.write(tmp_path / "events.parquet", drawn | {"time": time})
    assert "not barycentred" in refused(path, *words)
    toy.write(path, drawn | {"time": time}, keywords=CLOCK | {"TIMEREF": "SOLARSYSTEM"})
    first, second = measured(path, *words)["bins"]
    assert distance(first, 0.9, 0) < 3.5 and distance(second, 0.9, 45) < 3.5


@pytest.mark.parametrize(("region", "share"), [("0,5,-5,0", 0.25), ("1,1,2", np.pi * 4 / 100)])
def test_detector_regions(region, share, source, measured, model):
    assert measured(source[1], "--detector-region", region, *model)["events"] == pytest.approx(
        1e5 * share, rel=0.03
    )


def test_files_combine_but_not_twice(source, toy, measured, refused, model, tmp_path):
    drawn, whole = source
    first, second, overlap = (
        toy.write(tmp_path / f"{part.start}.parquet", take(drawn, part))
        for part in (slice(0, 30_000), slice(30_000, None), slice(29_000, 40_000))
    )
    empty = toy.write(tmp_path / "empty.parquet", take(drawn, slice(0)))
    assert measured(first, empty, second, *model)["q"] == pytest.approx(
        measured(whole, *model)["q"], abs=2e-6
    )
    assert "1,000 of its events are also in" in refused(first, overlap, *model)
    assert "also in" in refused(whole, shutil.copy(whole, tmp_path / "copy.parquet"), *model)
    assert "also in" in refused(first, "--unpolarized", whole, *model)
    assert "no events" in refused(empty, *model)
    twice = toy.write(tmp_path / "twice.parquet", join([drawn, drawn]))
    assert "100,000 of its events repeat" in refused(twice, *model)


def test_units_add_only_in_a_common_frame(toy, rng, measured, refused, model, tmp_path):
    def units(**stamp):
        return [
            toy.write(
                tmp_path / f"du{n}.parquet",
                events(rng, power_law(rng, 20_000, 1), 0.7, 25 - 120 * n),
                detector_unit=f"DU{n}",
                **stamp,
            )
            for n in (1, 2, 3)
        ]

    files, rotations = units(), [word for angle in (120, 240, 360) for word in ("--rotation", angle)]
    assert "--rotation" in refused(*files, *model)
    result = measured(*files, *rotations, *model)
    assert distance(result, 0.7, 25) < 3.5 and result["frame"] == "laboratory"
    assert "2 angles for 3 files" in refused(*files, *rotations[:4], *model)
    files = units(simulated=False, keywords=POINTING)
    assert "flight data" in refused(*files, *rotations, *model)
    assert "--level2" in refused(*files, *model)
    assert "leave out --gas-only" in refused(files[0], "--gas-only", *model)
    assert "occultation" in " ".join(measured(files[0], *model)["warnings"])


def test_gas_only(source, toy, rng, measured, model, tmp_path):
    drawn = events(rng, power_law(rng, 200_000, 0), 1.0, 30, gas_only=True)
    del drawn["true_z"]
    path = toy.write(tmp_path / "gas.parquet", drawn)
    result = measured(path, "--gas-only", *model)
    assert distance(result, 1, 30) < 3.5 and not result["warnings"]
    assert "too high without --gas-only" in measured(path, *model)["warnings"][0]
    selected = measured(source[1], "--gas-only", *model)
    assert distance(selected, 0.5, 30) < 3.5 and selected["events"] < 94_000
    toy.write(path, {name: values for name, values in source[0].items() if name != "true_z"})
    assert "too low" in measured(path, "--gas-only", *model)["warnings"][0]


@pytest.mark.parametrize(
    ("stamp", "message"),
    [
        ({"model": "0123456789abcdef"}, "with model 0123456789abcdef"),
        ({"thresholds": {"cluster": 9, "moments": 9}}, "thresholds 9 and 9"),
        ({"model": None}, "--moments-only"),
    ],
)
def test_events_of_another_method_are_refused(stamp, message, source, toy, refused, model, tmp_path):
    assert message in refused(
        toy.write(tmp_path / "other.parquet", take(source[0], slice(500)), **stamp), *model
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--energy", 8, 2), "above the one before"),
        (("--energy", 2000, 8000), "keV"),
        (("--energy", 14, 15), "outside the energy range"),
        (("--energy-bins", "2,x"), "energy_bins"),
        (("--energy-bins", "4"), "at least 2"),
        (("--energy", 3, 6, "--energy-bins", "2,4"), "outside the energy cut"),
        (("--energy-bins", "2,8", "--time-bins", "2", "--phase-bins", "2"), "at most two of energy"),
        (("--time-bins", 100_000), "500"),
        (("--phase-bins", 4), "ephemeris"),
        (("--detector-region", "1,2"), "XMIN"),
        (("--weight-column", "W_MOM"), "is for Level-2 files"),
        (("--line", 5.9), "give --line to `densemble reconstruct`"),
        (("--page", "page.pdf"), ".html"),
    ],
)
def test_mistaken_options(words, message, source, refused, model):
    assert message in refused(source[1], *words, *model)
