import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from densemble.ensemble.array_networks import ResNet
from densemble.ensemble.heads import linear_bias
from densemble.ensemble.posterior_heads import GaussianMixture, StudentT, VonMisesMixture
from densemble.errors import InputError
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior


def raw_for(head, label):
    return torch.tensor(np.random.default_rng(1).normal(size=(len(label), head.outputs)))


def parts_and_loss(head, label):
    raw = raw_for(head, label)
    return {k: v.numpy() for k, v in head.posterior(raw).items()}, head.loss(raw, torch.tensor(label)).numpy()


LABELS = np.random.default_rng(0).normal(size=(20, 2))


def test_the_mixture_s_loss_and_moments_are_those_of_its_posterior_cut_to_the_support():
    head, labels = GaussianMixture([(-1, 2)], 3), LABELS[:, :1].clip(-1, 2)
    parts, loss = parts_and_loss(head, labels)
    weight, location, scale = parts["weight"], parts["location"][..., 0], parts["scale"][..., 0]

    def density(y):
        return (weight * stats.norm.pdf(y, location, scale)).sum(axis=1)

    mass, first, second = integrate.quad_vec(lambda y: np.outer([1, y, y * y], density(y)), -1, 2)[0]
    inside = mass > np.exp(-2)
    assert (loss + np.log(2 * np.pi) / 2)[inside] == pytest.approx(-np.log(density(labels) / mass)[inside])
    assert head.mean(raw_for(head, labels))[:, 0].numpy() == pytest.approx(first / mass)
    prior = Prior(kind="scalar", marginals=[{"low": -1, "high": 2, "shares": [1]}])
    stored = Posteriors("gaussian", prior, weight, location, scale)
    assert stored.mean == pytest.approx(first / mass)
    assert stored.sigma**2 == pytest.approx(second / mass - (first / mass) ** 2)


def test_student_s_loss_is_that_of_the_posterior_that_it_reports():
    parts, loss = parts_and_loss(StudentT(2), LABELS)
    each = stats.t.logpdf(LABELS, parts["dof"], parts["location"][:, 0], parts["scale"][:, 0])
    assert loss == pytest.approx(-each.sum(axis=1))


def test_von_mises_loss_is_that_of_the_posterior_that_it_reports():
    angles = LABELS[:, :1]
    parts, loss = parts_and_loss(VonMisesMixture(2), np.c_[np.cos(angles), np.sin(angles)])
    each = stats.vonmises.logpdf(angles, parts["scale"] ** -2, parts["location"])
    assert loss + np.log(2 * np.pi) == pytest.approx(-special.logsumexp(each, axis=1, b=parts["weight"]))


def test_the_penalty_sees_offset_and_shrinkage_but_not_noise():
    label, noise = torch.randn(2, 100_000, 1, generator=torch.Generator().manual_seed(0))
    assert linear_bias(0.7 * label + 0.2 + noise, label).item() == pytest.approx(0.3**2 + 0.2**2, abs=0.01)


@pytest.mark.parametrize(
    ("shape", "dimensions"), [((9,), 1), ((2, 9), 1), ((9, 2), 1), ((9, 7), 2), ((9, 7, 3), 2)]
)
def test_a_resnet_s_answer_does_not_depend_on_the_rest_of_its_batch(shape, dimensions):
    network, inputs = ResNet(shape, 5, dimensions, 4, [1, 1]).train(), torch.randn(6, *shape)
    assert torch.allclose(network(inputs)[:2], network(inputs[:2]), atol=1e-5)
    assert network(inputs).shape == (6, 5)


def test_a_resnet_refuses_examples_with_other_axes():
    with pytest.raises(InputError, match=r"shape \(9,\); set inputs.shape"):
        ResNet((9,), 5, 2, 4, [1])
