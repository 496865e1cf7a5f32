import numpy as np
import pytest
from scipy import sparse, stats

from densemble.statistics.resampling import Resamples


@pytest.mark.parametrize(("pool", "size"), [(1, 3), (7, 100_001), (5000, None)])
def test_each_replicate_draws_its_size(pool, size):
    assert (Resamples(pool, range(40), 0, size).counts().sum(axis=1) == (size or pool)).all()


def test_counts_are_multinomial():
    counts = Resamples(5000, range(300), seed=0).counts()
    seen = np.bincount(counts.ravel().clip(max=6))
    expected = np.append(stats.binom.pmf(range(6), 5000, 1 / 5000), stats.binom.sf(5, 5000, 1 / 5000))
    assert stats.chisquare(seen, expected * counts.size).pvalue > 1e-3
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-3
    assert counts[:, :2500].sum(axis=1).std() == pytest.approx(np.sqrt(5000) / 2, rel=0.12)
    assert np.abs(np.corrcoef(counts) - np.eye(300)).max() < 5 / np.sqrt(5000)


def test_a_replicate_depends_on_neither_the_others_nor_the_chunks():
    counts = Resamples(5000, range(40), seed=3).counts()
    some = Resamples(5000, [39, 2], seed=3)
    matrix = sparse.random_array((5000, 4), density=0.5, format="csr", rng=0)
    total = sum(some.sums([matrix[low:high]], low)[0] for low, high in [(0, 3), (3, 4100), (4100, 5000)])
    np.testing.assert_allclose(total, counts[[39, 2]] @ matrix)
    assert (Resamples(5000, [2], seed=4).counts() != counts[2]).any()


def test_sums_of_more_replicates_than_one_group():
    resamples = Resamples(9000, range(403), seed=3)
    matrices = [sparse.random_array((9000, width), density=0.5, format="csr", rng=0) for width in (2, 5)]
    for total, matrix in zip(resamples.sums(matrices), matrices, strict=True):
        np.testing.assert_allclose(total, resamples.counts() @ matrix)
