"""The weighted mean of the rows' −log likelihood, and its minimisation by Ipopt."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import casadi
import numpy as np

from densemble.likelihood.kernel import triangle
from densemble.likelihood.limits import Limits
from densemble.likelihood.solver import ConvergenceError, Solution, Solver
from densemble.likelihood.terms import Terms, slices

_MANY_ROWS = 100_000


@dataclass(frozen=True)
class Expansion:
    z: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    score_covariance: np.ndarray  # of `gradient`


class Objective:
    """`shares` add to 1. A row that stands for several equal events has their number in `repeats`.

    Rows with the same number in `groups` are not independent.
    """

    def __init__(
        self,
        terms: Terms,
        shares: np.ndarray,
        repeats: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.terms, self.shares, self.repeats = terms, shares, repeats
        self.groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.squares = shares**2 if repeats is None else shares**2 / repeats
        self._last: Expansion | None = None
        self.best: Expansion | None = None  # the lowest so far

    @property
    def effective_events(self) -> float:
        return float(1 / self.squares.sum())

    def rows(self, z: np.ndarray, columns: int | None = None) -> np.ndarray:
        """The terms of every row, or their first so many."""
        with np.errstate(all="ignore"):
            at = self.terms.at(z)
            parts = slices(len(self.shares), self.terms.chunk)
            rows = np.vstack([at(part)[:, :columns].copy() for part in parts])
            return rows - self.terms.normaliser(z)[:, :columns] if self.terms.normaliser else rows

    def __call__(self, z: np.ndarray) -> Expansion:
        if self._last is None or (self._last.z != z).any():
            with np.errstate(all="ignore"):
                self._last = self._expand(z.copy())
            if self._last.value < (self.best.value if self.best else np.inf):
                self.best = self._last
        return self._last

    def extrapolate(self, z: np.ndarray) -> None:
        """Take the last expansion on to a z that is all but the same, to save a pass over many rows."""
        if (at := self._last) and len(self.shares) > _MANY_ROWS:
            step = z - at.z
            gradient = at.gradient + at.hessian @ step
            value = at.value + step @ (at.gradient + gradient) / 2
            self._last = replace(at, z=z.copy(), value=value, gradient=gradient)

    def _expand(self, z: np.ndarray) -> Expansion:
        size, at = len(z), self.terms.at(z)
        offset = self.terms.normaliser(z) if self.terms.normaliser else None
        total, covariance = np.zeros(1 + size + size * (size + 1) // 2), np.zeros((size, size))
        count_score = np.zeros(size)
        if offset is not None and self.terms.total is not None:
            log_yield = offset[0] if len(offset) == 1 else self.shares @ offset
            total += _count_terms(log_yield, self.terms.total, size)
            count_score = log_yield[1 : 1 + size]
        grouped = np.zeros((0 if self.groups is None else self.groups.max() + 1, size))
        for part in slices(len(self.shares), self.terms.chunk):
            terms, shares = at(part), self.shares[part]
            if offset is not None:
                terms -= offset if len(offset) == 1 else offset[part]
            if not shares.all():
                terms[shares == 0] = 0
            total -= shares @ terms
            scores = terms[:, 1 : 1 + size]
            if self.terms.total is not None:
                scores += count_score
            if self.groups is None:
                covariance += (scores.T * self.squares[part]) @ scores
            else:
                np.add.at(grouped, self.groups[part], scores * shares[:, None])
        covariance += grouped.T @ grouped
        hessian = np.empty((size, size))
        hessian[triangle(size)] = hessian.T[triangle(size)] = total[1 + size :]
        value = total[0] if np.isfinite(total).all() else np.nan
        return Expansion(z, value, total[1 : 1 + size], hessian, covariance)


def _count_terms(log_yield: np.ndarray, observed: float, size: int) -> np.ndarray:
    """What a Poisson count adds to the objective, N / observed − log N, from the terms of log N."""
    ratio, (first, second) = np.exp(log_yield[0]) / observed, triangle(size)
    terms = (ratio - 1) * log_yield
    terms[0] = ratio - log_yield[0]
    terms[1 + size :] += ratio * log_yield[1 + first] * log_yield[1 + second]
    return terms


class _Bridge(casadi.Callback):
    """Hands Ipopt an objective's value and both derivatives, which one pass over the rows gives together.

    Its outputs count as constants, so that CasADi differentiates only the Taylor polynomial built from them.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.objective: Any = None
        self.calls_left = 0
        self._sizes = (size, 1 + 2 * size + size * size)
        self.construct("objective")

    def get_sparsity_in(self, index: int) -> Any:
        return casadi.Sparsity.dense(self._sizes[0])

    def get_sparsity_out(self, index: int) -> Any:
        return casadi.Sparsity.dense(self._sizes[1])

    def has_jacobian(self) -> bool:
        return True

    def get_jacobian(self, name: str, inputs: Any, outputs: Any, options: Any) -> Any:
        symbols = [casadi.MX.sym("unused", size) for size in self._sizes]
        return casadi.Function(name, symbols, [casadi.MX(*self._sizes[::-1])], inputs, outputs, options)

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, arguments: Any, results: Any) -> int:
        outputs = np.frombuffer(results[0])
        self.calls_left -= 1
        if self.calls_left < 0:
            outputs[:] = np.nan
        else:
            at = self.objective(np.frombuffer(arguments[0]))
            np.concatenate([[at.value], at.z, at.gradient, at.hessian.ravel()], out=outputs)
        return 0


