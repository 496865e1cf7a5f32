"""Bins along one and two axes, their tests of constancy, and light curves."""

import numpy as np
import pytest
from astropy.io import fits
from matplotlib.figure import Figure

from benchmarks._skies import with_fresh_angles
from densemble.plots.bins import plot_bin_contours, plot_bins, plot_stokes_plane
from densemble.plots.page import write_figures
from densemble.polarimetry.observation.binning import bin_sample
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from tests.polarization.test_point_source import Field, light, source
from tests.polarization.toy import START, distance, draw_angles, write_level2, write_modulation

COUNT, SECONDS = 60_000, 1000


@pytest.fixture(scope="module")
def factor(tmp_path_factory):
    return write_modulation(tmp_path_factory.mktemp("bins") / "m.fits", lambda e: 0.5 + 0 * e)


def pulsar(path, rng, polarization, count=COUNT, **keywords):
    """Three times as bright in the first half of each turn. `polarization(energy, time, phase)` is q + iu."""
    time, energy = np.sort(rng.uniform(0, SECONDS, count)), rng.uniform(2, 8, count)
    phase = rng.uniform(0, 0.5, count) + 0.5 * (rng.random(count) < 0.25)
    stokes = 2 * np.exp(2j * draw_angles(rng, 0.5 * polarization(energy, time, phase) * np.ones(count)))
    keywords = {"EVORIGIN": "simulated"} | keywords
    return write_level2(path, START + time, energy, stokes, more={"PHASE": ("D", phase)}, **keywords)


def by_phase(energy, time, phase):
    return 0.6 * 1j ** np.floor(4 * phase)


@pytest.fixture(scope="module")
def turning(tmp_path_factory):
    """The angle is 0°, 45°, 90° and 135° in the four quarters of a turn."""
    return pulsar(tmp_path_factory.mktemp("bins") / "a.fits", np.random.default_rng(1), by_phase)


def test_phase_and_energy(turning, factor, measured):
    result = measured(turning, "--modulation", factor, "--phase-bins", 4, "--energy-bins", "2,4,8")
    assert (result["bin_axis"], result["bin_axes"]) == ("phase", ["energy", "phase"])
    events = fits.getdata(turning)
    counts = np.histogram2d(events["PI"], events["PHASE"], [[50, 100, 200], np.arange(5) / 4])[0]
    assert [part["events"] for part in result["bins"]] == counts.ravel().tolist()
    for place, part in enumerate(result["bins"]):
        phases = [place % 4 / 4, (place % 4 + 1) / 4]
        assert part["edges"] == {"energy": [2, 4] if place < 4 else [4, 8], "phase": phases}
        assert [part["low"], part["high"]] == phases and distance(part, 0.6, 45 * place) < 4
    tests = result["constancy"]
    assert [tests[name]["degrees_of_freedom"] for name in ("all", "phase", "energy")] == [14, 12, 8]
    assert max(tests["all"]["chance"], tests["phase"]["chance"]) < 1e-20 < 1e-3 < tests["energy"]["chance"]


def test_time_and_phase_with_edges_that_wrap_and_leave_events_out(turning, factor):
    edges = {"time_bins": (START + 100, START + 300, START + 900), "phase_bins": (-0.25, 0, 0.25)}
    binned = measure_polarization(turning, Analysis(modulation=(factor,), **edges)).binned
    events = fits.getdata(turning)
    counts = np.histogram2d(events["TIME"], (events["PHASE"] + 0.25) % 1 - 0.25, list(edges.values()))[0]
    assert binned.table()["events"].tolist() == counts.ravel().tolist()
    early, late = binned.along("time")[-0.25, 0]
    assert (early.high, late.high) == edges["time_bins"][1:] and distance(late.values(), 0.6, -45) < 4
    assert "Along time, at each phase" in [row[0] for row in binned.tables()[1]]


def test_two_bins_differ_by_their_distance(turning, factor, measured):
    result = measured(turning, "--modulation", factor, "--time-bins", 2)
    first, second = result["bins"]
    offset = np.array([first["q"] - second["q"], first["u"] - second["u"]])
    chi2 = offset @ np.linalg.solve(np.add(first["covariance"], second["covariance"]), offset)
    expected = {"chi2": chi2, "degrees_of_freedom": 2, "chance": np.exp(-chi2 / 2)}
    assert result["constancy"]["all"] == result["constancy"]["time"] == pytest.approx(expected)


