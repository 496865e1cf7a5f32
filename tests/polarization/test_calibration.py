"""The domain, the user's calibration files, and what a model's folder stores."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from densemble.errors import InputError
from densemble.polarimetry.calibration.spurious import SpuriousMap
from densemble.polarimetry.calibration.stored import NOMINAL, RESPONSE_FILE, read_calibration
from densemble.storage.columns import join
from densemble.tracks.flags import NO_ANSWER
from tests.polarization.toy import distance, events, power_law

REAL = {"simulated": False}


def fault(x, y, energy):
    """Strong at low energy, and turning across the chip."""
    return 0.25 * (2 / energy) ** 2 * np.exp(0.15j * x) * (1 + 0.05 * y)


def foreign(drawn):
    """The same events in a detector of low gain, whose energies the network misreads."""
    return drawn | {
        "pha": drawn["pha"] / 3,
        "energy": 9 - drawn["p_gas"] - drawn["weight"],
        "weight": drawn["weight"] ** 2 / 3,
    }


@pytest.mark.parametrize("gain", [0.85, 1.15])
def test_a_million_events_at_another_gain_pass_and_the_systematic_covers(gain, toy, rng, measured, tmp_path):
    path = toy.write(tmp_path / "events.parquet", events(rng, power_law(rng, 1_000_000, 2), 1.0, gain=gain))
    result = measured(path, "--model", toy.folder)
    assert 3 * result["degree_error"] < abs(result["degree"] - 1) < 1.5 * result["degree_systematic"]


def test_strays_are_dropped_one_by_one(toy, rng, measured, tmp_path):
    particles = events(rng, np.full(4000, 6.0), 1.0, 70)
    particles["m2l"] *= 100
    path = toy.write(tmp_path / "events.parquet", join([events(rng, power_law(rng, 20_000, 2)), particles]))
    result = measured(path, "--model", toy.folder)
    assert result["files"][0]["removed"]["stray tracks"] == pytest.approx(4000, abs=20)
    assert distance(result, 0, 0) < 3.5


def test_tracks_without_an_answer_still_count_against_a_file(toy, rng, refused, tmp_path):
    lost = events(rng, np.full(3000, 6.0))
    lost |= {
        "m2l": 100 * lost["m2l"],
        "flag": lost["flag"] + NO_ANSWER,
        "weight": 0 * lost["x"],
        "energy": 0 * lost["x"],
    }
    path = toy.write(tmp_path / "events.parquet", join([events(rng, np.full(1000, 6.0)), lost]))
    assert "75% of the tracks have a shape" in refused(path, "--model", toy.folder)


def test_a_foreign_detector_needs_its_own_calibration_files(toy, rng, measured, refused, tmp_path):
    def write(name, energy, degree, angle, change=foreign):
        return toy.write(tmp_path / f"{name}.parquet", change(events(rng, energy, degree, angle)), **REAL)

    source, model = write("source", power_law(rng, 200_000, 1, 2.5, 7), 0.6, 20), ("--model", toy.folder)
    message = refused(source, *model)
    assert all(words in message for words in ("the length is", "--polarized", "--model"))

    lines = {energy: write(energy, np.full(80_000, energy), 0.95, -40) for energy in (2.6, 3.7, 5.2, 6.8)}
    beams = [word for line in lines.values() for word in ("--polarized", line, 0.95, -40)]
    result = measured(source, *beams)
    assert abs(result["degree"] - 0.6) < 3 * result["degree_error"] < 0.03
    assert result["calibration"] == "polarized files" and result["events"] > 195_000

    assert "--counts-per-kev" in measured(source, *beams, "--energy", 1, 15)["warnings"][0]
    band = measured(source, *beams, "--energy", 3, 6, "--counts-per-kev", 1000)
    assert band["events"] == pytest.approx(200_000 * np.log(2) / np.log(7 / 2.5), rel=0.1)

    assert "is modulated at -" in refused(source, "--polarized", lines[5.2], 0.95, -25)
    assert "no clear modulation" in refused(
        source, "--polarized", write("flat", np.full(9000, 5.0), 0, 0), 1, 0
    )
    assert "less than or equal to 1" in refused(source, "--polarized", lines[5.2], 95, -40)
    assert "far from the" in refused(source, "--polarized", lines[3.7], 0.95, -40)
    native = write("native", power_law(rng, 20_000, 1, 1, 3), 1, 0, change=dict)
    assert "unlike those of the calibration files" in refused(source, "--polarized", native, 1, 0)


def test_a_small_calibration_file_enlarges_the_error(toy, rng, measured, tmp_path):
    source, beam = (
        toy.write(tmp_path / f"{count}.parquet", events(rng, np.full(count, 5.9), 1.0))
        for count in (100_000, 4000)
    )
    alone = measured(beam, "--model", toy.folder)["degree_error"]
    assert measured(source, "--polarized", beam, 1, 0)["degree_error"] == pytest.approx(alone, rel=0.15)
    flat = toy.write(tmp_path / "flat.parquet", events(rng, np.full(4000, 5.9)))
    mapped = measured(source, "--polarized", beam, 1, 0, "--unpolarized", flat)
    assert mapped["degree_error"] == pytest.approx(
        np.hypot(alone, 2**0.5 * mapped["spurious_error"]), rel=0.1
    )


def test_spurious_modulation_is_subtracted_by_energy_and_position(toy, rng, measured, refused, tmp_path):
    source = toy.write(
        tmp_path / "source.parquet", events(rng, power_law(rng, 400_000, 3), 0.2, 45, spurious=fault)
    )
    flat = events(rng, power_law(rng, 800_000, 1), spurious=fault)
    options = ("--model", toy.folder, "--detector-region", "1,5,-5,5", "--energy-bins", "2,3,8")
    raw = measured(source, *options)
    corrected = measured(source, *options, "--unpolarized", toy.write(tmp_path / "flat.parquet", flat))
    assert distance(raw, 0.2, 45) > 10 and corrected["spurious"] == "subtracted"
    assert all(distance(part, 0.2, 45) < 3.5 for part in (corrected, *corrected["bins"]))
    assert corrected["mdp99"] == pytest.approx(
        np.hypot(raw["mdp99"], 3.035 * corrected["spurious_error"]), rel=0.02
    )

    other = toy.write(tmp_path / "other.parquet", events(rng, power_law(rng, 5000, 1)), detector_unit="DU2")
    assert "each unit needs its own" in refused(source, *options, "--unpolarized", other)
    aside = events(rng, power_law(rng, 100_000, 1))
    toy.write(other, aside | {"x": aside["x"] / 2 - 3})
    assert "light that area" in refused(source, *options, "--unpolarized", other)
    toy.write(other, events(rng, np.full(5000, 7.0)))
    assert "add files at those energies" in refused(source, *options, "--unpolarized", other)


def test_small_samples_of_a_continuum_cover_it(toy, rng, measured, tmp_path):
    source, flat, beam = (
        toy.write(tmp_path / f"{degree}.parquet", events(rng, power_law(rng, 6000, 2), degree))
        for degree in (0.5, 0, 1)
    )
    result = measured(source, "--unpolarized", flat, "--polarized", beam, 1, 0)
    assert distance(result, 0.5, 0) < 3.5 and result["events"] > 5800


def test_the_maps_error_is_its_scatter(rng):
    def drawn(count):
        columns = events(rng, power_law(rng, count, 2))
        return columns | {"stokes": 2 * np.exp(2j * columns["phi"])}

    source, pulls = drawn(500), []
    for _ in range(200):
        spurious = SpuriousMap.measure([drawn(9000)])
        total = (
            source["weight"] @ spurious(source) / np.sqrt(spurious.variance_of_sum(source, source["weight"]))
        )
        pulls += [total.real, total.imag]
    assert np.std(pulls) == pytest.approx(1, abs=0.11)


def test_real_data_claim_no_detection_that_the_detector_could_fake(toy, rng, measured, tmp_path):
    drawn = events(rng, power_law(rng, 600_000, 3), spurious=lambda x, y, energy: 0.018 * (2.7 / energy) ** 2)
    path, model = toy.write(tmp_path / "events.parquet", drawn, **REAL), ("--model", toy.folder)
    result = measured(path, *model)
    assert result["degree"] > 2 * result["mdp99"] and not result["detected"] and result["significance"] < 2
    assert result["spurious"] == "bounded" and "--unpolarized" in result["warnings"][0]
    assert measured(path, *model, "--spurious-bound", 0)["detected"]


def test_a_calibration_reads_back_and_belongs_to_its_model(toy, tmp_path):
    stored = read_calibration(toy.folder, toy.hash)
    assert stored.domain == toy.calibration.domain
    for part, response in toy.calibration.parts.items():
        np.testing.assert_allclose(stored.parts[part].modulation, response.modulation, rtol=1e-6)
    with pytest.raises(InputError, match="not for model other"):
        read_calibration(toy.folder, "other")
    with pytest.raises(InputError, match="no calibration"):
        read_calibration(tmp_path, toy.hash)
    shutil.copytree(toy.folder, tmp_path / "cut")
    (tmp_path / "cut" / RESPONSE_FILE).write_bytes((toy.folder / RESPONSE_FILE).read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        read_calibration(tmp_path / "cut", toy.hash)


def test_the_first_stored_format_opens():
    stored = read_calibration(Path(__file__).parents[1] / "formats" / "calibration-1", "sample")
    response = stored.responses("network", gas_only=False)[NOMINAL]
    assert response.count.sum() == 400 and response.generated[4] == 400
    assert stored.domain.strays(
        {"pha": np.array([13e3, 9e4]), "pixels": [118] * 2, "m2l": [0.03] * 2, "m2t": [0.005] * 2}
    ).tolist() == [False, True]


def test_a_polarized_source_given_as_unpolarized_is_refused(toy, rng, measured, refused, tmp_path):
    source, flat, polarized = (
        toy.write(tmp_path / f"{index}.parquet", events(rng, power_law(rng, 20_000, 2), degree))
        for index, degree in enumerate((0.3, 0, 0.6))
    )
    assert not measured(source, "--model", toy.folder, "--unpolarized", flat)["warnings"]
    assert "its source is polarized" in refused(source, "--model", toy.folder, "--unpolarized", polarized)
