"""The profile likelihood of a fitted density's parameter, from refits that hold it fixed."""

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density
from densemble.likelihood.limits import build_limits, span_of
from densemble.likelihood.model import Model, Parameter
from densemble.likelihood.problem import Minimiser, Objective
from densemble.likelihood.profile import Profile
from densemble.likelihood.solver import ConvergenceError
from densemble.likelihood.uncertainty import Optimum


def profile_of(
    model: Model,
    density: Density,
    objective: Objective,
    optimum: Optimum,
    covariance: np.ndarray,
    events: float | None,
    name: str,
) -> Profile:
    """`covariance` is that of z. `events` is their number if they are independent and unweighted.

    Otherwise the sum over rows is no true likelihood, and is scaled to curve as the sandwich error says.
    """
    if name not in density.parameters:
        raise InputError(f"there is no parameter {name!r}; the density has {', '.join(density.parameters)}")
    index, (values, slopes) = list(density.parameters).index(name), density.reported(optimum.at.z)
    best, slope = float(density.wrapped(values)[index]), slopes[index]
    variance, (low, high) = max(slope @ covariance @ slope, 0), span_of(model, density, name, best)
    scale = 2 * (events or _equivalent_events(optimum, objective, slope))
    others = {key: given for key, given in model.parameters.items() if key not in (name, f"{name}_deg")}
    solved = {best: optimum.at.z}

    def deviance(value: float) -> float:
        held = density.wrapped(np.full(len(values), value))[index]
        fixed = model.model_copy(update={"parameters": others | {name: Parameter(lower=held, upper=held)}})
        nearest = min(solved, key=lambda other: abs(other - value))
        try:
            limits = build_limits(fixed, density, objective.terms.resolution)
        except InputError as error:
            raise ConvergenceError(str(error)) from None
        ahead = solved[nearest] + (value - nearest) * covariance @ slope / variance
        starts = (start.clip(limits.lower, limits.upper) for start in (ahead, solved[nearest]))
        start = next((start for start in starts if np.isfinite(objective(start).value)), None)
        if start is None:
            raise ConvergenceError(f"the likelihood is zero at {name} = {value:.6g}")
        solution = Minimiser(limits, model.may_have_rare_peaks)(objective, start, nearby=True, steps=60)
        solved[value] = solution.x
        return scale * (solution.objective - optimum.at.value)

    return Profile(deviance, best, float(np.sqrt(variance)) if low < high else 0.0, low, high)


def _equivalent_events(optimum: Optimum, objective: Objective, slope: np.ndarray) -> float:
    """The number of unweighted events that would measure this parameter as well."""
    at = optimum.at
    for free in (optimum.free, np.c_[optimum.free, np.eye(len(slope))[:, optimum.at_bound != 0]]):
        response = free @ np.linalg.lstsq(free.T @ at.hessian @ free, free.T @ slope)[0]
        if slope @ response > 1e-9 * slope @ slope:
            return float(slope @ response / (response @ at.score_covariance @ response))
    return objective.effective_events
