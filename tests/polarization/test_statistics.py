"""Errors, intervals and limits, against closed forms and repeated observations."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from densemble.polarimetry.calibration.simulated import SimulatedDetectors
from densemble.polarimetry.calibration.stored import NOMINAL
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.cells import Cells
from densemble.polarimetry.observation.intervals import degree_interval, radius, significance
from densemble.polarimetry.observation.sample import Part, Sample
from densemble.polarimetry.observation.stokes import CalibrationErrors, constant_estimate
from tests.polarization.toy import draw_angles, events, power_law


def estimate_of(stokes, weight, sensitivity, factor):
    events = {"stokes": stokes, "weight": weight, "sensitivity": sensitivity, "factor": factor}
    return constant_estimate(Cells.of(events), CalibrationErrors()), events


def observe(rng, degree, angle_deg, source=1500, background=0, ratio=0.25):
    """A source on a background that is itself polarized, with Poisson counts."""
    counts = rng.poisson([source, background, background / ratio])
    polarization = np.repeat([degree * np.exp(2j * np.radians(angle_deg)), 0.3j, 0.3j], counts)
    weight = rng.uniform(0.1, 0.9, counts.sum())
    stokes = 2 * np.exp(2j * draw_angles(rng, weight * polarization))
    return estimate_of(stokes, weight, weight**2, np.repeat([1, 1, -ratio], counts))


def test_mdp_is_the_fields_formula_with_background(rng):
    estimate, terms = observe(rng, 0, 0, background=2000)
    inside, outside = terms["weight"][terms["factor"] > 0], terms["weight"][terms["factor"] < 0]
    net = inside.sum() - 0.25 * outside.sum()
    noise = np.sqrt(np.sum(inside**2) + 0.25**2 * np.sum(outside**2))
    assert estimate.mdp99 == pytest.approx(4.29 * noise / (estimate.modulation_factor * net), rel=1e-3)


def test_pulls_and_coverage_with_background(rng):
    pulls, covered = [], []
    for degree, angle in zip(rng.uniform(0, 1, 1500), rng.uniform(-90, 90, 1500), strict=True):
        estimate, _ = observe(rng, degree, angle, background=700)
        truth = degree * np.exp(2j * np.radians(angle))
        pulls += [(estimate.q - truth.real) / estimate.q_error, (estimate.u - truth.imag) / estimate.u_error]
        covered.append(estimate.degree_interval[0] <= degree <= estimate.degree_interval[1])
    assert abs(np.mean(pulls)) < 0.06
    assert np.std(pulls) == pytest.approx(1, abs=0.04)
    assert np.mean(covered) == pytest.approx(0.683, abs=0.036)


def test_one_in_a_hundred_unpolarized_sources_is_detected(rng):
    estimates = [observe(rng, 0, 0, source=400)[0] for _ in range(4000)]
    assert abs(sum(estimate.detected for estimate in estimates) - 40) < 3 * 40**0.5
    assert all((e.degree > e.mdp99) == e.detected == (e.upper_limit is None) for e in estimates)


@pytest.mark.parametrize("level", [0.6827, 0.99])
@pytest.mark.parametrize("true", [0.0, 0.4, 1.3, 3.0, 12.0, 60.0])
def test_intervals_cover_exactly(true, level):
    outcomes = stats.rice.ppf((np.arange(1000) + 0.5) / 1000, true)
    low, high = np.array([degree_interval(0.01 * outcome, 0.01, level) for outcome in outcomes]).T
    assert np.mean((low <= 0.01 * true) & (0.01 * true <= high)) == pytest.approx(level, abs=0.003)


def test_significance_is_the_two_sided_gaussian_one():
    assert significance(radius(0.99)) == pytest.approx(2.5758, abs=1e-4)
    assert significance(0) == pytest.approx(0)
    assert 999 < significance(1000) < 1000


def test_pulls_through_the_calibration_for_hard_and_soft_spectra(toy, rng):
    responses = {NOMINAL: toy.calibration.responses("network", False)[NOMINAL]}
    calibrators = [Calibrator((0,), partial(SimulatedDetectors(responses).modulation, None))]
    along, across = [], []
    for index in np.tile([-1, 4], 150):
        drawn = events(rng, power_law(rng, 4000, index), degree=0.9)
        columns = {"stokes": 2 * np.exp(2j * drawn["phi"]), "factor": np.ones(4000)}
        sample = Sample.of([Part(drawn | columns)], calibrators, {})
        estimate = sample.band(2, 5).estimate()
        along.append((estimate.q - 0.9) / estimate.q_error)
        across.append(estimate.u / estimate.u_error)
    # Each spectrum by itself, since a fixed calibration would be too high for one and too low for the other.
    assert np.abs(np.reshape(along, (-1, 2)).mean(axis=0)).max() < 0.25
    assert np.std(along + across) == pytest.approx(1, abs=0.09)


def test_a_few_events_that_line_up_keep_an_honest_error():
    ones = np.ones(20)
    estimate, _ = estimate_of(2 * np.exp(0.2j * np.linspace(-1, 1, 20)), ones, ones / 2, ones)
    # A fully polarized source, with a modulation factor of a half.
    assert estimate.degree_error == pytest.approx(np.sqrt((2 - 0.25) / 20) / 0.5, rel=0.01)
