"""Models of a changing polarization, against their truths, the exact likelihood and repeated observations."""

from functools import partial

import casadi
import numpy as np
import pytest
from scipy import optimize, stats

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Curve, Modulation
from densemble.polarimetry.fitting.fit import fit_model
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.sample import Part, Sample
from densemble.polarimetry.observation.settings import Analysis
from tests.polarization.toy import START, draw_angles, events, power_law, write_level2, write_modulation

DAY = 86400
PERFECT = Calibrator((0,), lambda energy, factor: Modulation(Curve(np.ones(1), np.ones(1)), np.zeros(1)))


def stokes(degree, angle_deg):
    return degree * np.exp(2j * np.radians(angle_deg))


def observe(rng, count, truth, days=3.0):
    """Events whose weight is their modulation factor. `truth` gives q + iu from the events' columns."""
    columns = {
        "energy": power_law(rng, count, 2),
        "time": START + DAY * days * rng.random(count),
        "phase": rng.random(count),
        "weight": rng.uniform(0.1, 0.7, count),
        "factor": np.ones(count),
    }
    return columns | {"stokes": 2 * np.exp(2j * draw_angles(rng, columns["weight"] * truth(columns)))}


def fitted(columns, fit, bound=0.0, **parameters):
    sample = Sample.of([Part(columns, bound=bound)], [PERFECT], {})
    exposure = Exposure("toy", "simulated", "sky", None, {}, None, columns)
    return fit_model(sample, [exposure], Analysis(fit=fit, parameters=parameters), sample.estimate())


def turning(columns, degree=0.3, rate=80):
    return stokes(degree, 20 + rate * (columns["time"] - START) / DAY)


def dipole(columns, inclination=70, obliquity=25, phase_zero=0.3):
    """From vectors: the dipole's direction on the sky, about a spin axis at the position angle 40°."""
    view, tilt, turn = (
        np.radians(inclination),
        np.radians(obliquity),
        2 * np.pi * (columns["phase"] - phase_zero),
    )
    axis = np.stack([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt) + 0 * turn], 1)
    sight = np.array([np.sin(view), 0, np.cos(view)])
    north = np.array([-np.cos(view), 0, np.sin(view)])
    # Seen from the observer, east is anticlockwise from north.
    return stokes(0.6, 40 + np.degrees(np.arctan2(axis @ np.cross(sight, north), axis @ north)))


def pulls(fit, **truths):
    return np.array([(fit[name][0] - truth) / fit[name][1] for name, truth in truths.items()])


def test_the_constant_model_is_the_plain_estimate(rng):
    columns = observe(rng, 20_000, lambda columns: stokes(0.4, -70))
    fit, plain = fitted(columns, "constant"), Sample.of([Part(columns)], [PERFECT], {}).estimate()
    assert fit["degree"] == pytest.approx((plain.degree, plain.degree_error), rel=2e-3)
    assert fit["angle_deg"] == pytest.approx((plain.angle_deg, plain.angle_error_deg), rel=2e-3)
    assert fit.significance == plain.significance and fit.significance_over_constant is None


def test_a_turning_angle_is_found_where_a_constant_shows_nothing(rng):
    columns = observe(rng, 60_000, partial(turning, degree=0.15), days=4.5)
    fit, constant = fitted(columns, "rotating"), fitted(columns, "constant")
    at_reference = 20 + 80 * (fit.reference_time - START) / DAY - 180
    assert np.abs(pulls(fit, degree=0.15, rate_deg_per_day=80, angle_deg=at_reference)).max() < 3.5
    assert not constant.detected and fit.goodness.p_value > 1e-3
    # The trials cost something, but less than 2σ of the 11.
    assert 0.2 < np.divide(*fit["degree"]) - fit.significance < 2 and fit.significance_over_constant > 8
    assert fit.scan.values[np.argmax(fit.scan.chi_squared)] == pytest.approx(80, abs=8)


@pytest.mark.parametrize("angle_deg", [-72, 18, 89])
def test_a_fixed_slope_leaves_the_degree_positive(rng, angle_deg):
    columns = observe(rng, 5000, lambda columns: stokes(0.8, angle_deg))
    fit, constant = (
        fitted(columns, "linear", degree_slope={"lower": 0, "upper": 0}),
        fitted(columns, "constant"),
    )
    assert fit.values == pytest.approx(constant.values, abs=1e-3)


def test_a_wrong_model_fits_poorly(rng):
    columns = observe(rng, 30_000, partial(turning, degree=0.5), days=1)
    assert fitted(columns, "constant").goodness.p_value < 1e-6 < fitted(columns, "rotating").goodness.p_value
    assert fitted(observe(rng, 30_000, dipole), "constant").goodness.p_value < 1e-6
    assert "fits poorly" in " ".join(fitted(columns, "constant").warnings())


