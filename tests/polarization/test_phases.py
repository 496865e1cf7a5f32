"""Pulse phases against closed forms, and good times in the forms that users have."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest
from astropy.io import fits

from densemble.errors import InputError
from densemble.polarimetry.observation.ephemeris import read_ephemeris
from densemble.polarimetry.observation.good_times import read_good_times
from tests.polarization.toy import distance, draw_angles, write_level2, write_modulation

needs_pint = pytest.mark.skipif(not find_spec("pint"), reason="PINT is not installed")
# TIME is 0 at PEPOCH.
CLOCK, SPIN = (
    {"MJDREFI": 59690, "MJDREFF": 0.0},
    "PSRJ J0534+2200\nPEPOCH 59690\nF0 29.6 1 1e-9\nF1 -3.7D-10\n",
)
TIME = np.sort(np.random.default_rng(0).uniform(1e5, 1.3e5, 2000))


def spin(time):
    return 29.6 * time - 3.7e-10 * time**2 / 2


@pytest.fixture
def error(tmp_path):
    """The largest difference, in turns, between the phases of a .par file and the expected ones."""

    def run(text, expected):
        (tmp_path / "a.par").write_text(text)
        phase = read_ephemeris(tmp_path / "a.par", []).phase(TIME, CLOCK)
        return np.abs((phase - expected + 0.5) % 1 - 0.5).max()

    return run


def test_the_spin_in_each_of_its_forms(error):
    assert error(SPIN + "RAJ 05:34:31.9\nDM 56.8\nJUMP -fe L 0.1\nJUMP -fe S 0.2\n", spin(TIME)) < 1e-8
    assert error(SPIN + "TZRMJD 59690.25\nTZRSITE @\nTZRFRQ 0\n", spin(TIME) - spin(21600)) < 1e-8
    # The integral of 1 / (P0 + P1 t).
    assert error("PEPOCH 59690\nP0 11.0\nP1 2e-11\n", np.log1p(2e-11 * TIME / 11) / 2e-11) < 1e-8


def test_without_pint_an_orbit_is_refused(error, monkeypatch):
    monkeypatch.setitem(sys.modules, "densemble.polarimetry.observation.timing_model", None)
    with pytest.raises(InputError, match=r"BINARY, PB move the phase, and need PINT"):
        error(SPIN + "BINARY ELL1\nPB 1.7\n", 0)


@needs_pint
def test_an_orbit_delays_the_pulses(error):
    emitted = TIME
    for _ in range(5):
        emitted = TIME - 0.4 * np.sin(2 * np.pi * (emitted - 8640) / (0.2 * 86400))
    orbit = "BINARY ELL1\nPB 0.2\nA1 0.4\nTASC 59690.1\n"
    assert error(SPIN + orbit, spin(emitted)) < 1e-4


@needs_pint
def test_glitches_tcb_and_the_radio_delay(error):
    glitch = "GLEP_1 59690.5\nGLPH_1 0.2\nGLF0_1 1e-6\n"
    assert error(SPIN + glitch, spin(TIME) + 0.2 + 1e-6 * (TIME - 43200)) < 1e-5
    waves = "WAVEEPOCH 59690\nWAVE_OM 2.0\nWAVE1 0.001 0.002\n"
    wave = 0.001 * np.sin(2 * TIME / 86400) + 0.002 * np.cos(2 * TIME / 86400)
    assert error(SPIN + waves, spin(TIME) + 29.6 * wave) < 1e-5
    # TCB has gained 1.550519768e-8 of the time since 1977 on TDB.
    tcb = TIME + 1.550519768e-8 * ((59690 - 43144.0003725) * 86400 + TIME) + 6.55e-5
    assert error(SPIN + "EPHVER 5\n", spin(tcb)) < 0.003
    radio = "TZRMJD 59690.25\nTZRSITE @\nTZRFRQ 1400\nDM 56.8\n"
    assert error(SPIN + radio, spin(TIME) - spin(21600 - 56.8 / 2.41e-4 / 1400**2)) < 1e-4


@needs_pint
def test_phase_0_at_a_telescope(error):
    from astropy import units
    from astropy.coordinates import EarthLocation, SkyCoord
    from astropy.time import Time
    from astropy.utils import iers

    parkes = EarthLocation.from_geocentric(-4554231.5, 2816759.1, -3454036.3, units.m)
    arrival = Time(59690.25, format="mjd", scale="utc", location=parkes)
    with iers.conf.set_temp("auto_download", False):
        at_barycentre = arrival.tdb + arrival.light_travel_time(SkyCoord("05h34m31.9s +22d00m52s"))
    zero = (at_barycentre - Time(59690, format="mjd", scale="tdb")).sec
    text = SPIN + "RAJ 05:34:31.9\nDECJ 22:00:52\nEPHEM DE440\nTZRMJD 59690.25\nTZRSITE pks\nTZRFRQ 0\n"
    assert error(text, spin(TIME) - spin(zero)) < 0.002


@needs_pint
@pytest.mark.parametrize("lines", ["WOBBLE 3\n", "PB 1.7\nA1 13\n", "BINARY ELL1\n"])
def test_no_parameter_is_ignored(lines, error):
    with pytest.raises(InputError, match="PINT cannot apply"):
        error(SPIN + lines, 0)


def test_a_list_may_bring_its_phases(rng, measured, refused, tmp_path):
    phase = rng.random(20_000)
    stokes = 2 * np.exp(2j * draw_angles(rng, np.where(phase < 0.5, 0.3, 0.3j)))
    columns = (2e8 + np.arange(20_000.0), rng.uniform(2, 8, 20_000), stokes)
    words = ("--phase-bins", 2, "--modulation", write_modulation(tmp_path / "m.fits", lambda e: 0.5 + 0 * e))
    assert "no PHASE or PULSE_PHASE" in refused(write_level2(tmp_path / "a.fits", *columns), *words)
    phased = write_level2(tmp_path / "b.fits", *columns, more={"PULSE_PHASE": ("D", phase)})
    first, second = measured(phased, *words)["bins"]
    assert distance(first, 0.6, 0) < 3.5 and distance(second, 0.6, 45) < 3.5


def test_good_times_as_bare_numbers_or_in_a_spectrum(tmp_path):
    for text in (
        "10 20\n30 45.5\n",
        "\ufeff# from xselect\r\n1.0E+01,20\r\n30\t45.5 ! late\r\n",
        "START STOP\n10 20\n30 45.5",
    ):
        (tmp_path / "gti.txt").write_text(text, encoding="utf-8")
        assert read_good_times(tmp_path / "gti.txt")[0].tolist() == [[10, 20], [30, 45.5]]
    ends = [fits.Column("START", "D", array=[10]), fits.Column("STOP", "D", array=[20])]
    fits.BinTableHDU.from_columns(ends, name="GTI").writeto(tmp_path / "source.pha")
    assert read_good_times(tmp_path / "source.pha")[0].tolist() == [[10, 20]]
