"""A fit against its data in coarse groups of cells: the test of goodness, and the points of its picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from densemble.likelihood.goodness import Goodness, chi_squared_test
from densemble.polarimetry.fitting.grid import Grid
from densemble.polarimetry.fitting.models import VARIABLES
from densemble.polarimetry.fitting.problem import Fitted, Problem

_MOST_GROUPS, _EVENTS_PER_GROUP = (25, 25, 64), 50  # for one, two and more variables
_POINTS, _GAIN_PER_POINT = (4, 20), 9


@dataclass(frozen=True)
class Curve:
    """Bins along one variable, with their q + iu measured and expected, and the model as a fine line."""

    label: str
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    stokes: np.ndarray
    error: np.ndarray
    expected: np.ndarray
    at: np.ndarray
    model: np.ndarray


def goodness(problem: Problem, fitted: Fitted) -> Goodness | None:
    """Residuals are taken along and across the model's angle, so that a fast rotation does not hide them."""
    grid, (signal, matrix) = problem.grid, problem.grid.terms
    events = grid.cells.weight.sum() ** 2 / grid.cells.weight_squared.sum()
    groups = min(_MOST_GROUPS[min(len(grid.nodes), 3) - 1], events / _EVENTS_PER_GROUP)
    parts = max(int(groups ** (1 / len(grid.nodes)) + 1e-9), 1)
    group = sum(_equal_parts(grid, name, parts) * parts**axis for axis, name in enumerate(grid.nodes))
    stokes, slopes = fitted.stokes, fitted.slopes
    summing = _summing(np.asarray(group), np.exp(-1j * np.angle(stokes)))
    variances, axes = np.linalg.eigh(_dense(summing @ grid.noise(stokes) @ summing.conj().T))
    known = variances > 1e-9 * variances.max()
    whitening = axes[:, known].conj().T / np.sqrt(variances[known, None])
    pulls, directions = (whitening @ (summing @ each) for each in (signal - matrix @ stokes, matrix @ slopes))
    return chi_squared_test(
        np.append(pulls.real, pulls.imag),
        np.ones(2 * len(pulls)),
        np.vstack([directions.real, directions.imag]),
    )


def curve(problem: Problem, fitted: Fitted) -> Curve:
    """Along the model's first variable, with any others at their means."""
    model, grid, (signal, matrix) = problem.model, problem.grid, problem.grid.terms
    name, weights = next(iter(grid.nodes)), np.abs(grid.cells.response)
    place = grid.nodes[name].mean(axis=1)
    group = np.unique(
        _equal_parts(grid, name, int(np.clip(fitted.gain / _GAIN_PER_POINT, *_POINTS))), return_inverse=True
    )[1]
    summing, stokes = _summing(group, np.ones(len(group))), fitted.stokes
    inverse = np.linalg.pinv(_dense(summing @ matrix @ summing.T))
    noise = inverse @ _dense(summing @ grid.noise(stokes) @ summing.T) @ inverse
    at = np.linspace(place.min(), place.max(), 500)
    line = (
        np.tile(np.average(problem.nodes.mean(axis=1), 0, weights), (len(at), 1, 1))
        if model.variables
        else np.zeros((len(at), 1, 0))
    )
    line[:, :, :1] = at[:, None, None]
    members = [place[group == index] for index in range(len(inverse))]
    return Curve(
        VARIABLES[name],
        low=np.array([each.min() for each in members]),
        high=np.array([each.max() for each in members]),
        centre=summing @ (weights * place) / np.maximum(summing @ weights, 1e-300),
        stokes=inverse @ (summing @ signal),
        error=np.sqrt(np.abs(np.diag(noise))),
        expected=inverse @ (summing @ (matrix @ stokes)),
        at=at,
        model=model.stokes(line, fitted.values),
    )


def _equal_parts(grid: Grid, name: str, count: int) -> np.ndarray:
    """Each cell's part, of `count` that hold equal information along this variable."""
    place = grid.nodes[name].mean(axis=1)
    cuts = np.quantile(
        place, np.arange(1, count) / count, weights=np.abs(grid.cells.response), method="inverted_cdf"
    )
    return np.searchsorted(cuts, place)


def _summing(group: np.ndarray, factors: np.ndarray) -> Any:
    return sparse.csr_array((factors, (group, np.arange(len(group)))))


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
