"""A model's deviance on a grid of cells, minimised by Ipopt."""

from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np
from scipy import sparse

from densemble.likelihood.profile import Profile
from densemble.likelihood.solver import ConvergenceError, Solver
from densemble.polarimetry.fitting.grid import Grid
from densemble.polarimetry.fitting.models import SourceModel

# Ipopt's tolerances are absolute; with this factor they are a millionth of a σ.
_SCALE = 1e-4
_MOST_CELLS, _MOST_PASSES = 12_000, 30
_SETTLED = 1e-3  # in χ²


@dataclass(frozen=True)
class Optimum:
    """`gain` is the fall in χ² from no polarization."""

    values: np.ndarray
    gain: float


@dataclass(frozen=True)
class Fitted(Optimum):
    """With each cell's q + iu there, and its derivatives by the unknowns."""

    stokes: np.ndarray
    slopes: np.ndarray


class Problem:
    """`near` are parameters close to those of interest, which set the units. `signal` replaces the grid's.

    Ipopt sees at most `_MOST_CELLS`. Where there are more, a sample of them is given data that reproduce the
    gradient of all, and that is repeated until the optimum of all is reached.
    """

    def __init__(
        self, model: SourceModel, grid: Grid, near: np.ndarray, signal: np.ndarray | None = None
    ) -> None:
        self.model, self.grid, self.nodes = model, grid, grid.nodes_of(model)
        self.signal, self.matrix = grid.terms[0] if signal is None else signal, grid.terms[1]
        self.noise_ratio = grid.cells.noise_ratio
        self._reach = model.each("last") - model.each("first")
        self.prior = np.diag((100 * self._reach) ** -2.0)
        self._rows, self._seen = np.arange(len(self.nodes)), self.matrix
        if len(self.nodes) > _MOST_CELLS:
            self._rows = np.random.default_rng(0).choice(len(self.nodes), _MOST_CELLS // 2, replace=False)
            shares = np.abs(grid.cells.response[self._rows])
            self._seen = sparse.diags_array(shares * (self.matrix.sum() / shares.sum()))
        nodes = self.nodes[self._rows]
        curvature = self._curvature(self._seen, model.linearised(nodes, near)[1])
        self._origin, self._units = near, np.minimum(np.abs(np.diag(curvature)) ** -0.5, self._reach / 4)
        self._solver = self._build(nodes)

    def _build(self, nodes: np.ndarray) -> Solver:
        cells, slices, variables = nodes.shape
        x, signal = casadi.MX.sym("x", len(self._origin)), casadi.MX.sym("signal", cells, 2)
        rows = [casadi.MX(casadi.DM(nodes[:, :, place].ravel()).T) for place in range(variables)]
        degree, angle_deg = self.model.traced(rows, self._origin + self._units * x)
        objective, matrix = 0, casadi.DM(sparse.csc_matrix(self._seen))
        for place, wave in enumerate((casadi.cos, casadi.sin)):
            values = degree * wave(angle_deg * (np.pi / 90))
            values = casadi.repmat(values, 1, cells * slices // values.numel())
            means = casadi.sum1(casadi.reshape(values, slices, cells)).T / slices
            objective += casadi.dot(means, casadi.mtimes(matrix, means) - 2 * signal[:, place])
        return Solver(x, signal, objective * (_SCALE / self.noise_ratio), gentle=True)

    def curvature(self, slopes: np.ndarray) -> np.ndarray:
        """Half the expected Hessian of χ². A slight prior keeps it regular if a parameter has no effect."""
        return self._curvature(self.matrix, slopes)

    def _curvature(self, matrix: Any, slopes: np.ndarray) -> np.ndarray:
        return (slopes.conj().T @ (matrix @ slopes)).real / self.noise_ratio + self.prior

    def at(self, values: np.ndarray) -> Fitted:
        stokes, slopes = self.model.linearised(self.nodes, values)
        gain = np.vdot(stokes, 2 * self.signal - self.matrix @ stokes).real / self.noise_ratio
        return Fitted(values, float(gain), stokes, slopes)

    def solve(self, start: np.ndarray) -> Fitted:
        """Raises ConvergenceError."""
        if self._seen is self.matrix:
            return self.at(self._ipopt(self.signal, start).values)
        best, boldness = self.at(start), 1.0
        for _ in range(_MOST_PASSES):
            trial = self.at(self._ipopt(self._stand_in(best, boldness), best.values).values)
            if abs(trial.gain - best.gain) < _SETTLED:
                return trial
            best, boldness = (trial, min(2 * boldness, 1)) if trial.gain > best.gain else (best, boldness / 4)
        raise ConvergenceError("the fit did not converge")

    def _stand_in(self, fitted: Fitted, boldness: float = 1) -> np.ndarray:
        """Data for the cells that Ipopt sees, with `boldness` times the gradient of all at `fitted`."""
        if self._seen is self.matrix:
            return self.signal
        gradient = (
            (self.signal - self.matrix @ fitted.stokes).conj() @ fitted.slopes
        ).real / self.noise_ratio
        slopes = fitted.slopes[self._rows]
        step = np.linalg.solve(self._curvature(self._seen, slopes), boldness * gradient)
        return self._seen @ (fitted.stokes[self._rows] + slopes @ step)

    def _ipopt(self, signal: np.ndarray, start: np.ndarray, held: tuple[int, float] | None = None) -> Optimum:
        """`held` is a parameter's place and the value to hold it at."""
        lower, upper = self.model.each("lower"), self.model.each("upper")
        if held:
            lower[held[0]] = upper[held[0]] = held[1]
        start, lower, upper = (
            (v - self._origin) / self._units for v in (start.clip(lower, upper), lower, upper)
        )
        solution = self._solver.solve(start, np.stack([signal.real, signal.imag]), lower, upper)
        return Optimum(self._origin + self._units * solution.x, -solution.objective / _SCALE)

    def profiles(self, fitted: Fitted, covariance: np.ndarray) -> list[Profile]:
        """Each is scaled to the curvature of `covariance`, as a weighted likelihood's must be."""
        signal = self._stand_in(fitted)
        stokes = fitted.stokes[self._rows]
        best = Optimum(
            fitted.values, np.vdot(stokes, 2 * signal - self._seen @ stokes).real / self.noise_ratio
        )
        plain = np.linalg.inv(self._curvature(self._seen, fitted.slopes[self._rows]))
        return [
            self._profile(signal, best, place, plain[place], covariance[place, place])
            for place in range(len(plain))
        ]

    def _profile(
        self, signal: np.ndarray, best: Optimum, place: int, valley: np.ndarray, variance: float
    ) -> Profile:
        value = best.values[place]

        def deviance(at: float) -> float:
            step = np.clip(valley / valley[place] * (at - value), -self._reach / 20, self._reach / 20)
            held = self._ipopt(signal, best.values + step, (place, at))
            return float(valley[place] / variance * (best.gain - held.gain))

        unknown = list(self.model.unknowns.values())[place]
        half = unknown.period / 2 if unknown.period else np.inf
        ends = max(unknown.lower, value - half), min(unknown.upper, value + half)
        return Profile(deviance, value, min(float(np.sqrt(variance)), self._reach[place]), *ends)
