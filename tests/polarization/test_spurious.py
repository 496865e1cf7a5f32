"""Spurious modulation: the mission's correction carried over, the sources on board, and the units' test."""

import numpy as np
import pytest

from benchmarks.polarization_spurious import remainders
from densemble.polarimetry.halo import ellipticities
from densemble.polarimetry.model import load_model
from densemble.storage.columns import join
from tests.polarization.flight import FLIGHT
from tests.polarization.toy import START, distance, events, power_law, write_level2


def test_the_correction_removes_faults_of_bright_and_of_faint_pixels():
    kinds = ["trail along a diagonal", "leak of at most 60 counts, two pixels on"]
    bright, faint = remainders(kinds, load_model(), 0.06, 8192, 2048)
    # The moments see a third of the second fault, so their correction alone would leave most of it.
    assert faint.false > 1.5 * bright.false > 0.07
    for row in (bright, faint):
        assert row.left < row.floor + 2 * row.noise < 0.4 * row.false


def test_halos_that_follow_the_source_leave_its_degree_alone(toy, rng, measured, tmp_path):
    drawn = events(rng, power_law(rng, 60_000, 2), 0.8, 25)
    listed = 2 * np.exp(2j * (drawn["phi_moments"] + np.radians(30))) - 0.002
    level2 = write_level2(tmp_path / "level2.fits", drawn["time"], drawn["energy"], listed)

    def with_halos(name, **columns):
        path = toy.write(tmp_path / f"{name}.parquet", drawn | columns)
        return measured(path, "--level2", level2, "--model", toy.folder)

    halo = 0.1 * drawn["energy"] * np.exp(2j * drawn["phi"])
    lacking, following = with_halos("lacking"), with_halos("following", halo_q=halo.real, halo_u=halo.imag)
    assert abs(following["q"] - lacking["q"]) + abs(following["u"] - lacking["u"]) < 0.002
    assert lacking["spurious_floor"] > 5 * following["spurious_floor"] > 0
    assert ["halo_q" in " ".join(result["warnings"]) for result in (lacking, following)] == [True, False]


def test_ellipticities_follow_their_weights():
    # A bright row of three pixels, and a faint one above and one below: in pitches, at ±1 and at ±i√3.
    column, row, charge = np.array([[10, 9, 10, 11, 10], [8, 10, 10, 10, 12], [1, 5, 9, 5, 1]], np.int16)
    weights = np.column_stack([np.ones(10), np.arange(10)])
    empty, cross = ellipticities(np.array([0, 0, 5]), column, row, charge, weights)
    assert not empty.any() and cross == pytest.approx([(1 - 3) / (1 + 3), (5 - 3) / (5 + 3)])


def test_a_fault_in_the_detectors_makes_the_units_disagree(toy, rng, measured, tmp_path):
    def observe(name, fault):
        words = []
        for unit in (1, 2, 3):
            drawn = events(
                rng, power_law(rng, 30_000, 2), 0.3, 25 - 120 * unit, spurious=lambda x, y, e: fault + 0 * e
            )
            listed = 2 * np.exp(2j * (drawn["phi_moments"] + np.radians(120 * unit)))
            level2 = write_level2(
                tmp_path / f"{name}{unit}.fits", drawn["time"], drawn["energy"], listed, unit=f"DU{unit}"
            )
            words += [
                toy.write(tmp_path / f"{name}{unit}.parquet", drawn, detector_unit=f"DU{unit}"),
                "--level2",
                level2,
            ]
        return measured(*words, "--model", toy.folder)

    sound, faulty = observe("sound", 0), observe("faulty", 0.05)
    assert all(distance(unit, 0.3, 25) < 3.5 for unit in sound["units"].values()) and len(sound["units"]) == 3
    assert sound["unit_agreement"]["chance"] > 0.002 and sound["unit_agreement"]["degrees_of_freedom"] == 4
    assert faulty["unit_agreement"]["chance"] < 1e-4 and any(
        "units disagree" in w for w in faulty["warnings"]
    )


def test_the_sources_on_board_map_it(toy, rng, measured, tmp_path):
    def fault(x, y, energy):
        return 0.04 * (2.7 / energy) ** 2

    def rows(energy, degree, status):
        return events(rng, energy, degree, spurious=fault) | {
            "mission_status": np.full(len(energy), status, np.uint16)
        }

    sky, polarized = (
        rows(power_law(rng, 300_000, 2), 0.2, 0),
        rows(np.full(20_000, 5.89), 0.7, 1 << 4 | 1 << 2),
    )
    lines = [rows(np.full(300_000, energy), 0, 1 << bit | 1 << 2) for energy, bit in ((5.89, 6), (1.74, 7))]
    for part in (polarized, *lines):
        part["time"] += 5000
    stamp = FLIGHT | {"good_times": [[START, START + 1000]]}
    level1 = toy.write(tmp_path / "events.parquet", join([sky, polarized, *lines]), **stamp)
    assert distance(measured(level1, "--model", toy.folder), 0.2, 0) > 6
    result = measured(level1, "--unpolarized", level1, "--model", toy.folder)
    assert distance(result, 0.2, 0) < 3.5 and result["spurious"] == "subtracted"
