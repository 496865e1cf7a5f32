"""The polarization fit: maximise Σ w log(1 + m·x) over x = (q, u) = Π (cos 2φ₀, sin 2φ₀).

With m = (cos 2φ, sin 2φ) this is the importance-weighted likelihood, and x is the modulation. With
m = E[(cos 2φ, sin 2φ) | track] and no weights it is the exact likelihood of the tracks.

The events enter through cells in the plane of m. Each cell keeps its total weight and the first and second
moments of m, and the logarithm is expanded about the cell's own centroid. The error is of fourth order in the
cell's size, a cell with one event is exact, and no cell reaches the logarithm's pole before its events do.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import casadi
import numpy as np
from scipy import sparse

from densemble.errors import InputError
from densemble.likelihood.cells import moment_matrix
from densemble.likelihood.solver import ConvergenceError, Solver
from densemble.statistics.sandwich import sandwich

if TYPE_CHECKING:
    from densemble.statistics.resampling import Resamples

_SECTORS, _RINGS = 64, 20
_MOMENTS = 6  # of 1, a, b, a², ab, b², where m = (a, b)


@dataclass(frozen=True)
class Polarization:
    """The fitted (q, u), and the sandwich covariance that it has where no constraint binds."""

    stokes: np.ndarray
    covariance: np.ndarray
    effective_events: float

    @property
    def degree(self) -> float:
        return float(np.hypot(*self.stokes))

    @property
    def angle(self) -> float:
        """In radians, from −π/2 to π/2."""
        return float(np.arctan2(self.stokes[1], self.stokes[0]) / 2)


@dataclass(frozen=True)
class Events:
    """Angles in radians, with `weights` for the weighted likelihood or `lengths` |m| for the exact one.

    An event with weight or length 0 counts for nothing, so a cut or a flag need not remove its row.
    """

    phi: np.ndarray
    weights: np.ndarray | None = None
    lengths: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if values is None:
                continue
            bad = ~np.isfinite(values) if name == "phi" else ~np.isfinite(values) | (values < 0)
            if bad.any():
                raise InputError(f"{name}: event {bad.argmax()} has the impossible value {values[bad][0]}")


class Grid:
    """The cells' moments under w and w². Grids of chunks add with `+`; their size is fixed."""

    def __init__(self, moments: np.ndarray, squared: np.ndarray) -> None:
        self.moments, self.squared = moments, squared

    @classmethod
    def of(cls, events: Events) -> "Grid":
        matrix = cell_matrix(events)
        ones = np.ones(len(events.phi))
        weights = ones if events.weights is None else events.weights
        return cls(ones @ matrix, weights @ matrix)

    def __add__(self, other: "Grid") -> "Grid":
        return Grid(self.moments + other.moments, self.squared + other.squared)

    def fit(self, constrained: bool = False) -> Polarization:
        """With `constrained`, the degree is at most 1. Raises ConvergenceError."""
        stokes = fit_moments(self.moments, constrained)
        moments, squared = self.moments.reshape(-1, _MOMENTS), self.squared.reshape(-1, _MOMENTS)
        covariance = sandwich(_curvature(moments, stokes), _curvature(squared, stokes))
        return Polarization(stokes, covariance, float(moments[:, 0].sum() ** 2 / squared[:, 0].sum()))


def fit_polarization(events: Events, constrained: bool = False) -> Polarization:
    return Grid.of(events).fit(constrained)


class Bootstrap:
    """Fits of several methods to the same resamples of one pool, which arrives chunk by chunk, in order."""

    def __init__(self, resamples: "Resamples") -> None:
        self._resamples, self._seen = resamples, 0
        self._moments: list[np.ndarray] = []

    def add(self, methods: Sequence[Events]) -> None:
        """The next chunk of the pool, as each method sees it."""
        matrices = [cell_matrix(events) for events in methods]
        drawn = self._resamples.sums(matrices, self._seen)
        sums = [np.vstack([matrix.sum(axis=0), rows]) for matrix, rows in zip(matrices, drawn, strict=True)]
        self._moments = [a + b for a, b in zip(self._moments, sums, strict=True)] if self._moments else sums
        self._seen += len(methods[0].phi)

    def fit(self, constrained: bool = False) -> np.ndarray:
        """(q, u), with shape (methods, replicates, 2)."""
        return np.array([self.fit_method(index, constrained)[1:] for index in range(len(self._moments))])

    def fit_method(self, index: int, constrained: bool = False) -> np.ndarray:
        """One method's (q, u): of the whole pool, and then of each replicate."""
        if self._seen != self._resamples.pool:
            raise ValueError(f"{self._seen} events were added to a pool of {self._resamples.pool}")
        return np.array([fit_moments(row, constrained) for row in self._moments[index]])


