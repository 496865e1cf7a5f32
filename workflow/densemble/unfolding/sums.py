"""The two passes over the events: the sums of the linear system, and those of its covariance."""

from dataclasses import dataclass

import numpy as np

from densemble.parallel import ordered_map
from densemble.unfolding.blocks import Blocks, OuterSum
from densemble.unfolding.design import Design, Evaluated
from densemble.unfolding.events import Chunk, Data, Simulation


@dataclass(frozen=True)
class System:
    """Unnormalised sums. Every basis has two indices, cell and function, and includes the outside cells."""

    data: np.ndarray  # b = Σ v e
    data_squares: np.ndarray  # Σ v² e eᵀ, the covariance of b
    response: np.ndarray  # A = Σ w a e gᵀ
    projection: np.ndarray  # B = Σ w f gᵀ
    gram: np.ndarray | None  # Σ w a e eᵀ, needed only if there are more test functions than unknowns
    accepted_squares: np.ndarray  # Σ (w a)² in each cell of g, over the events that are used


def sum_system(design: Design, data: Data, simulation: Simulation) -> System:
    test, ratio = design.test.shape, design.ratio.shape
    measured, response = OuterSum(test), OuterSum(test, ratio)
    projection, squares = OuterSum(design.report_shape, ratio), np.zeros(ratio[0])
    gram = OuterSum(test, test) if test != ratio else None
    data_squares = OuterSum(test, test)
    for blocks in ordered_map(lambda chunk: design.at_data(data, chunk), data.chunks()):
        measured.add(blocks, Blocks.constant(len(blocks.start) - 1))
        if data.relative_errors is not None:
            blocks = blocks.per_collision(data.relative_errors, None)
        data_squares.add(blocks, blocks)
    for at in ordered_map(lambda chunk: design.at_simulation(simulation, chunk.rows), simulation.chunks()):
        accepted = at.weights * at.acceptance
        response.add(at.test, at.ratio, accepted)
        projection.add(at.report, at.ratio, at.weights)
        if gram:
            gram.add(at.test, at.test, accepted)
        if not design.sidebands:
            rows = np.flatnonzero(at.acceptance)
            accepted[rows] *= at.test.cell[at.test.start[rows]] < len(design.test.cells)
        squares += np.bincount(at.ratio.cell, (accepted * at.noise) ** 2, ratio[0])
    return System(
        measured.total[:, :, 0, 0],
        data_squares.total,
        response.total,
        projection.total,
        gram.total if gram else None,
        squares,
    )


def data_covariance(system: System, transfer: np.ndarray) -> np.ndarray:
    """Σ χχᵀ, where χ = v M e is a data event's effect on the totals and M is `transfer`."""
    flat = transfer.reshape(len(transfer), -1)
    used = np.flatnonzero(flat.any(axis=0))
    cell, function = np.unravel_index(used, transfer.shape[1:])
    return (
        flat[:, used]
        @ system.data_squares[cell[:, None], function[:, None], cell, function]
        @ flat[:, used].T
    )


def simulation_covariance(
    design: Design, simulation: Simulation, transfer: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Σ ψψᵀ, where ψ = wρ (f − a M e) is a simulated event's effect through A, B and r together."""

    def evaluate(chunk: Chunk) -> tuple[Blocks, Blocks]:
        at = design.at_simulation(simulation, chunk.rows)
        factors = _reweighted(at, coefficients) * at.noise
        return (
            at.report.per_collision(factors, chunk.collisions),
            at.test.per_collision(factors * at.acceptance, chunk.collisions),
        )

    f, e = design.report_shape, design.test.shape
    ff, ef, ee = OuterSum(f, f), OuterSum(e, f), OuterSum(e, e)
    for report, test in ordered_map(evaluate, simulation.chunks()):
        ff.add(report, report)
        ef.add(test, report)
        ee.add(test, test)
    inside, transfer = len(transfer), transfer[:, :, : e[1]].reshape(len(transfer), -1)
    cross = transfer @ _matrix(ef)[:, :inside]
    return _matrix(ff)[:inside, :inside] - cross - cross.T + transfer @ _matrix(ee) @ transfer.T


def _reweighted(at: Evaluated, coefficients: np.ndarray) -> np.ndarray:
    return at.weights * np.einsum("ij,ij->i", at.ratio.values, coefficients.take(at.ratio.cell, axis=0))


def _matrix(outer: OuterSum) -> np.ndarray:
    cells, functions = outer.total.shape[:2]
    return outer.total.reshape(cells * functions, -1)