class Minimiser:
    """One Ipopt problem for any objective under the same limits."""

    def __init__(self, limits: Limits, gentle: bool = False) -> None:
        self._gentle = gentle
        self.limits, self._bridge = limits, _Bridge(len(limits.start))
        self._constrained = limits.constraints.nnz_out(0) > 0

    @cached_property
    def _solver(self) -> Solver:
        limits, size = self.limits, len(self.limits.start)
        z = casadi.MX.sym("z", size)
        value, origin, gradient, hessian = casadi.vertsplit(
            self._bridge(z), [0, 1, 1 + size, 1 + 2 * size, 1 + 2 * size + size * size]
        )
        step = z - origin
        taylor = value + casadi.dot(gradient, step) + casadi.bilin(hessian.reshape((size, size)), step) / 2
        constraints = limits.constraints(z) if self._constrained else None
        return Solver(z, casadi.MX.sym("data", 0), taylor, constraints, limits.equalities, self._gentle)

    def __call__(
        self,
        objective: Objective,
        start: np.ndarray,
        nearby: bool = False,
        fixed: dict[int, float] | None = None,
        steps: int = 200,
        precision: float = 1e-10,
    ) -> Solution:
        """`nearby` says that `start` is the optimum of a similar objective; `fixed` holds some unknowns.

        It gives up after the work of about so many `steps`, since a hopeless line search can take far more.
        From a nearby start, it may stop within `precision` of the optimum.
        """
        lower, upper = self.limits.lower.copy(), self.limits.upper.copy()
        for index, value in (fixed or {}).items():
            lower[index] = upper[index] = value
        if (
            nearby
            and not self.limits.equalities
            and (found := self._newton(objective, start, lower, upper, precision))
        ):
            return found
        self._bridge.objective, self._bridge.calls_left = objective, 4 * steps
        try:
            return self._solver.solve(start, np.empty(0), lower, upper)
        except ConvergenceError:
            if self._bridge.calls_left < 0:
                raise ConvergenceError(f"the fit did not converge in {steps} steps") from None
            raise

    def _newton(
        self, objective: Objective, start: np.ndarray, lower: np.ndarray, upper: np.ndarray, precision: float
    ) -> Solution | None:
        """Near an optimum clear of the limits, plain steps need half the passes that a barrier does."""
        z, free, previous = start.clip(lower, upper), np.flatnonzero(lower < upper), np.inf
        for _ in range(8):
            at = objective(z)
            if not at.value <= previous + 1e-13:
                return None
            strengths, directions = np.linalg.eigh(at.hessian[free][:, free])
            if (strengths <= 0).any():
                return None
            step = directions @ (at.gradient[free] @ directions / strengths)
            size, previous = np.abs(step).max(initial=0), at.value
            # Moving by less than this would only cost the caller another pass over the rows.
            if size > 1e-8:
                z[free] -= step
            if (z < lower).any() or (z > upper).any():
                return None
            if size**2 < precision:  # what is left is about its square
                objective.extrapolate(z)
                feasible = not self._constrained or (self.limits.constraints(z).full() >= 0).all()
                return Solution(z, at.value) if feasible else None
        return None
