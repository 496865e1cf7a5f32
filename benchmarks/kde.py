"""Exact kernel sums against KDEpy's TreeKDE and scikit-learn's KernelDensity, each with its tree's build.

The peers get a radial Epanechnikov kernel of the same half-width. Its ball lies inside the Clara kernel's
box, so they sum fewer points. They are timed on a subset of the evaluation points, and their time for those
(but not for the build) is scaled up.
"""

import time

import numpy as np
from KDEpy import TreeKDE
from sklearn.neighbors import KernelDensity

from benchmarks._timing import one_thread, time_call
from densemble.kde import kernel
from densemble.kde.density import ClaraKDE

CLOCK = "CPU seconds on one thread"
_PLACES = 100_000
_SUBSET = 400


def _kdepy(points, places, half_width):
    """It builds its tree in every evaluation, so the build is timed by evaluating one point."""
    model = TreeKDE("epa", bw=half_width / np.sqrt(5)).fit(points)
    build = time_call(lambda: model.evaluate(places[:1], eps=1e-12)).cpu
    subset = time_call(lambda: model.evaluate(places, eps=1e-12))
    return build + (subset.cpu - build) * _PLACES / len(places), subset.result


def _scikit_learn(points, places, half_width):
    model = KernelDensity(kernel="epanechnikov", bandwidth=half_width, breadth_first=False)
    build = time_call(lambda: model.fit(points)).cpu
    subset = time_call(lambda: model.score_samples(places))
    return build + subset.cpu * _PLACES / len(places), np.exp(subset.result)


def _case(dimensions, size, narrowing):
    rng = np.random.default_rng(0)
    points, places = rng.normal(size=(size, dimensions)), rng.normal(size=(_PLACES, dimensions))
    half_width = narrowing * kernel.reference_half_width(np.ones(dimensions), size, 4)[0]
    start = time.process_time()
    ClaraKDE(half_width).fit(points).density(places)
    ours = time.process_time() - start
    # A narrow kernel's points are cheap, and KDEpy's time for few of them would drown in that of its build.
    subset = places[: round(_SUBSET / narrowing**2)]
    (kdepy, first), (scikit_learn, second) = (
        peer(points, subset, half_width) for peer in (_kdepy, _scikit_learn)
    )
    np.testing.assert_allclose(first, second, rtol=1e-5, atol=1e-9)
    return {
        "dimensions": dimensions,
        "points": size,
        "half-width": half_width,
        "densemble s": ours,
        "KDEpy s": kdepy,
        "scikit-learn s": scikit_learn,
        "times faster": min(kdepy, scikit_learn) / ours,
    }


@one_thread()
def run():
    warm_up = np.linspace(0, 1, _PLACES)
    ClaraKDE(0.1).fit(warm_up).density(warm_up)
    return [
        _case(d, size, narrowing)
        for d in (1, 2, 3, 5)
        for size in (100_000, 1_000_000)
        for narrowing in (1, 0.4)
    ]
