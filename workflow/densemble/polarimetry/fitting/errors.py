"""The errors of a model's parameters: from the events' scatter, the calibration and spurious modulation."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from densemble.polarimetry.fitting.problem import Fitted, Problem
from densemble.polarimetry.observation.exposure import within
from densemble.polarimetry.observation.sample import Sample
from densemble.statistics.sandwich import sandwich

_ENERGY_BANDS = 6


@dataclass(frozen=True)
class Errors:
    """`floor` is the degree that spurious modulation may still fake in each cell."""

    covariance: np.ndarray
    systematic: np.ndarray
    floor: np.ndarray


def errors_of(problem: Problem, fitted: Fitted, sample: Sample) -> Errors:
    grid, matrix, stokes, slopes = problem.grid, problem.matrix, fitted.stokes, fitted.slopes
    curvature = problem.curvature(slopes)
    if grid.cells.has_nebula:
        scores = (slopes.conj().T @ grid.noise(stokes) @ slopes).real
    else:
        pairs, noise = (slopes.real, slopes.imag), grid.cells.noise(stokes)
        scores = sum((pairs[i].T * noise[:, i, j]) @ pairs[j] for i in (0, 1) for j in (0, 1))
    covariance = sandwich(curvature, scores / problem.noise_ratio**2 + problem.prior)
    # The parameters move by the real part of this matrix times an offset of each cell's q + iu.
    influence = np.linalg.solve(curvature, (matrix @ slopes).conj().T) / problem.noise_ratio

    offsets, floor = [sample.chance_error * stokes], np.zeros(len(stokes))
    shifts: dict[str, np.ndarray] = {}
    for low, high in pairwise(_bands(problem, sample)):
        inside = within(grid.measured_energy, low, high)
        errors = replace(sample, chance_error=0).band(low, high).summed()[1]
        offsets += [
            inside * each
            for each in (errors.scale_error * stokes, errors.spurious_error, 1j * errors.spurious_error)
        ]
        floor += inside * errors.spurious_floor
        for cause, shift in errors.scale_shifts.items():
            shifts[cause] = shifts.get(cause, 0) + inside * shift
    for offset in offsets:
        moved = (influence @ offset).real
        covariance += np.outer(moved, moved)
    # The floor's direction is unknown, so each parameter takes its worst.
    causes = [np.abs(influence @ floor), *((influence @ (shift * stokes)).real for shift in shifts.values())]
    return Errors(covariance, np.linalg.norm(causes, axis=0), floor)


def _bands(problem: Problem, sample: Sample) -> np.ndarray:
    """The calibration's errors change with energy, which matters only to a model of energy."""
    count = _ENERGY_BANDS if "energy" in problem.model.variables else 1
    energy, weights = problem.grid.measured_energy, np.abs(problem.grid.cells.response)
    cuts = np.quantile(energy, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    return np.unique([*sample.limits, *(cuts + 1e-3).clip(*sample.limits)])
