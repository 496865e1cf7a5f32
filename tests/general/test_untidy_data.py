"""Labels that are rounded, tied, gapped or long-tailed, and inputs that are wild."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from densemble.general.ensemble import average_prior
from densemble.general.network import MemberNetwork
from densemble.general.settings import Member
from densemble.general.wild_inputs import are_wild, input_limits
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import posterior_columns, posterior_stamp, read_posteriors
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.likelihood.sample import FitSample
from densemble.storage.formats import Format
from densemble.storage.parquet import write_columns

GAUSSIAN = Model(density="gaussian")


def posteriors_of(rng, labels, prior):
    """For noise of 10, under a Gaussian prior of 30."""
    location = 0.9 * rng.normal(labels, 10)[:, None]
    return Posteriors("gaussian", prior, 0 * location + 1, location, 0 * location + np.sqrt(90))


def with_dips(labels):
    """A histogram whose bins hold six or seven whole numbers."""
    shares = np.histogram(labels, 40, (-130, 130))[0] / len(labels)
    return Prior(kind="scalar", marginals=[{"low": -130, "high": 130, "shares": shares.tolist()}])


def test_the_prior_of_whole_numbers_has_no_comb():
    labels = np.random.default_rng(0).normal(0, 30, 50_000).round()
    points = np.linspace(-60, 60, 500)
    assert Prior.of(labels).density(points[:, None]) == pytest.approx(stats.norm.pdf(points, 0, 30), rel=0.05)
    assert Prior.of(labels).marginals[0].resolution == 0.5


def test_the_prior_follows_the_bulk_of_labels_with_a_long_tail():
    law = stats.lognorm(1.5)
    points = law.ppf(np.linspace(0.2, 0.99, 30))
    prior = Prior.of(law.rvs(50_000, np.random.default_rng(1)))
    assert prior.density(points[:, None]) == pytest.approx(law.pdf(points), rel=0.15)


def test_new_and_stored_posteriors_lose_the_dips_that_a_fit_could_collapse_into(tmp_path):
    rng = np.random.default_rng(2)
    labels = rng.normal(0, 30, 30_000).round()
    sample = posteriors_of(rng, rng.normal(20, 6, 3000).round(), with_dips(labels))
    points = np.linspace(-40, 40, 200)[:, None]
    smooth = stats.norm.pdf(points[:, 0], 0, 30)
    assert sample.prior.density(points) != pytest.approx(smooth, rel=0.05)
    averaged = replace(sample, prior=average_prior(posteriors_of(rng, labels, sample.prior)))
    path = tmp_path / "old.parquet"
    write_columns(path, posterior_columns("y", sample), Format("posteriors", 1), posterior_stamp("y", sample))
    for posteriors in (averaged, read_posteriors(path)[0]):
        assert posteriors.prior.density(points) == pytest.approx(smooth, rel=0.05)
        assert fit_density(GAUSSIAN, FitSample(posteriors=posteriors)).values == pytest.approx(
            [20, 6], abs=0.8
        )


def test_wild_values_are_told_from_long_tails_rare_flags_and_small_counts():
    rng, rows = np.random.default_rng(3), 5000
    columns = [
        rng.normal(5, 1, rows),
        rng.exponential(1, rows),
        rng.random(rows) < 0.01,
        rng.poisson(0.3, rows),
    ]
    inputs = np.column_stack([*columns, np.ones(rows)]).astype(np.float32)
    inputs[[7, 70], 0], inputs[700, 1] = [-999, 58], 3e38
    assert np.flatnonzero(are_wild(inputs, input_limits(inputs))).tolist() == [7, 70, 700]


def test_a_senseless_value_is_replaced_unless_it_is_common_enough_to_learn_from():
    inputs = np.random.default_rng(5).normal(0, 1, (5000, 2)).astype(np.float32)
    inputs[:3, 0] = inputs[:100, 1] = 999
    member = Member(network={"kind": "mlp"}, output="softmax", components=1, training={"steps": 1})
    network = MemberNetwork(member, (2,), Prior(kind="class", shares=[0.5, 0.5]))
    network.body = torch.nn.Identity()
    network.adapt(inputs)
    seen = network({"inputs": torch.tensor(inputs)})["raw"].numpy()
    assert abs(seen[0, 0]) < 0.1 and seen[0, 1] > seen[100:, 1].max() + 1 and seen[100:].std() > 0.8


def test_a_bright_source_in_every_image_is_not_wild_but_one_hot_pixel_is():
    images = np.random.default_rng(4).normal(0, 1, (500, 12, 12)).astype(np.float32)
    images[:, 5, 5] += 100
    images[3, 0, 0] = 1e6
    assert np.flatnonzero(are_wild(images, input_limits(images))).tolist() == [3]