def test_spurious_modulation_is_no_change_with_energy(rng, factor, measured, tmp_path):
    def spurious(energy, time, phase):
        return 0.2 * (2.7 / energy) ** 2

    path = pulsar(tmp_path / "a.fits", rng, spurious, EVORIGIN="flight")
    words = (path, "--modulation", factor, "--energy-bins", "2,3,8", "--spurious-bound")
    assert measured(*words, 0)["constancy"]["energy"]["chance"] < 1e-4
    assert measured(*words, 0.1)["constancy"]["energy"]["chance"] > 0.01


def test_rates_allow_for_gaps_in_the_good_times(turning, factor, measured, tmp_path):
    (tmp_path / "gti.txt").write_text(f"{START} {START + 310}\n{START + 605} {START + SECONDS}\n")
    words = ("--modulation", factor, "--gti", tmp_path / "gti.txt", "--time-bins", 2, "--phase-bins", 2)
    curve, profile = measured(turning, *words)["light_curves"]
    rate, error, edges = (np.array(curve[name], float) for name in ("rate", "rate_error", "edges"))
    assert np.isnan(rate).tolist() == ((edges[:-1] >= START + 310) & (edges[1:] <= START + 605)).tolist()
    assert np.nanmax(np.abs(rate - COUNT / SECONDS) / error) < 4.5
    expected = np.where(np.array(profile["edges"][1:]) <= 0.5, 1.5, 0.5) * COUNT / SECONDS
    assert np.max(np.abs(profile["rate"] - expected) / profile["rate_error"]) < 4.5


def test_too_many_bins_are_refused(turning, factor, refused):
    assert "500" in refused(turning, "--modulation", factor, "--time-bins", 30, "--phase-bins", 30)


def test_plots_draw_the_bins_on_the_axes_given(turning, factor):
    bins = measure_polarization(turning, Analysis(modulation=(factor,), phase_bins=4)).bins
    drawing = Figure()
    plane, polar, pair = drawing.add_subplot(), drawing.add_subplot(projection="polar"), drawing.subplots(2)
    assert plot_stokes_plane(bins, plane) is plane and plot_bin_contours(bins, "sky", polar) is polar
    path = next(line for line in plane.lines if len(line.get_xdata()) == 4)
    assert path.get_xydata() == pytest.approx(0.6 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]), abs=0.12)
    angles = plot_bins(bins, "phase", axes=pair)[1].containers[0].lines[0].get_xydata()
    assert angles[[0, 1, 3]] == pytest.approx(np.array([[0.125, 0], [0.375, 45], [0.875, -45]]), abs=6)


def test_the_page_of_two_axes_with_empty_bins(turning, factor, measured, tmp_path):
    bins = ("--phase-bins", 3, "--energy-bins", "2,8,9")
    measured(turning, "--modulation", factor, *bins, "--page", tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "too little signal" in text and "Along phase, at each energy" in text
    assert all(words in text for words in ("Count rate, degree and angle", "path of q and u", "in each bin"))


def test_bins_that_share_a_nebula_are_correlated(rng, tmp_path):
    field, phase = Field(tmp_path), rng.normal(0.4, 0.15, 5000) % 1
    nebula = light(rng, [1, 1j] @ rng.normal(0, 15, (2, 25_000)))
    path = field.write(source(rng, len(phase), phase=phase), nebula, phases=True)
    result = field.measure(path, nebula=True, phase_bins=(0.2, 0.3, 0.4, 0.5, 0.6))
    repeats = [
        bin_sample(with_fresh_angles(result.sample, rng), result.analysis, result.band, result.exposures)
        for _ in range(80)
    ]
    values = np.array([[getattr(b.estimate, name) for b in one.bins] for one in repeats for name in "qu"])
    assert np.var(values.sum(axis=1)) == pytest.approx(repeats[0].covariance.sum(), rel=0.35)
    errors = [part.estimate.q_error for part in repeats[0].bins]
    assert np.diag(repeats[0].covariance) ** 0.5 == pytest.approx(errors, rel=0.02)
    assert (repeats[0].covariance > 0).all()
    assert np.mean([one.constancy["all"].chi2 for one in repeats]) == pytest.approx(6, abs=1.2)
    assert {"radial-profile", "sky", "phase"} < {
        file.stem for file in write_figures(result, tmp_path, ".svg")
    }
