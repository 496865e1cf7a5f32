"""Fit a model to a calibrated sample: search, minimise, and then judge the result."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.solver import ConvergenceError
from densemble.polarimetry.fitting import residuals
from densemble.polarimetry.fitting.errors import errors_of
from densemble.polarimetry.fitting.grid import FittedEvents, Grid
from densemble.polarimetry.fitting.models import AMPLITUDES, RATE, SourceModel, source_model
from densemble.polarimetry.fitting.problem import Fitted, Optimum, Problem
from densemble.polarimetry.fitting.result import ModelFit, Scan
from densemble.polarimetry.fitting.search import Search, search, spread_points
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.intervals import DETECTION_LEVEL
from densemble.polarimetry.observation.sample import Sample
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.stokes import Estimate

# How much of |P|² may be blurred within a cell. The degree is low by half of it.
_SEARCH_BLUR, _FIT_BLUR = 0.03, 2e-4
_SEARCH_NODES, _FIT_NODES = 3, 24
_RIVAL = 9  # in χ²


def fit_model(
    sample: Sample, exposures: Sequence[Exposure], analysis: Analysis, constant: Estimate
) -> ModelFit:
    """`analysis.fit` to the sample's band. `constant` is the plain estimate of the same events."""
    assert analysis.fit is not None
    model = source_model(analysis.fit, analysis.parameters)
    events = FittedEvents.of(sample, exposures, model.variables)
    if model.name == "rotating":
        if not (days := float(np.ptp(events.columns["days"]))):
            raise InputError(
                f"{exposures[0].path}: its events all have one TIME, so no rotation can be fitted"
            )
        model = source_model(analysis.fit, analysis.parameters, days)
    widths = events.widths(model, spread_points(model, 6), _SEARCH_BLUR)
    coarse = events.grid(widths, _SEARCH_NODES)
    found = _search(model, coarse, complex(constant.q, constant.u), seed=len(events.columns["energy"]))
    starts = found.starts if model.scaled else np.vstack([found.starts, model.each("start")])
    if len(starts) > 1:  # rivals are sorted out on the coarser cells
        starts = np.array(
            [each.values for each in _rivals(Problem(model, coarse, starts[0]), starts, _SEARCH_BLUR)]
        )
    # The optimum may change faster than its start did, and then needs finer cells.
    widths, coarser = events.widths(model, starts[:1], _FIT_BLUR, widths), None
    while widths != coarser:
        problem = Problem(model, events.grid(widths, _FIT_NODES), starts[0])
        optima = _rivals(problem, starts)
        starts = np.array([optimum.values for optimum in optima])
        coarser, widths = widths, events.widths(model, starts[:1], 4 * _FIT_BLUR, widths)
    best = optima[0]
    errors = errors_of(problem, best, sample)
    polarized, changing = _significances(problem, best, found, errors.floor)
    return ModelFit(
        model=model,
        values=best.values,
        covariance=errors.covariance,
        systematic=errors.systematic,
        significance=constant.significance
        if model.name == "constant" and not analysis.parameters
        else polarized,
        significance_over_constant=changing if model.variables else None,
        goodness=residuals.goodness(problem, best),
        tested_along=events.variables,
        other_optima=[Optimum(o.values, o.gain - best.gain) for o in optima[1:]],
        reference_time=events.reference_time if "days" in model.variables else None,
        in_true_energy=all(events.origins),
        curve=residuals.curve(problem, best),
        scan=_scan(model, found),
        profiles=problem.profiles(best, errors.covariance),
    )


def _search(model: SourceModel, grid: Grid, constant: complex, seed: int) -> Search:
    flattest = model.each("start")
    if not np.isfinite(model.stokes(grid.nodes_of(model), flattest)).all():
        raise InputError(
            f"{model.name}: has no value for some events at its starting parameters; give other starts, "
            "and use casadi's or numpy's functions, not math's"
        )
    if not model.scaled:  # the built-in models start as constants
        flat = grid.terms[1] @ np.full(len(grid.measured_energy), constant)
        with suppress(ConvergenceError):
            flattest = Problem(model, grid, flattest, flat).solve(flattest).values
    return search(model, grid, flattest, seed)


def _rivals(problem: Problem, starts: np.ndarray, blur: float = 0) -> list[Fitted]:
    """The best optimum, and then any that are nearly as good. Two whose curves are within 1σ are one."""
    found = []
    for start in starts:
        try:
            found.append(problem.solve(start))
        except ConvergenceError as error:
            failure = error
    if not found:
        raise ConvergenceError(f"{problem.model.name}: {failure}; bound or fix some of its parameters")
    distinct: list[Fitted] = []
    for optimum in sorted(found, key=lambda optimum: -optimum.gain):
        if distinct and optimum.gain < distinct[0].gain * (1 - blur) - _RIVAL:
            break
        if all(_size(problem, optimum.stokes - other.stokes) > 1 for other in distinct):
            distinct.append(_usual_form(problem, optimum))
    return distinct


def _usual_form(problem: Problem, fitted: Fitted) -> Fitted:
    """The same curve with a positive degree, and with angles and phases in their usual ranges."""
    model, values, names = problem.model, fitted.values, np.array(list(problem.model.unknowns))
    if model.degree_and_angle(problem.nodes, values)[0].mean(axis=1) @ problem.grid.cells.response < 0:
        values = np.where(np.isin(names, AMPLITUDES), -values, values) + 90 * (names == "angle_deg")
        fitted = _if_the_same(problem, fitted, values)
    values = np.where(names == "angle_deg", (fitted.values + 90) % 180 - 90, fitted.values)
    fitted = _if_the_same(problem, fitted, values)
    return _if_the_same(problem, fitted, np.where(names == "phase_zero", fitted.values % 1, fitted.values))


def _if_the_same(problem: Problem, fitted: Fitted, values: np.ndarray) -> Fitted:
    allowed = (values >= problem.model.each("lower")) & (values <= problem.model.each("upper"))
    if not allowed.all() or np.allclose(values, fitted.values):
        return fitted
    other = problem.at(values)
    return other if _size(problem, other.stokes - fitted.stokes) < 0.01 else fitted


def _size(problem: Problem, stokes: np.ndarray) -> float:
    """A curve's distance from zero, in σ."""
    return float(np.sqrt(abs(np.vdot(stokes, problem.grid.terms[1] @ stokes)) / problem.noise_ratio))


def _significances(problem: Problem, best: Fitted, found: Search, floor: np.ndarray) -> tuple[float, float]:
    """Over no polarization and over a constant, after trials, and less what the floor could fake of each."""
    signal, matrix = problem.grid.terms
    stokes, total = best.stokes, matrix.sum()

    def faked(curve: np.ndarray) -> float:
        size = _size(problem, curve)
        return abs(np.vdot(curve, matrix @ floor)) / problem.noise_ratio / size if size > 1e-6 else 0.0

    of_constant = abs(signal.sum()) ** 2 / total / problem.noise_ratio
    return (
        found.over_unpolarized.significance(best.gain, faked(stokes)),
        found.over_constant.significance(
            best.gain - of_constant, faked(stokes - (matrix @ stokes).sum() / total)
        ),
    )


def _scan(model: SourceModel, found: Search) -> Scan | None:
    if not model.scaled or RATE not in model.unknowns:
        return None
    order = np.argsort(found.points[:, -1])
    threshold = float(np.quantile(found.over_unpolarized.replicates, DETECTION_LEVEL))
    return Scan("Rate (degrees a day)", found.points[order, -1], found.gains[order], threshold)
