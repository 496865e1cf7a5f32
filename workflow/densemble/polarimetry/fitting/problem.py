"""A model's deviance on a grid of cells, minimised by Ipopt."""

from dataclasses import dataclass

import casadi
import numpy as np
from scipy import sparse

from densemble.likelihood.profile import Profile
from densemble.likelihood.solver import Solver
from densemble.polarimetry.fitting.grid import Grid
from densemble.polarimetry.fitting.models import SourceModel

# Ipopt's tolerances are absolute; with this factor they are a millionth of a σ.
_SCALE = 1e-4
_NO_DATA = np.zeros(0)


@dataclass(frozen=True)
class Optimum:
    """`gain` is the fall in χ² from no polarization."""

    values: np.ndarray
    gain: float


class Problem:
    """`near` are parameters close to those of interest, which set the units. `signal` replaces the grid's."""

    def __init__(
        self, model: SourceModel, grid: Grid, near: np.ndarray, signal: np.ndarray | None = None
    ) -> None:
        self.model, self.grid, self.nodes = model, grid, grid.nodes_of(model)
        signal, matrix = grid.terms[0] if signal is None else signal, grid.terms[1]
        self.noise_ratio = float(grid.noise(np.zeros(len(signal))).sum() / matrix.sum())
        self._reach = model.each("last") - model.each("first")
        self._origin = near
        self._units = np.minimum(
            np.abs(np.diag(self.curvature(model.slopes(self.nodes, near)))) ** -0.5, self._reach / 4
        )
        x = casadi.MX.sym("x", len(near))
        rows = [casadi.MX(casadi.DM(self.nodes[:, :, n].ravel()).T) for n in range(self.nodes.shape[2])]
        degree, angle_deg = model.traced(rows, near + self._units * x)
        cells, slices = self.nodes.shape[:2]
        objective, quadratic = 0, casadi.DM(sparse.csc_matrix(matrix))
        for wave, part in ((casadi.cos, signal.real), (casadi.sin, signal.imag)):
            values = degree * wave(angle_deg * (np.pi / 90))
            values = casadi.repmat(values, 1, cells * slices // values.numel())
            means = casadi.sum1(casadi.reshape(values, slices, cells)).T / slices
            objective += casadi.dot(means, casadi.mtimes(quadratic, means) - casadi.DM(2 * part))
        self._solver = Solver(
            x, casadi.MX.sym("data", 0), objective * (_SCALE / self.noise_ratio), gentle=True
        )

    def curvature(self, slopes: np.ndarray) -> np.ndarray:
        """Half the expected Hessian of χ². A slight prior keeps it regular if a parameter has no effect."""
        own = (slopes.conj().T @ (self.grid.terms[1] @ slopes)).real / self.noise_ratio
        return own + self.prior

    @property
    def prior(self) -> np.ndarray:
        return np.diag((100 * self._reach) ** -2.0)

    def solve(self, start: np.ndarray, held: tuple[int, float] | None = None) -> Optimum:
        """`held` is a parameter's place and the value to hold it at. Raises ConvergenceError."""
        lower, upper = self.model.each("lower"), self.model.each("upper")
        if held:
            lower[held[0]] = upper[held[0]] = held[1]
        start, lower, upper = (
            (v - self._origin) / self._units for v in (start.clip(lower, upper), lower, upper)
        )
        solution = self._solver.solve(start, _NO_DATA, lower, upper)
        return Optimum(self._origin + self._units * solution.x, -solution.objective / _SCALE)

    def profile(self, best: Optimum, covariance: np.ndarray, place: int) -> Profile:
        """Scaled so that its curvature is that of `covariance`, as a weighted likelihood's must be."""
        plain = np.linalg.inv(self.curvature(self.model.slopes(self.nodes, best.values)))
        ratio, value = plain[place, place] / covariance[place, place], best.values[place]
        valley = plain[place] / plain[place, place]

        def deviance(at: float) -> float:
            step = np.clip(valley * (at - value), -self._reach / 20, self._reach / 20)
            return float(ratio * (best.gain - self.solve(best.values + step, (place, at)).gain))

        unknown = list(self.model.unknowns.values())[place]
        half = unknown.period / 2 if unknown.period else np.inf
        ends = max(unknown.lower, value - half), min(unknown.upper, value + half)
        return Profile(
            deviance, value, min(float(np.sqrt(covariance[place, place])), self._reach[place]), *ends
        )