def test_values_errors_and_intervals_are_the_exact_likelihoods(rng):
    columns = observe(rng, 8000, turning, days=1)
    fit = fitted(columns, "rotating")
    days = (columns["time"] - fit.reference_time) / DAY

    def deviance(degree, angle_deg, rate):
        model = stokes(degree, angle_deg + rate * days)
        return -2 * np.log1p(columns["weight"] * (model.conj() * columns["stokes"]).real / 2).sum()

    exact = optimize.minimize(lambda values: deviance(*values), fit.values, method="Powell", tol=1e-10)
    assert np.abs((exact.x - fit.values) / np.sqrt(np.diag(fit.covariance))).max() < 0.3
    for end in fit.parameters["rate_deg_per_day"]["profile_interval"]:
        held = optimize.minimize(lambda values, end=end: deviance(*values, end), exact.x[:2], method="Powell")
        assert (held.fun - exact.fun) ** 0.5 == pytest.approx(1, abs=0.3)
    low, high = fit.parameters["degree"]["profile_interval"]
    assert (high - low) / 2 == pytest.approx(fit["degree"][1], rel=0.01)


def test_the_rotating_vector_has_the_geometry_of_a_dipole(rng):
    fit = fitted(observe(rng, 200_000, dipole), "rotating-vector")
    truths = {"degree": 0.6, "angle_deg": 40, "inclination_deg": 70, "obliquity_deg": 25, "phase_zero": 0.3}
    assert np.abs(pulls(fit, **truths)).max() < 3.5 and fit["inclination_deg"][1] < 10
    assert fit.goodness.p_value > 1e-3 and not list(fit.warnings())


def test_pulls_of_a_rotation_under_a_subtracted_background(rng):
    found = []
    for _ in range(60):
        columns = observe(
            rng, 9000, lambda c: np.where(np.arange(9000) < 3000, turning(c, 0.9), 0.3j), days=1
        )
        columns["factor"][5000:] = -0.5
        fit = fitted(columns, "rotating", rate_deg_per_day={"lower": -300, "upper": 300})
        found += [*pulls(fit, degree=0.9, rate_deg_per_day=80)]
    assert abs(np.mean(found)) < 0.3 and np.std(found) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("fit", "degree"), [("rotating", 0.0), ("linear", 0.5)])
def test_constant_sources_change_only_as_often_as_stated(rng, fit, degree):
    found = [fitted(observe(rng, 1000 + n, lambda c: degree + 0j), fit) for n in range(60)]
    chances = 2 * stats.norm.sf([each.significance_over_constant for each in found])
    assert stats.kstest(chances, "uniform").pvalue > 0.003


@pytest.mark.parametrize(
    ("fit", "degree", "truths"),
    [
        ("linear", lambda energy: 0.1 + 0.12 * (energy - 1), {"degree": 0.1, "degree_slope": 0.12}),
        ("power", lambda energy: 0.45 * (energy / 4) ** 1.1, {"degree": 0.45, "degree_index": 1.1}),
    ],
)
def test_models_of_energy_hold_in_true_energy(toy, rng, tmp_path, fit, degree, truths):
    energy = power_law(rng, 400_000, 2)
    path = toy.write(tmp_path / "events.parquet", events(rng, energy, degree(energy), 85))
    found = measure_polarization(path, fit=fit, model=toy.folder).fit
    assert np.abs(pulls(found, angle_deg=85, **truths)).max() < 3.5 and found.significance_over_constant > 10
    assert found.parameters["degree"]["systematic"] > 0.02 * truths["degree"]


def test_a_step_in_true_energy_is_seen_through_the_resolution(toy, rng, tmp_path):
    def step(energy, soft=0.1, hard=0.1):
        return casadi.if_else(energy < 5, soft, hard), 0

    energy = power_law(rng, 400_000, 1, 4, 6)
    path = toy.write(tmp_path / "events.parquet", events(rng, energy, np.where(energy < 5, 0.1, 0.9)))
    fit = measure_polarization(path, fit=step, model=toy.folder).fit
    # In measured energy the two would be about 0.23 and 0.77.
    assert (fit["soft"][0], fit["hard"][0]) == pytest.approx((0.1, 0.9), abs=0.05)


def test_a_users_model_that_turns_faster_than_any_binning(rng):
    def spinning(time, degree=0.2, angle_deg=0):
        return degree, angle_deg + 3600 * (time - START)

    columns = observe(rng, 5000, lambda c: stokes(0.7, 70 + 3600 * (c["time"] - START)), days=0.5)
    fit = fitted(columns, spinning)
    found = stokes(fit["degree"][0], fit["angle_deg"][0])
    assert abs(found - stokes(0.7, 70)) < 3.5 * fit["degree"][1] and fit.significance_over_constant > 10


def test_a_pulsar_is_fitted_together_with_a_nebula_of_another_polarization(rng):
    count = 150_000
    phase, patch = rng.random(count), rng.integers(0, 4, count)
    chance = (0.7 - 0.15 * patch) * np.sin(np.pi * phase) ** 2
    pulsar = np.where(rng.random(count) < chance, dipole({"phase": phase}), stokes(0.5, 30 * patch))
    columns = observe(rng, count, lambda columns: pulsar) | {"phase": phase, "chance": chance}
    together = fitted(columns | {"steady": 1 - chance, "patch": patch}, "rotating-vector")
    truths = {"degree": 0.6, "angle_deg": 40, "obliquity_deg": 25}
    assert np.abs(pulls(together, **truths)).max() < 3.5 and together.goodness.p_value > 1e-3
    assert np.abs(pulls(fitted(columns, "rotating-vector"), **truths)).max() > 5


