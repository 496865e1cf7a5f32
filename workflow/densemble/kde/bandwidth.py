"""The choice of bandwidths: a scan of one overall scale, then gradient ascent or simulated annealing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import optimize

from densemble.errors import InputError
from densemble.kde import kernel
from densemble.kde.axes import Axis
from densemble.kde.held_out import HeldOutLikelihood, squared_error
from densemble.kde.sample import StandardSample, standardise
from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.statistics.sums import effective_events

MIN_POINTS_PER_LEAF = 50
_SCAN = np.log(2) * np.arange(1, -14, -0.5)
_PILOT_POINTS = 2048
# One-axis kernel values in one evaluation of the likelihood: about a second's work.
_WORK = 1.5e9
# Ties that shrink the bandwidth below this share of its tie-free value are copies, not chance.
_HARMLESS_SHRINKAGE = 0.85
# A kernel whose σ is 0.6 rounding steps shows no ripple from the lattice (under 1%).
_LEAST_SIGMA_IN_STEPS = 0.6
# At a σ of 0.4 periods a wrapped kernel is flat, and a wider one changes nothing.
_MOST_SIGMA_IN_REPEATS = 0.4


class Search(Settings):
    """How to choose bandwidths. The fields are parameters of `ClaraKDE`, and described there."""

    gamma: float = Field(ge=0, le=100)
    folds: int | None = Field(ge=2, le=1000)
    optimizer: Literal["gradient", "annealing"] | None
    floor: float = Field(gt=0, lt=1)
    validation_points: int = Field(ge=100)
    random_state: int


@dataclass(frozen=True)
class Choice:
    """Half-widths for the whole sample and for each leaf, and the mean held-out log-density they reach."""

    overall: np.ndarray
    local: np.ndarray
    score: float
    ties_left_out: bool


def choose_bandwidths(
    points: np.ndarray, weights: np.ndarray, leaves: np.ndarray, axes: Sequence[Axis], search: Search
) -> Choice:
    """Maximise the held-out likelihood. `leaves` numbers the points' leaves; all 0 gives one bandwidth."""
    if search.optimizer == "gradient" and search.gamma < 1:
        raise InputError("the likelihood has no gradient for gamma below 1; choose the annealing optimizer")
    sample = standardise(points, np.abs(weights), axes)
    _check_leaves(weights, leaves)
    climber = _Climber(sample, search)
    one_leaf = np.zeros(len(sample.points), dtype=np.int64)

    # Leaving out identical rows together is safe whatever made them. Plain leave-one-out is a little
    # more efficient where they are chance ties of rounded values, so it is preferred where it agrees.
    ties_left_out = bool(sample.groups[-1] < sample.rows[-1])
    pilot = climber.likelihood(one_leaf, ties_left_out, _PILOT_POINTS)
    overall, score = climber.climb(pilot, climber.scan(pilot))
    scored = climber.affordable_points(overall)
    if min(scored, len(sample.points)) > _PILOT_POINTS:
        overall, score = climber.climb(climber.likelihood(one_leaf, ties_left_out, scored), overall)
    if ties_left_out:
        plain, plain_score = climber.climb(climber.likelihood(one_leaf, False, scored), overall)
        if (plain - overall).min() > np.log(_HARMLESS_SHRINKAGE):
            overall, score, ties_left_out = plain, plain_score, False

    local = np.tile(overall, leaves.max() + 1)
    if leaves.any():
        local, score = climber.climb(climber.likelihood(leaves[sample.order], ties_left_out, scored), local)
    widening = 1.0
    if weights.min() < 0:
        # A likelihood cannot judge a density that may be negative. It gave the proportions, from the weights'
        # sizes, and the squared error gives their common scale.
        widening = climber.least_squares_factor(np.sign(weights[sample.order]), overall)
    return Choice(
        np.exp(overall) * sample.spread * widening,
        np.exp(local).reshape(-1, len(axes)) * sample.spread * widening,
        score - float(np.log(sample.spread).sum()),
        ties_left_out,
    )


