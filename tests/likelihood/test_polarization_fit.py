import numpy as np
import pytest

from benchmarks.polarization_fit import plain_fit, simulate
from densemble.errors import InputError
from densemble.likelihood.polarization import Bootstrap, Events, Grid, fit_polarization
from densemble.likelihood.solver import ConvergenceError
from densemble.statistics.resampling import Resamples


def part(events, rows):
    return Events(*(None if values is None else values[rows] for values in vars(events).values()))


@pytest.mark.parametrize("exact", [False, True])
def test_replicates_equal_plain_fits_of_the_events(exact):
    events = simulate(np.random.default_rng(0), 20_000, (0.3, -0.6), exact)
    resamples = Resamples(20_000, [0, 5], seed=1)
    bootstrap = Bootstrap(resamples)
    for rows in (slice(7000), slice(7000, None)):
        bootstrap.add([part(events, rows)])
    expected = [plain_fit(events, counts) for counts in resamples.counts()]
    np.testing.assert_allclose(bootstrap.fit()[0], expected, atol=1e-5)


@pytest.mark.parametrize("exact", [False, True])
def test_pulls(exact):
    rng, truth = np.random.default_rng(1), (0.3, 0.4)
    fits = [fit_polarization(simulate(rng, 2000, truth, exact)) for _ in range(300)]
    pulls = np.array([(fit.stokes - truth) / np.sqrt(np.diag(fit.covariance)) for fit in fits])
    assert abs(pulls.mean()) < 0.13
    assert pulls.std() == pytest.approx(1, abs=0.09)


def test_chunks_and_the_scale_of_the_weights_change_nothing():
    events = simulate(np.random.default_rng(2), 3000, (0, 0.5), exact=False)
    scaled = Events(events.phi + np.pi, 1e-30 * events.weights)
    whole = fit_polarization(events)
    chunked = (Grid.of(part(scaled, slice(1000))) + Grid.of(part(scaled, slice(1000, None)))).fit()
    np.testing.assert_allclose(chunked.stokes, whole.stokes, atol=1e-8)
    np.testing.assert_allclose(chunked.covariance, whole.covariance, rtol=1e-6)
    assert (whole.degree, whole.angle) == pytest.approx((0.5, np.pi / 4), abs=0.08)


def test_only_the_constraint_holds_the_degree_to_one():
    events = simulate(np.random.default_rng(3), 20_000, (0.6, 0), exact=True)
    shortened = Events(events.phi, lengths=events.lengths / 2)
    assert fit_polarization(shortened).degree == pytest.approx(2 * fit_polarization(events).degree, abs=1e-4)
    held = fit_polarization(shortened, constrained=True)
    np.testing.assert_allclose(held.stokes, plain_fit(shortened, np.ones(20_000)), atol=1e-5)
    assert held.degree == pytest.approx(1)


def test_hopeless_fits_raise():
    with pytest.raises(ConvergenceError):
        fit_polarization(Events(np.array([0.1, 0.2, 0.3])))
    with pytest.raises(InputError, match="no event has any weight"):
        fit_polarization(Events(np.arange(5.0), np.zeros(5)))
    with pytest.raises(InputError, match="event 1"):
        Events(np.array([0, np.nan]))
