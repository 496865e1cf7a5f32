"""The solution on cells that are narrower than the resolution, under a prior that the truth is smooth.

The unknowns θ are, in each cell, the logarithm of truth over simulation, and the relative amplitude of each
term. The estimate is the posterior's mode. What the prior, not the data, decides is counted as a bias.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from densemble.unfolding.basis import Function
from densemble.unfolding.design import Design
from densemble.unfolding.inversion import IllPosedError
from densemble.unfolding.settings import Unfolding
from densemble.unfolding.smoothness import choose_prior, correlations, trend
from densemble.unfolding.solution import Smoothing, Solution, luminosity_ratio, refuse_cells
from densemble.unfolding.sums import System

# Prior variances: of the overall level and of each outside cell's, in the logarithm, and of a term's level.
_LEVEL, _TERM_LEVEL = 4.0, 0.5
_ROUNDS, _MOST_STEPS = 2, 200
_MISSING_EVENTS = 3
_FEWEST_EVENTS = 1e-4  # in a cell, which keeps its logarithm finite


class _Linearised(NamedTuple):
    residual: np.ndarray
    slopes: np.ndarray  # by equation, function and cell
    noise: np.ndarray
    data_variance: np.ndarray


def solve_regularised(
    design: Design, system: System, functions: Sequence[Function], settings: Unfolding
) -> Solution:
    """Solve on these `functions`: the constant, then terms."""
    # On matrices this small, BLAS threads mostly wait for one another, above all on a busy machine.
    with threadpool_limits(1, "blas"):
        return _solved(_Problem(design, system, functions, settings))


def _solved(problem: "_Problem") -> Solution:
    shapes, baselines = correlations(problem.places), problem.baselines()
    mean, fixed = baselines[0]
    pilot = problem.padded(shapes[len(shapes) // 2 - 1])  # of middling length and smoothness
    priors = [fixed + pilot]
    priors += [_TERM_LEVEL + 0.01 * pilot] * (len(problem.functions) - 1)
    theta = problem.mode(problem.start(mean), mean, priors, 0.1)
    for rounds in range(1, _ROUNDS + 1):
        mean, priors, cautious = _chosen_priors(problem, theta, shapes, baselines, priors)
        theta = problem.mode(theta, mean, priors, 1e-3 if rounds == _ROUNDS else 0.1)
    return problem.solution(theta, priors, cautious)


def _chosen_priors(
    problem: "_Problem",
    theta: np.ndarray,
    shapes: list[np.ndarray],
    baselines: list[tuple[np.ndarray, np.ndarray]],
    priors: list[np.ndarray],
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """The yields' prior given that of the terms, then the reverse, on the problem as linearised at θ."""
    at, inner = problem.linearised(theta), len(problem.places)
    of_yields, of_terms = at.slopes[:, :1], at.slopes[:, 1:]
    candidates = []
    for mean, fixed in baselines:
        residual = at.residual + np.tensordot(at.slopes, theta - problem.start(mean))
        noise = at.noise + _spread(at.slopes, [fixed, *priors[1:]])
        candidates.append(
            (choose_prior(shapes, of_yields[..., :inner], noise, residual), mean, fixed, residual)
        )
    best, mean, fixed, residual = max(candidates, key=lambda candidate: candidate[0].log_evidence)
    chosen, terms = [fixed + problem.padded(best.covariance)], of_terms.shape[1]
    cautious = [fixed + problem.padded(best.cautious)]
    if terms:
        level = _TERM_LEVEL * problem.levels
        noise = at.noise + _spread(at.slopes, chosen + [level] * terms)
        best = choose_prior(shapes, of_terms[..., :inner], noise, residual)
        chosen += [level + problem.padded(best.covariance)] * terms
        cautious += [level + problem.padded(best.cautious)] * terms
    return mean, chosen, cautious


def _spread(slopes: np.ndarray, priors: list[np.ndarray]) -> np.ndarray:
    """J P Jᵀ, for a prior of each function."""
    return np.sum(
        [part @ prior @ part.T for part, prior in zip(slopes.transpose(1, 0, 2), priors, strict=True)], 0
    )