def cell_matrix(events: Events) -> sparse.csr_array:
    """Each event's (a row) contribution to the moments of the cells."""
    doubled = 2 * np.asarray(events.phi, np.float64)
    weight = np.ones(len(doubled)) if events.weights is None else np.asarray(events.weights, np.float64)
    a, b = np.cos(doubled), np.sin(doubled)
    sectors, rings = (2 * _SECTORS, 1) if events.lengths is None else (_SECTORS, _RINGS)
    cell = np.floor(doubled * (sectors / (2 * np.pi))).astype(np.int64) % sectors
    if events.lengths is not None:
        a, b, weight = a * events.lengths, b * events.lengths, weight * (events.lengths > 0)
        # Rings narrow towards |m| = 1, where the logarithm bends most.
        depth = 1 - np.maximum(1 - events.lengths, 0) ** 0.75
        cell += sectors * np.minimum(depth * rings, rings - 1).astype(np.int64)
    wa, wb = weight * a, weight * b
    return moment_matrix(cell, np.stack([weight, wa, wb, wa * a, wa * b, wb * b], axis=1), sectors * rings)


def fit_moments(moments: np.ndarray, constrained: bool = False) -> np.ndarray:
    """(q, u) from the column sums of a `cell_matrix`."""
    moments = moments.reshape(-1, _MOMENTS)
    total = moments.sum(axis=0)
    if not total[0] > 0:
        raise InputError("no event has any weight, so there is no polarization to fit")
    second = total[[3, 4, 4, 5]].reshape(2, 2) / total[0]
    if np.linalg.det(second) <= 1e-12 * np.trace(second) ** 2:
        raise InputError("all the weight lies on one axis, which does not determine a polarization")
    cells = _central(moments)
    cells[:, 0] /= total[0] * np.trace(second)
    # The linear estimate is consistent, which leaves Ipopt two or three steps.
    start = np.linalg.solve(second, total[1:3] / total[0])
    start /= max(1, -(cells[:, 1:3] @ start).min() / 0.98)
    if not constrained:
        return _free_fit(cells, start)
    with suppress(ConvergenceError):
        stokes = _free_fit(cells, start)
        if stokes @ stokes <= 1:
            return stokes
    stokes = _solver(len(cells), True).solve(start / max(1, 1.1 * np.hypot(*start)), cells).x
    return stokes / max(1, np.hypot(*stokes))


def _free_fit(cells: np.ndarray, start: np.ndarray) -> np.ndarray:
    stokes = _solver(len(cells), False).solve(start, cells).x
    # Where the likelihood rises for ever its slope fades too, which Ipopt takes for an optimum.
    if (cells[:, 1:3] @ stokes).max() > 1e4:
        raise ConvergenceError("the fit did not converge: too few events to bound the polarization")
    return stokes


def _central(moments: np.ndarray) -> np.ndarray:
    """Each cell's weight, centroid and covariance."""
    cells = moments / np.where(moments[:, :1] > 0, moments[:, :1], 1)
    cells[:, 0] = moments[:, 0]
    cells[:, 3:] -= cells[:, [1, 1, 2]] * cells[:, [1, 2, 2]]
    return cells


def _curvature(moments: np.ndarray, stokes: np.ndarray) -> np.ndarray:
    """Σ w m mᵀ / (1 + m·x)²: the Hessian, or with w² for w the covariance of the score."""
    height = 1 + _central(moments)[:, 1:3] @ stokes
    return (height**-2 @ moments[:, [3, 4, 4, 5]]).reshape(2, 2)


@lru_cache
def _solver(size: int, constrained: bool) -> Solver:
    x, cells = casadi.SX.sym("x", 2), casadi.SX.sym("cells", _MOMENTS, size)
    weight, a, b, aa, ab, bb = casadi.vertsplit(cells)
    q, u = casadi.vertsplit(x)
    height = 1 + a * q + b * u
    spread = aa * (q * q / 2) + ab * (q * u) + bb * (u * u / 2)
    objective = casadi.dot(weight, spread / height**2 - casadi.log(height))
    # The square, since the norm itself has no derivative at zero.
    return Solver(x, cells, objective, 1 - casadi.sumsqr(x) if constrained else None)
