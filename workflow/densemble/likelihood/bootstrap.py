"""Refit a density to resamples of its data."""

from collections.abc import Callable, Iterator

import numpy as np

from densemble.likelihood.cells import Cells
from densemble.likelihood.problem import Minimiser, Objective
from densemble.likelihood.solver import ConvergenceError
from densemble.likelihood.terms import Terms
from densemble.likelihood.uncertainty import Optimum
from densemble.statistics.resampling import Resamples
from densemble.statistics.seeds import named_rng


def refits(
    minimise: Minimiser,
    objective: Objective,
    optimum: Optimum,
    replicates: int,
    seed: int,
    condensed: tuple[Cells, Callable[[np.ndarray], Terms]] | None = None,
) -> np.ndarray:
    """z for each replicate. `condensed` holds cells to stand in for the rows, and their terms."""
    solutions = []
    for index, resampled in enumerate(_objectives(objective, replicates, seed, condensed)):
        try:
            solutions.append(minimise(resampled, optimum.at.z, nearby=not optimum.at_bound.any()).x)
        except ConvergenceError as error:
            raise ConvergenceError(
                f"in bootstrap replicate {index}, {error}; use the sandwich errors"
            ) from None
    return np.array(solutions)


def _objectives(
    objective: Objective,
    replicates: int,
    seed: int,
    condensed: tuple[Cells, Callable[[np.ndarray], Terms]] | None,
) -> Iterator[Objective]:
    rows, repeats = len(objective.shares), objective.repeats
    if condensed:
        cells, terms_of = condensed
        for sums in Resamples(rows, range(replicates), seed).sums([cells.matrix])[0]:
            values, shares = cells.points(sums)
            yield Objective(terms_of(values), shares)
        return
    for index in range(replicates):
        if repeats is None:
            factors = Resamples(rows, [index], seed).counts()[0]
        else:
            factors = (
                named_rng(seed, "replicate", index).multinomial(int(repeats.sum()), repeats / repeats.sum())
                / repeats
            )
        weights = objective.shares * factors
        if not weights.any():
            raise ConvergenceError(
                f"bootstrap replicate {index} drew no row with any weight; use the sandwich errors"
            )
        yield Objective(objective.terms, weights / weights.sum())
