import numpy as np
import pytest

from densemble.statistics.sums import effective_events, harmonic_sums, weighted_sums


def test_means_and_covariance_by_hand():
    sums = weighted_sums(np.array([[1.0], [4.0]]), np.array([2.0, 1.0]))
    assert (sums.mean[0], sums.effective_events) == pytest.approx((2, 9 / 5))
    assert sums.covariance[0, 0] == pytest.approx((4 * 1 + 1 * 4) / 9)
    assert effective_events(np.zeros(3)) == 0


def test_chunks_add_and_a_background_subtracts():
    rng = np.random.default_rng(0)
    phi, weights = rng.uniform(0, 6, 100), rng.random(100)
    parts = harmonic_sums(phi[:60], weights[:60]) + harmonic_sums(phi[60:], weights[60:]).scaled(-0.3)
    whole = harmonic_sums(phi, weights * np.repeat([1, -0.3], [60, 40]))
    np.testing.assert_allclose(parts.mean, whole.mean)
    np.testing.assert_allclose(parts.covariance, whole.covariance)


def test_errors_match_the_scatter():
    rng = np.random.default_rng(1)
    samples = [harmonic_sums(rng.vonmises(1, 2, 500), rng.exponential(size=500), (1, 2)) for _ in range(600)]
    scatter = np.cov([sums.mean for sums in samples], rowvar=False)
    np.testing.assert_allclose(
        np.mean([sums.covariance for sums in samples], 0), scatter, atol=0.12 * scatter.max()
    )
