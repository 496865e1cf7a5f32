"""Choose between a plain and a regularised solution, and find the systematic error of either."""

from dataclasses import dataclass, field, replace

import numpy as np

from densemble.unfolding.basis import Function
from densemble.unfolding.design import Design, enrichments, neighbours
from densemble.unfolding.estimates import Richer
from densemble.unfolding.events import Data, Simulation
from densemble.unfolding.fine_cells import MAX_REGULARISED, blur, fine_design
from densemble.unfolding.inversion import IllPosedError
from densemble.unfolding.open_ends import without_open_ends
from densemble.unfolding.regularised import solve_regularised
from densemble.unfolding.resolution import MeasuredAxis, cut_like_data
from densemble.unfolding.settings import Unfolding
from densemble.unfolding.solution import Solution, solve
from densemble.unfolding.sums import System, data_covariance, sum_system
from densemble.unfolding.tilt import tilt_shift

# Resolution over width. From the first, a tenth of a cell's events migrate and the shape within cells begins
# to bias a plain spectrum. From the second, an inversion amplifies the noise severalfold.
_MIGRATING, _NARROW = 0.125, 0.7


@dataclass(frozen=True)
class Outcome:
    """A solution, and what its covariance needs. `richer_basis` describes the systematic error's source."""

    design: Design
    simulation: Simulation
    system: System
    solution: Solution
    richer: Richer | None = None
    richer_basis: str | None = None
    warnings: list[str] = field(default_factory=list)


def best_outcome(
    design: Design, settings: Unfolding, data: Data, simulation: Simulation, axes: list[MeasuredAxis]
) -> Outcome:
    """Solve on the events that the simulation can account for."""
    warnings: list[str] = []
    if simulation.relative_errors is None:
        data, simulation, warnings = without_open_ends(
            data, simulation, settings.variables, design.report.cells
        )
    try:
        outcome = _plain_or_regularised(design, settings, data, simulation, axes)
    except IllPosedError as error:
        raise IllPosedError(". The cause may be that ".join([str(error), *warnings[:1]])) from None
    return replace(outcome, warnings=[*warnings, *outcome.warnings])


def _plain_or_regularised(
    design: Design, settings: Unfolding, data: Data, simulation: Simulation, axes: list[MeasuredAxis]
) -> Outcome:
    """Regularise where the resolution calls for it, or where an inversion or its systematic error fails."""
    own_basis = settings.slopes or any(
        v.split * v.measured_split > 1 or v.smoothing for v in settings.variables
    )
    is_spectrum = not settings.angle and len(axes) <= 2
    wanted = settings.regularise
    if wanted is None and axes and not own_basis:
        blurs = blur(design.report.cells, axes)
        wanted = blurs.max() > _NARROW or (is_spectrum and np.median(blurs, axis=0).max() > _MIGRATING)
    if wanted and (outcome := _regularised(design, settings, data, simulation, axes)):
        return outcome
    if settings.regularise:
        raise IllPosedError(
            f"a regularised unfolding has at most {MAX_REGULARISED} functions; use fewer cells"
        )
    may_regularise = settings.regularise is None and bool(axes) and not wanted
    try:
        outcome, obstacle = _plain(design, settings, data, simulation, axes)
    except IllPosedError:
        # With an angle the cause may be a blind region, which no prior should fill in unasked.
        if (
            may_regularise
            and not settings.angle
            and (outcome := _regularised(design, settings, data, simulation, axes))
        ):
            return outcome
        raise
    if outcome.richer or not settings.systematic:
        return outcome
    if may_regularise and (outcome := _regularised(design, settings, data, simulation, axes)):
        return outcome
    raise IllPosedError(f"the result would have no systematic error: on a richer basis, {obstacle}")


def _plain(
    design: Design, settings: Unfolding, data: Data, simulation: Simulation, axes: list[MeasuredAxis]
) -> tuple[Outcome, str]:
    """The inversion, and the reason why the full richer basis could not be solved, if there is one."""
    binned, functions = simulation.relative_errors is not None, design.ratio.functions
    if any(axis.is_displaced for axis in axes):
        simulation = cut_like_data(simulation, data, settings.variables, axes)
    # One pass serves every basis: the sums of a poorer one are among those of the richest.
    options = enrichments(settings, design) if settings.systematic and not binned else []
    richest = design.enriched(list(dict.fromkeys(f for option in options for f in option.functions)))
    system = sum_system(richest, data, simulation)
    solution = solve(richest, system, functions, settings)
    found, obstacle = (design, simulation, system, solution), ""
    if binned:
        totals = solution.totals + tilt_shift(design, system, solution, binned)
        return Outcome(*found, Richer(totals, np.zeros((totals.size,) * 2)), "slopes within cells"), obstacle
    for option in options:
        try:
            other = solve(richest, system, (*functions, *option.functions), settings)
        except IllPosedError as error:
            obstacle = obstacle or str(error)
            continue
        if settings.variables and not any(function.degree for function in option.functions):
            break  # without slopes, it would say nothing of the yields' bias
        warning = (
            f"the systematic error tests only {option.description}, so it may be too small. "
            f"On the full richer basis, {obstacle or 'there would be too many functions'}"
        )
        richer = Richer(other.totals, data_covariance(system, other.transfer - solution.transfer))
        return Outcome(*found, richer, option.description, [] if option.complete else [warning]), obstacle
    return Outcome(*found), obstacle or "there would be too many functions; use fewer cells or terms"


def _regularised(
    coarse: Design, settings: Unfolding, data: Data, simulation: Simulation, axes: list[MeasuredAxis]
) -> Outcome | None:
    """The regularised solution, or None if there are too many cells."""
    design, binned = fine_design(coarse, settings, simulation, axes), simulation.relative_errors is not None
    if design is None:
        return None
    if not binned:
        simulation = cut_like_data(simulation, data, settings.variables, axes)
    functions, warnings = design.ratio.functions, []
    terms = (
        [Function(term) for term in neighbours(design.terms)]
        if settings.angle and settings.systematic
        else []
    )
    if len(design.ratio.cells) * (len(functions) + len(terms)) > MAX_REGULARISED:
        terms, warnings = (
            [],
            ["the systematic error tests no further terms, as there would be too many functions"],
        )
    slopes = [] if binned else [Function(None, axis, 1) for axis in range(len(axes))]
    richest = design.enriched([*terms, *slopes])
    system = sum_system(richest, data, simulation)
    solution = solve_regularised(richest, system, functions, settings)
    other = solve_regularised(richest, system, (*functions, *terms), settings) if terms else solution
    tilt = tilt_shift(richest, system, solution, binned)
    if binned:
        # A matrix's cells cannot be split, so their slopes are corrected for, and count as an error too.
        solution, tilt = replace(solution, totals=solution.totals + tilt), 0 * tilt
    assert solution.smoothing
    richer = Richer(
        other.totals + tilt,
        data_covariance(system, other.transfer - solution.transfer),
        solution.smoothing.bias_covariance,
    )
    description = ", ".join(["slopes within cells", *(str(function.term) for function in terms)])
    return Outcome(design, simulation, system, solution, richer, description, warnings)