class _Problem:
    def __init__(
        self, design: Design, system: System, functions: Sequence[Function], settings: Unfolding
    ) -> None:
        self.design, self.system = design, system
        inner, measured_inner = len(design.ratio.cells), len(design.test.cells)
        generated, counts = system.projection[:, 0, :, 0].sum(axis=0), system.response[:, 0, :, 0]
        reported = system.projection[: len(design.report.cells), 0, :, 0].sum(axis=1)
        refuse_cells(design.report, reported <= 0, "is empty: no simulated event is generated in it")
        subtract = settings.background == "subtract"
        self.cells = np.flatnonzero(generated[: inner if subtract else None] > 0)
        used = counts[:, self.cells].sum(axis=1) > 0
        used[measured_inner:] &= design.sidebands
        self.functions = np.array([design.ratio.functions.index(function) for function in functions])
        self.equations = np.outer(used, np.isin(np.arange(design.test.shape[1]), self.functions))
        self._measured_cell, row = np.nonzero(self.equations)
        self._constant, self._size = row == 0, design.test.typical_size[row] ** 2
        self.background, self.luminosity = np.zeros(self.equations.shape), 0.0
        if subtract:
            self.background = system.response[:, :, inner:, 0].sum(axis=2)
            self.luminosity = luminosity_ratio(settings, counts[used, inner:].sum() / counts[used].sum())
        self._response = system.response[self.equations][:, self.cells][:, :, self.functions].transpose(
            0, 2, 1
        )
        self._counts, self._generated = np.abs(counts[:, self.cells]), generated[self.cells]
        accepted, squares = self._counts.sum(axis=0), system.accepted_squares[self.cells]
        self._accepted = accepted
        self._weight = np.where(
            squares > 0, squares / np.maximum(accepted, 1e-300), squares.sum() / accepted.sum()
        )
        self._seen, self._seen_squares = system.data[:, 0], np.diag(system.data_squares[:, 0, :, 0])
        if not self._seen[used].sum() > 0:
            raise IllPosedError(
                "no data are measured where the simulation is; check the columns and their units"
            )
        telling = np.flatnonzero((self._seen > 0) & (self._seen**2 >= 0.99 * self._seen_squares))
        self._data_weight = np.full(len(used), self._seen_squares.sum() / np.abs(self._seen).sum())
        if len(telling):
            self._data_weight = np.interp(
                np.arange(len(used)), telling, self._seen_squares[telling] / self._seen[telling]
            )
        self._floor = np.log(_FEWEST_EVENTS * self._data_weight.min() / self._generated)
        self.places = design.places[self.cells[self.cells < inner]]
        self.levels = linalg.block_diag(
            np.ones((len(self.places),) * 2), np.eye(len(self.cells) - len(self.places))
        )

    def padded(self, covariance: np.ndarray) -> np.ndarray:
        """The inner cells' covariance, with zeros added for the outside cells."""
        return np.pad(covariance, (0, len(self.cells) - len(self.places)))

    def baselines(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """What may be smooth is the truth over the simulation, or the truth itself: the prior's mean, and the
        part of its covariance that is not chosen. The simulation's shape is known only to its statistics.
        """
        inner, seen = len(self.places), self._seen[self.equations[:, 0]].sum()
        level = np.log(seen / self._counts[self.equations[:, 0]].sum())
        simulated, flat = np.full((2, len(self.cells)), level)
        low, high = (corner[self.cells[:inner]] for corner in self.design.ratio.cells.boxes)
        volumes = np.maximum(np.prod(high - low, axis=1), 1e-300)
        flat[:inner] += np.log(
            volumes / volumes.sum() * self._generated[:inner].sum() / self._generated[:inner]
        )
        noise = np.diag(np.minimum(self._weight / self._generated, 1))
        free = _LEVEL * self.levels + self.padded(trend(self.places))
        return [(simulated, free + noise), (flat, free)]

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.vstack([mean, np.zeros((len(self.functions) - 1, len(mean)))])

    def _coefficients(self, theta: np.ndarray) -> np.ndarray:
        return np.exp(theta[0]) * np.vstack([np.ones(theta.shape[1]), theta[1:]])

    def _slopes(self, sums: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The derivatives by θ of sums that are linear in the coefficients."""
        slopes = sums * np.exp(theta[0])
        slopes[:, 0] = np.sum(sums * self._coefficients(theta), axis=1)
        return slopes

    def linearised(self, theta: np.ndarray) -> _Linearised:
        ratio, slopes, cell = np.exp(theta[0]), self._slopes(self._response, theta), self._measured_cell
        expected = self._counts @ ratio + self.luminosity * np.abs(self.background[:, 0])
        # Poisson's variance at the expected count, which unlike the observed one is never zero.
        variance = np.maximum(
            self._seen_squares + (expected - self._seen) * self._data_weight, expected * self._data_weight
        )
        # The response's columns are multinomial.
        squares = ratio**2 * self._weight
        shares = self._counts[cell] * self._constant[:, None]
        # A measured cell with few simulated events may lack just those that are reweighted most. Its misfit
        # must not pass for structure in the truth.
        simulated = self._counts.sum(axis=1) ** 2 / np.maximum(self._counts @ self._weight, 1e-300) + 1e-9
        larger = np.maximum(self._seen, expected)
        sparse = (larger**2 - expected**2) / simulated + (_MISSING_EVENTS * larger / simulated) ** 2
        noise = np.diag((variance + self._counts @ squares + sparse)[cell] * self._size)
        noise -= (shares * squares / np.maximum(self._generated, self._accepted)) @ shares.T
        residual = (self.system.data - self.luminosity * self.background)[self.equations] - slopes[:, 0].sum(
            axis=1
        )
        return _Linearised(residual, slopes, noise, variance)

    def _gain(self, at: _Linearised, priors: list[np.ndarray]) -> np.ndarray:
        """P Jᵀ (J P Jᵀ + V)⁻¹, by function, cell and equation."""
        pulled = np.array(
            [prior @ part.T for part, prior in zip(at.slopes.transpose(1, 0, 2), priors, strict=True)]
        )
        total = linalg.cho_factor(np.tensordot(at.slopes, pulled) + at.noise)
        return linalg.cho_solve(total, pulled.reshape(-1, len(at.noise)).T).T.reshape(pulled.shape)

    def mode(
        self, theta: np.ndarray, mean: np.ndarray, priors: list[np.ndarray], tolerance: float
    ) -> np.ndarray:
        """The posterior's mode, by Fisher scoring until no sum moves by `tolerance` of its error."""
        start, stride, last = self.start(mean), 1.0, np.zeros(theta.shape)
        for _ in range(_MOST_STEPS):
            at = self.linearised(theta)
            target = start + self._gain(at, priors) @ (at.residual + np.tensordot(at.slopes, theta - start))
            target[0] = np.maximum(target[0], self._floor)
            step = (target - theta).clip(-1.5, 1.5)
            moved = np.tensordot(at.slopes, step) / np.sqrt(np.diag(at.noise))
            # A step that undoes the last one is too long.
            stride = stride / 2 if np.vdot(step, last) < -0.4 * np.vdot(last, last) else min(1.05 * stride, 1)
            theta, last = theta + stride * step, step
            if np.abs(moved).max() < tolerance and np.abs(step[0]).max() < 1:
                return theta
        raise IllPosedError(
            "the regularised solution does not settle; check that the simulation describes the data"
        )

    def solution(self, theta: np.ndarray, priors: list[np.ndarray], cautious: list[np.ndarray]) -> Solution:
        design, at, reported = self.design, self.linearised(theta), len(self.design.report.cells)
        projection = self.system.projection[:reported, :, self.cells][..., self.functions]
        by_theta = self._slopes(projection.reshape(-1, *projection.shape[2:]).transpose(0, 2, 1), theta)
        totals, gain = (
            by_theta[:, 0].sum(axis=1).reshape(reported, -1),
            np.tensordot(by_theta, self._gain(at, priors)),
        )
        # How a change of the truth fails to show in the result.
        missed = by_theta - np.tensordot(gain, at.slopes, 1)
        bias = _spread(missed, cautious) + self._unseen(totals, missed, cautious)
        coefficients, transfer = np.zeros(design.ratio.shape), np.zeros((totals.size, *self.equations.shape))
        coefficients[len(design.ratio.cells) :, 0] = self.luminosity
        coefficients[self.cells[:, None], self.functions] = self._coefficients(theta).T
        transfer[:, self.equations] = gain
        expected = (at.data_variance - self._seen_squares)[self._measured_cell] * self._constant
        # Unlike an inversion's, this result does not follow the simulation's count in each cell.
        followed = (missed[:, 0] * self._weight / self._generated) @ missed[:, 0].T
        parameters = float(np.einsum("fce,efc->", self._gain(at, priors), at.slopes))
        smoothing = Smoothing(
            bias, (gain * expected) @ gain.T, -followed, parameters, self._misfit(at, parameters)
        )
        accepted = np.bincount(design.parents[self.cells], self._accepted / self._weight, reported)[:reported]
        return Solution(coefficients, totals, self.background, accepted, transfer, None, smoothing)

    def _misfit(self, at: _Linearised, parameters: float) -> tuple[float, float]:
        """χ² of the refolded result in the measured cells that expect a few events, and its freedom."""
        counted = at.data_variance[self._measured_cell] > 5 * self._data_weight[self._measured_cell] ** 2
        return float(np.sum((at.residual**2 / np.diag(at.noise))[counted])), float(counted.sum() - parameters)

    def _unseen(self, totals: np.ndarray, missed: np.ndarray, priors: list[np.ndarray]) -> np.ndarray:
        """A yield whose logarithm is vague may be as large as one measured event, however small its mode."""
        reported, width = totals.shape
        vagueness = np.minimum(np.diag(_spread(missed[::width], priors)) / totals[:, 0] ** 2, 1)
        accepted, generated = (
            np.bincount(self.design.parents[self.cells], each, reported)[:reported]
            for each in (self._accepted, self._generated)
        )
        one_event = np.median(self._data_weight) * np.divide(
            generated, accepted, out=np.ones(reported), where=accepted > 0
        )
        changes = totals / totals[:, :1] * (one_event * np.sqrt(vagueness))[:, None]
        return linalg.block_diag(*(np.outer(change, change) for change in changes))
