"""From the sums to the true totals in each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.unfolding.basis import Basis, Function
from densemble.unfolding.design import Design
from densemble.unfolding.inversion import IllPosedError, invert
from densemble.unfolding.settings import Unfolding
from densemble.unfolding.sums import System

# Accepted simulated events for each function of a cell. The inverse of a noisy response is biased:
# yields by up to 9% at the first figure, and by under 1% at the second.
LEAST_SIMULATED = 30
AMPLE_SIMULATED = 150


class Smoothing(NamedTuple):
    """What regularisation adds: the covariance of its bias, and corrections to the two statistical ones."""

    bias_covariance: np.ndarray
    data_correction: np.ndarray
    simulation_correction: np.ndarray
    effective_parameters: float
    misfit: tuple[float, float]  # χ², and its degrees of freedom


@dataclass(frozen=True)
class Solution:
    """`coefficients` is ζ by cell and function, with the luminosity ratio in subtracted outside cells.

    `totals` is Bζ = Dβ by cell: the true sums of 1, of each term and of each averaged column. `transfer`
    is M: the derivative of each total by the data's sum for each cell and function; 0 if that is unused.
    """

    coefficients: np.ndarray
    totals: np.ndarray
    background: np.ndarray
    simulated: np.ndarray
    transfer: np.ndarray
    condition: float | None
    smoothing: Smoothing | None = None


def solve(design: Design, system: System, functions: Sequence[Function], settings: Unfolding) -> Solution:
    """Solve on these `functions`, which are some or all of those that the system was summed for."""
    ratio, test, fit = design.ratio, design.test, design.sidebands
    inner, measured_inner = len(ratio.cells), len(test.cells)
    chosen = np.array([function in functions for function in ratio.functions])
    # An outside cell is a thin layer, with no room for a slope across it.
    across = np.array(
        [[f.degree and f.axis == wall // 2 for f in ratio.functions] for wall in range(2 * len(ratio.names))],
        bool,
    )
    walls = chosen & ~across.reshape(-1, len(chosen)) & (system.accepted_squares[inner:, None] > 0) & fit
    unknowns, equations = (
        np.vstack([np.tile(chosen, (cells, 1)), walls]) for cells in (inner, measured_inner)
    )

    counts = system.response[:, 0, :, 0]
    accepted, measured = (counts if fit else counts[:measured_inner]).sum(axis=0), counts.sum(axis=1)
    simulated = np.maximum(accepted, 0) ** 2 / np.maximum(system.accepted_squares, np.finfo(float).tiny)
    _check_cells(design, unknowns.sum(axis=1), simulated, equations[:, 0], measured, system.data[:, 0])

    (row_cell, row), (column_cell, column) = np.nonzero(equations), np.nonzero(unknowns)
    if system.gram is None:
        gram = measured[row_cell] * test.typical_size[row] ** 2
    else:
        gram = system.gram[row_cell[:, None], row[:, None], row_cell, row]
    inverse = invert(
        system.response[row_cell[:, None], row[:, None], column_cell, column],
        gram,
        np.sqrt(accepted[column_cell]) * ratio.typical_size[column],
        simulated[column_cell],
        settings.max_condition,
        lambda shares: ratio.describe(int(np.bincount(column_cell, shares).argmax())),
        "it is narrower than the resolution, or the acceptance is blind in too much of the angle; "
        "use wider cells or fewer terms",
    )

    coefficients, background = np.zeros(unknowns.shape), np.zeros(equations.shape)
    if not fit:
        background = system.response[:, :, inner:, 0].sum(axis=2)
        coefficients[inner:, 0] = luminosity_ratio(settings, accepted[inner:].sum() / accepted.sum())
    signal = system.data - (settings.luminosity_ratio or 0) * background
    coefficients[unknowns] = inverse.solve(signal[equations])
    reported = len(design.report.cells)
    projection = system.projection[:reported, :, column_cell, column].reshape(-1, len(column))
    totals = (projection @ coefficients[unknowns]).reshape(reported, -1)
    per_function = simulated[:inner] / len(functions)
    transfer = np.zeros((totals.size, *equations.shape))
    transfer[:, equations] = inverse.transfer(projection)
    return Solution(coefficients, totals, background, per_function, transfer, inverse.condition)


def luminosity_ratio(settings: Unfolding, outside_share: float) -> float:
    if outside_share and settings.luminosity_ratio is None:
        raise InputError(
            f"{outside_share:.2%} of the selected simulation is smeared in from outside the ranges; "
            "give luminosity_ratio (the data's over the simulation's) to subtract it, or 'background: fit' "
            "to measure it from the data beyond the ranges"
        )
    return settings.luminosity_ratio or 0


def _check_cells(
    design: Design,
    unknowns: np.ndarray,
    simulated: np.ndarray,
    used: np.ndarray,
    measured: np.ndarray,
    data: np.ndarray,
) -> None:
    refuse_cells(
        design.ratio, (unknowns > 0) & (simulated == 0), "is empty: no accepted simulated event comes from it"
    )
    refuse_cells(design.test, used & (measured <= 0), "is empty: no simulated event is measured in it")
    refuse_cells(design.test, used & (data == 0), "is empty: no data are measured in it")
    scarce = simulated < LEAST_SIMULATED * unknowns
    refuse_cells(
        design.ratio,
        scarce,
        f"has only {simulated[scarce.argmax()]:.0f} effective accepted simulated events, and needs "
        f"{LEAST_SIMULATED * unknowns[scarce.argmax()]}",
    )


def refuse_cells(basis: Basis, faulty: np.ndarray, cause: str) -> None:
    if faulty.any():
        cell = int(faulty.argmax())
        others = f" ({faulty.sum()} cells are like this)" if faulty.sum() > 1 else ""
        mend = "use fewer bins, a narrower range or more events"
        if cell >= len(basis.cells):
            mend = "its background cannot be fitted, so use 'background: subtract' and luminosity_ratio"
        raise IllPosedError(f"{basis.describe(cell)} {cause}{others}; {mend}")