def test_spurious_modulation_that_may_be_left_does_not_pass_for_a_slope(rng):
    columns = observe(rng, 300_000, lambda columns: 0.15 * (2.7 / columns["energy"]) ** 2 + 0j)
    assert fitted(columns, "linear").significance_over_constant > 6
    bounded = fitted(columns, "linear", bound=0.1)
    assert not bounded.detected and bounded.significance_over_constant < 2.5
    assert bounded.parameters["degree_slope"]["systematic"] > abs(bounded["degree_slope"][0])


def test_two_visits_give_rival_rates_which_are_named(rng):
    columns = observe(rng, 20_000, lambda columns: 0j, days=0.2)
    columns["time"][10_000:] += 10 * DAY
    columns["stokes"] = 2 * np.exp(2j * draw_angles(rng, columns["weight"] * turning(columns, 0.5, 5)))
    fit = fitted(columns, "rotating")
    rates = np.array([fit["rate_deg_per_day"][0], *(other.values[-1] for other in fit.other_optima)])
    assert len(rates) > 2 and np.abs((rates - 5 + 9) % 18 - 9).max() < 1
    assert "Another optimum" in " ".join(fit.warnings())


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """Half polarized, with an angle that follows the phase, and turns by 1° an arcsecond to the north."""
    folder, rng = tmp_path_factory.mktemp("listed"), np.random.default_rng(5)
    time, phase, y = (
        START + np.sort(rng.uniform(0, DAY, 20_000)),
        rng.random(20_000),
        rng.uniform(280, 320, 20_000),
    )
    angles = draw_angles(rng, 0.5 * stokes(0.5, 180 * phase + 2.6 * (y - 300.5)))
    more = {"PHASE": ("E", phase)}
    path = write_level2(
        folder / "list.fits", time, power_law(rng, 20_000, 2), 2 * np.exp(2j * angles), y=y, more=more
    )
    (folder / "own.py").write_text(
        "import math\n"
        "def swirl(phase, dec, degree=0.3, angle_deg=10, twist=0.8, turns=0.5):\n"
        "    return degree, angle_deg + 360 * turns * phase + twist * 3600 * (dec - 22.0145)\n"
        "def plain(phase, degree=0.3): return degree, math.sin(phase)\n"
        "def branch(energy, degree=0.3): return degree if energy > 3 else 0, 0\n"
        "def single(phase, degree=0.3): return degree * phase\n"
        "def column(pi, degree=0.3): return degree, pi\n"
        "def idle(phase, degree=0.3, width=1): return degree, phase\n"
    )
    return folder, (
        path,
        "--modulation",
        write_modulation(folder / "factor.fits", lambda energy: 0.5 + 0 * energy),
    )


def test_the_command_fits_a_users_function_of_phase_and_position(listed, measured, densemble):
    folder, words = listed
    options = ("--fit", f"{folder}/own.py:swirl", "--fix", "turns=0.5", "--bounds", "twist=-3:3")
    result = measured(*words, *options)
    found = result["fit"]["parameters"]
    assert abs(found["twist"]["value"] - 1) < 3.5 * found["twist"]["error"] < 0.2
    assert found["degree"]["value"] == pytest.approx(0.5, abs=0.07)
    assert found["turns"] == {"value": 0.5, "error": 0, "systematic": 0, "profile_interval": [0.5, 0.5]}
    assert "--fix turns=0.5" in result["command"] and "--bounds twist=-3.0:3.0" in result["command"]
    assert "68% profile interval" in densemble("polarization", *words, *options).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--fit", "spiral"), "choose from constant, linear"),
        (("--fit", "linear", "--fix", "slope=1"), "no parameter 'slope'; it has degree"),
        (("--fix", "degree=1"), "parameters is a setting of fit"),
        (("--fit", "rotating", "--bounds", "rate_deg_per_day=-1e9:1e9"), "narrow them"),
        (("--fit", "rotating", "--start", "rate_deg_per_day=9000"), "give it bounds too"),
        (("--fit", "Rotating_Vector", "--fix", "degree=40"), "for 40%, give 0.4"),
        (("--fit", "own.py:plain"), "casadi"),
        (("--fit", "own.py:branch"), "casadi.if_else"),
        (("--fit", "own.py:single"), "return the degree and the angle"),
        (("--fit", "own.py:column"), "'pi' is none of energy, time"),
        (("--fit", "own.py:idle"), "'width'"),
    ],
)
def test_mistakes_in_a_model_are_named(listed, refused, monkeypatch, options, cause):
    monkeypatch.chdir(listed[0])
    assert cause in refused(*listed[1], *options)


def test_a_model_needs_its_variables(rng):
    columns = observe(rng, 1000, lambda columns: 0j)
    del columns["phase"]
    with pytest.raises(InputError, match="no PHASE"):
        fitted(columns, "rotating-vector")
