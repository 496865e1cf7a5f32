import numpy as np
import pytest
import torch
from scipy import stats

from densemble.ensemble.combine import combine_angles
from densemble.ensemble.heads import DirectionClasses, GaussianDirection, VonMises


def unit_vectors(angles):
    return torch.tensor(np.stack([np.cos(angles), np.sin(angles)], axis=1))


@pytest.mark.parametrize("concentration", [0.01, 1.0, 30.0, 5000.0])
def test_von_mises_loss_is_scipys_density(concentration):
    angles = np.linspace(-3, 3, 7)
    raw = concentration * unit_vectors(np.full(7, 0.4))
    expected = -stats.vonmises.logpdf(angles, concentration, loc=0.4) - np.log(2 * np.pi)
    np.testing.assert_allclose(VonMises().loss(raw, unit_vectors(angles)), expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("head", [VonMises(), GaussianDirection()])
def test_the_loss_is_least_at_the_mean_vector_even_for_a_skewed_sample(head):
    rng = np.random.default_rng(0)
    labels = unit_vectors(np.concatenate([rng.normal(3, 0.2, 600), rng.normal(-2, 1.0, 400)]))
    raw = torch.full((1, head.outputs), 0.3, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([raw], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = head.loss(raw.expand(len(labels), -1), labels).mean()
        value.backward()
        return value

    optimizer.step(loss)
    direction, _, length = head.predict(raw.detach())
    np.testing.assert_allclose(direction[0] * length, labels.mean(0), atol=1e-4)


def test_the_classifier_predicts_the_centre_of_the_sector_that_it_is_taught():
    head, label = DirectionClasses(), unit_vectors(np.radians([-179.0]))
    raws = 20 * torch.eye(36, dtype=torch.float64)
    best = raws[head.loss(raws, label.expand(36, -1)).argmin()]
    np.testing.assert_allclose(head.predict(best[None])[0], unit_vectors(np.radians([-175.0])), atol=1e-6)


def test_members_are_averaged_on_the_circle():
    members = [
        (np.array([sign * (np.pi / 2 - 0.1)]), np.array([sigma]), np.array([0.5]))
        for sign, sigma in [(1, 0.3), (-1, 0.4)]
    ]
    combined = combine_angles(members, period=np.pi)
    assert abs(combined.angle[0]) == pytest.approx(np.pi / 2)
    assert combined.aleatoric[0] == pytest.approx(np.sqrt(0.125))
    assert combined.epistemic[0] == pytest.approx(2 * np.sin(0.1))  # the chord of 0.2 rad
    assert combined.total[0] == pytest.approx(np.sqrt(0.125 + 4 * np.sin(0.1) ** 2))
    assert combined.posterior_length[0] == pytest.approx(0.5 * np.cos(0.2))
