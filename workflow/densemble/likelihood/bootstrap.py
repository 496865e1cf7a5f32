"""Refit a density to resamples of its data."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from densemble.likelihood.cells import CondensedRows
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
    condensed: tuple[CondensedRows, Callable[[np.ndarray], Terms]] | None = None,
) -> np.ndarray:
    """z for each replicate. `condensed` holds cells to stand in for the rows, and their terms."""
    solutions, nearby = [], not optimum.at_bound.any()
    # The unknowns' errors are about 1 / √events. A replicate needs them only to a small share of that.
    precision = 3e-3 / np.sqrt(objective.effective_events) if objective.effective_events > 1e5 else 1e-10
    for index, resampled in enumerate(_objectives(objective, replicates, seed, condensed)):
        try:
            solutions.append(minimise(resampled, optimum.at.z, nearby, precision=precision).x)
        except ConvergenceError as error:
            raise ConvergenceError(
                f"in bootstrap replicate {index}, {error}; use the sandwich errors"
            ) from None
    return np.array(solutions)


def _objectives(
    objective: Objective,
    replicates: int,
    seed: int,
    condensed: tuple[CondensedRows, Callable[[np.ndarray], Terms]] | None,
) -> Iterator[Objective]:
    rows, repeats, groups = len(objective.shares), objective.repeats, objective.groups
    pool = rows if groups is None else int(groups.max()) + 1

    def counted(terms: Terms, index: int, drawn: float) -> Terms:
        """An extended fit's resamples vary in size too. `drawn` is their share of the total weight."""
        if terms.total is None:
            return terms
        return replace(terms, total=terms.total * drawn * named_rng(seed, "size", index).poisson(pool) / pool)

    if condensed:
        cells, terms_of = condensed
        for index, sums in enumerate(Resamples(rows, range(replicates), seed).sums([cells.matrix])[0]):
            values, shares = cells.points(sums)
            yield Objective(counted(terms_of(values), index, sums[::3].sum()), shares)
        return
    for index in range(replicates):
        if repeats is None:
            factors = Resamples(pool, [index], seed).counts()[0][slice(None) if groups is None else groups]
        else:
            factors = (
                named_rng(seed, "replicate", index).multinomial(int(repeats.sum()), repeats / repeats.sum())
                / repeats
            )
        weights = objective.shares * factors
        if not weights.sum() > 0:
            raise ConvergenceError(f"bootstrap replicate {index} drew no weight; use the sandwich errors")
        yield Objective(counted(objective.terms, index, weights.sum()), weights / weights.sum())