def _check_leaves(weights: np.ndarray, leaves: np.ndarray) -> None:
    for leaf in range(leaves.max() + 1 if leaves.any() else 0):
        inside = weights[leaves == leaf]
        count = effective_events(inside) if inside.any() else 0
        if count < MIN_POINTS_PER_LEAF:
            raise InputError(
                f"leaf {leaf} of the local bandwidths holds {count:.0f} effective points, "
                f"and each needs {MIN_POINTS_PER_LEAF}; use fewer splits"
            )


class _Climber:
    """Searches in log h, in the sample's standard units."""

    def __init__(self, sample: StandardSample, search: Search) -> None:
        self._sample, self._search = sample, search
        dimensions, per_sigma = len(sample.axes), kernel.half_width_per_sigma(search.gamma)
        reference = kernel.reference_half_width(np.ones(dimensions), sample.effective_points, search.gamma)
        least = np.maximum(reference * np.exp(_SCAN[-1]), _LEAST_SIGMA_IN_STEPS * per_sigma * sample.steps)
        flat = _MOST_SIGMA_IN_REPEATS * per_sigma * np.array([axis.repeat for axis in sample.axes])
        most = np.minimum(flat, per_sigma * np.ptp(sample.points, axis=0) * 2)
        self._reference, self._least, self._most = np.log([reference, least, np.maximum(most, 1.01 * least)])
        # About the inverse of the likelihood's curvature in log h, so that first steps have a sane length.
        self._stiffness = sample.effective_points ** (4 / (4 + dimensions)) / 10

    def likelihood(self, leaves: np.ndarray, by_groups: bool, most: int) -> HeldOutLikelihood:
        sample, search = self._sample, self._search
        labels = sample.groups if by_groups else sample.rows
        if search.folds:
            labels = (named_rng(search.random_state, "folds").permutation(labels[-1] + 1) % search.folds)[
                labels
            ]
        most = min(most, search.validation_points)
        return HeldOutLikelihood(sample, labels, leaves, by_groups, search.gamma, search.floor, most)

    def affordable_points(self, log_widths: np.ndarray) -> int:
        """How many points to score. Wide kernels are costly, and smooth enough for fewer points to judge."""
        spans = 2 * np.exp(log_widths)
        # A Gaussian's points have as many neighbours as if they filled 2√π standard units evenly.
        neighbours = len(self._sample.points) * np.minimum(spans / (2 * np.sqrt(np.pi)), 1).prod()
        images = 1 + spans / [axis.high - axis.low for axis in self._sample.axes]
        return max(int(_WORK / max(neighbours * images.sum(), 1)), _PILOT_POINTS)

    def least_squares_factor(self, signs: np.ndarray, log_widths: np.ndarray) -> float:
        steps = np.log(2) * np.arange(-0.5, 4, 0.25)
        trials = np.clip(log_widths + steps[:, None], self._least, self._most)
        scored = self.affordable_points(log_widths + 1)
        errors = [squared_error(self._sample, signs, np.exp(x), self._search.gamma, scored) for x in trials]
        return float(np.exp((trials[np.argmin(errors)] - log_widths).min()))

    def scan(self, likelihood: HeldOutLikelihood) -> np.ndarray:
        """The best multiple of the reference bandwidths: the likelihood can have several maxima."""
        trials = np.unique(np.clip(self._reference + _SCAN[:, None], self._least, self._most), axis=0)
        return max(trials[::-1], key=likelihood.value)

    def climb(self, likelihood: HeldOutLikelihood, start: np.ndarray) -> tuple[np.ndarray, float]:
        least, most = np.resize(self._least, len(start)), np.resize(self._most, len(start))
        if self._search.optimizer == "annealing" or self._search.gamma < 1:
            found = optimize.dual_annealing(
                lambda x: -self._stiffness * likelihood.value(x),
                optimize.Bounds(np.maximum(least, start - 3), np.minimum(most, start + 1.5)),
                x0=start,
                initial_temp=1.0,
                no_local_search=True,
                maxfun=150 * len(start),
                seed=named_rng(self._search.random_state, "annealing"),
            )
        else:

            def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
                value, gradient = likelihood.value_and_gradient(x)
                return -self._stiffness * value, -self._stiffness * gradient

            options = {"gtol": 2e-4, "ftol": 1e-10, "maxfun": 200}
            bounds = optimize.Bounds(least, most)
            found = optimize.minimize(loss, start, jac=True, bounds=bounds, options=options)
        return found.x, -float(found.fun) / self._stiffness
