"""The optima of a likelihood that may have several: from many starts, or from nested sampling."""

import math
import warnings
from collections.abc import Iterable

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density
from densemble.likelihood.limits import Limits
from densemble.likelihood.problem import Minimiser, Objective
from densemble.likelihood.solver import ConvergenceError, Solution
from densemble.statistics.seeds import named_rng


def scattered_starts(density: Density, limits: Limits, count: int, seed: int) -> np.ndarray:
    """A Latin hypercube between the bounds, or within the density's reach where there is none."""
    rng = named_rng(seed, "starts")
    places = (np.argsort(rng.random((count, len(limits.start))), axis=0) + 0.5) / count
    bounded = np.isfinite(limits.lower) & np.isfinite(limits.upper)
    low = np.where(bounded, limits.lower, np.maximum(limits.lower, limits.start - 2 * density.reach))
    high = np.where(bounded, limits.upper, np.minimum(limits.upper, limits.start + 2 * density.reach))
    return low + places * (high - low)


def nested_starts(objective: Objective, limits: Limits, seed: int) -> np.ndarray:
    """Posterior draws under a flat prior between the bounds, tempered so that minor optima survive."""
    try:
        from dynesty import NestedSampler
    except ImportError:
        raise InputError("nested sampling needs dynesty: pip install dynesty") from None
    if not np.isfinite(limits.upper - limits.lower).all():
        raise InputError("nested sampling needs a lower and an upper bound on every parameter")
    free, events = limits.upper > limits.lower, min(objective.effective_events, 30 * len(limits.start))

    def placed(cube: np.ndarray) -> np.ndarray:
        z = limits.lower.copy()
        z[free] += cube * (limits.upper - limits.lower)[free]
        return z

    def log_likelihood(cube: np.ndarray) -> float:
        value = objective(placed(cube)).value
        return -events * value if np.isfinite(value) else -np.inf

    rng, size = named_rng(seed, "nested"), int(free.sum())
    with warnings.catch_warnings():
        # The sampler only proposes starts, so its remarks on efficiency and on the evidence do not matter.
        warnings.simplefilter("ignore")
        sampler = NestedSampler(
            log_likelihood, lambda cube: cube, size, 20 * (size + 1), bootstrap=0, rstate=rng
        )
        sampler.run_nested(dlogz=1.0, maxcall=2_000 * size, print_progress=False)
    draws = sampler.results.samples
    picks = np.linspace(len(draws) // 4, len(draws) - 1, 24).astype(int)
    return np.array([placed(cube) for cube in draws[picks]])


def local_optima(
    minimise: Minimiser,
    objective: Objective,
    density: Density,
    starts: Iterable[np.ndarray],
    nearby: bool = False,
) -> list[Solution]:
    """The distinct optima that the starts lead to, best first. Raises if no start converges."""
    found: list[Solution] = []
    failure = ConvergenceError("the fit did not converge: the likelihood is zero at every start")
    for start in starts:
        # Once there is an answer, a start that wanders is not worth following far.
        steps = 30 if found else 200
        if np.isfinite(objective(start).value):
            try:
                found.append(minimise(objective, start, nearby, steps=steps))
            except ConvergenceError as error:
                failure = ConvergenceError(
                    f"{error}; the density may not suit the data, or needs bounds or starts"
                )
    if not found:
        raise failure
    distinct: list[Solution] = []
    # Of equally good optima, such as a width and its negative, the one nearest the start comes first.
    first = minimise.limits.start
    for solution in sorted(
        found, key=lambda each: each.objective + 1e-10 * np.log1p(math.dist(each.x, first))
    ):
        if not any(_same(density, solution.x, other.x) for other in distinct):
            distinct.append(solution)
    return distinct


def _same(density: Density, z: np.ndarray, other: np.ndarray) -> bool:
    if np.allclose(z, other, rtol=1e-3, atol=1e-3):
        return True
    values, slopes = density.reported(z)
    return bool(
        (
            np.abs(density.wrapped(density.reported(other)[0] - values)) <= 1e-3 * np.abs(slopes).sum(axis=1)
        ).all()
    )
