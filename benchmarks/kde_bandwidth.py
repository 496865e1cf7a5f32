"""The choice of bandwidths: its time against statsmodels', and gradient ascent against simulated annealing.

The sample is a mixture of two Gaussians. `error` is the integrated squared error of the estimate over the
integral of the squared truth, so lower is better.
"""

import numpy as np
from scipy import stats
from statsmodels.nonparametric.kernel_density import KDEMultivariate

from benchmarks._timing import one_thread, time_call
from densemble.kde.density import ClaraKDE

CLOCK = "CPU seconds on one thread"
_PEAKS = [
    stats.multivariate_normal([0, 0, 0], np.square([1, 3, 0.5])),
    stats.multivariate_normal([2, 1, 0], np.square([0.5, 3, 1])),
]


def _draw(rng, size):
    return np.concatenate([peak.rvs(size // 2, rng) for peak in _PEAKS])


def _error(density):
    places = _draw(np.random.default_rng(1), 4000)
    truth = np.mean([peak.pdf(places) for peak in _PEAKS], axis=0)
    # Points far in the tails would make this estimate of the integral noisy, and add nothing to it.
    kept = truth > 1e-3 * truth.max()
    return np.sum((density(places[kept]) - truth[kept]) ** 2 / truth[kept]) / truth.sum()


def _ours(method, points, **parameters):
    timing = time_call(lambda: ClaraKDE(**parameters).fit(points))
    model = timing.result
    row = {"method": method, "points": len(points), "s": timing.cpu, "error": _error(model.density)}
    return row | {"held-out log-density": f"{model.held_out_score_:.5f}"}


@one_thread()
def run():
    rng = np.random.default_rng(0)
    ClaraKDE().fit(_draw(rng, 100))
    small, medium, large = (_draw(rng, size) for size in (1000, 10_000, 100_000))
    peer = time_call(lambda: KDEMultivariate(small, "ccc", bw="cv_ml"))
    flat = time_call(lambda: ClaraKDE(bounds=dict.fromkeys(range(3), (0, 1))).fit(rng.random(large.shape)))
    return [
        {"method": "statsmodels", "points": 1000, "s": peer.cpu, "error": _error(peer.result.pdf)},
        _ours("gradient", small),
        _ours("annealing", small, optimizer="annealing"),
        _ours("gradient", medium),
        _ours("annealing", medium, optimizer="annealing"),
        _ours("gradient, 10 folds", medium, folds=10),
        _ours("gradient, 8 local leaves", medium, splits=2),
        _ours("gradient", large),
        {"method": "gradient, flat between walls (the costliest case)", "points": len(large), "s": flat.cpu},
    ]
