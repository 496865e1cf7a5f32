import numpy as np
import pytest

from benchmarks import _polarimeter as toy
from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Curve, Modulation
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.sample import Part, Sample
from densemble.polarimetry.smooth_curve import smooth_curve
from densemble.polarimetry.true_energy import unfold_polarization
from densemble.storage.columns import join, take


@pytest.fixture(scope="module")
def response():
    return toy.response(np.random.default_rng(0), 2_000_000)


def unfold(events, response, edges=toy.EDGES):
    factor = events.get("factor", np.ones(len(events["energy"])))
    return unfold_polarization(events["energy"], toy.weighted_stokes(events), factor, response, edges)


def pulls(result, truth):
    miss = result.stokes - truth
    return np.r_[miss.real, miss.imag] / np.sqrt(np.diag(result.covariance))


def sample_of(events):
    """The toy's weights are its modulations, so this sample is perfectly calibrated."""
    columns = {"stokes": 2 * np.exp(2j * events["phi"]), "factor": np.ones(len(events["phi"]))}
    perfect = Modulation(Curve(np.ones(1), np.ones(1)), np.zeros(1))
    return Sample.of([Part(events | columns)], [Calibrator((0,), lambda energy, factor: perfect)], {})


def test_unfolding_recovers_the_truth_where_measured_bins_are_biased(response):
    events = toy.detect(np.random.default_rng(1), 1_500_000, 2, toy.source_stokes)
    truth, result = toy.bin_truth(events["true_energy"]), unfold(events, response)
    assert np.abs(pulls(result, truth)).max() < 3
    counts = np.histogram(events["true_energy"], toy.EDGES)[0]
    np.testing.assert_allclose(result.events, counts, rtol=0.02)
    for index, band in enumerate([(2, 3), (3, 4)]):
        binned = sample_of(events).band(*band).estimate()
        assert abs(binned.q + 1j * binned.u - truth[index]) > 6 * binned.q_error


def test_faint_sources_with_background_have_unit_pulls(response):
    rng = np.random.default_rng(2)
    truth = toy.bin_truth(toy.detect(rng, 500_000, 2)["true_energy"])
    found = []
    for _ in range(120):
        parts = [
            toy.detect(rng, 8000, 2, toy.source_stokes),
            toy.detect(rng, 1500, 0),
            toy.detect(rng, 6000, 0),
        ]
        events = join(parts) | {"factor": np.repeat([1, 1, -0.25], [8000, 1500, 6000])}
        found.append(pulls(unfold(events, response), truth))
    assert abs(np.mean(found)) < 0.1
    assert np.std(found) == pytest.approx(1, abs=0.07)


def test_polarized_photons_beyond_the_bins_do_not_leak_in(response):
    def stokes(energy):
        return np.where((energy > 3) & (energy < 5), 0.5, 0.9j)

    events = toy.detect(np.random.default_rng(3), 500_000, 1.2, stokes)
    assert np.abs(pulls(unfold(events, response, (3, 4, 5)), 0.5)).max() < 3


def test_two_lines(response):
    events = toy.detect(np.random.default_rng(4), 1_000_000, 0, lambda energy: np.where(energy < 4, 1, -1j))
    lines = take(events, np.isin((events["true_energy"] * 10).astype(int), [34, 45]))
    assert np.abs(pulls(unfold(lines, response, (3, 4, 5)), np.array([1, -1j]))).max() < 3
    with pytest.raises(InputError, match="bin 7 to 9 keV is empty"):
        unfold(lines, response, (3, 4, 7, 9))


def test_bins_narrower_than_the_resolution_are_refused(response):
    events = toy.detect(np.random.default_rng(5), 50_000, 2)
    with pytest.raises(InputError, match=r"bin 5[.\d]* to 5[.\d]* keV makes the system ill-conditioned"):
        unfold(events, response, (2, *np.arange(5, 6.1, 0.2), 8))


def test_the_smooth_curve_follows_a_faint_source():
    rng, found = np.random.default_rng(6), []
    for _ in range(60):
        events = toy.detect(rng, 3000, 2, toy.source_stokes)
        curve = smooth_curve(sample_of(events | {"energy": events["true_energy"]}).band(2, 8), points=6)
        truth = toy.source_stokes(np.array(curve.energy))
        for estimate, true in zip(curve.estimates, truth, strict=True):
            found += [
                (estimate.q - true.real) / estimate.q_error,
                (estimate.u - true.imag) / estimate.u_error,
            ]
    assert len(found) == 720
    assert abs(np.mean(found)) < 0.15
    assert np.std(found) == pytest.approx(1, abs=0.1)
