"""Check that a solution is a true, finite optimum, and give its sandwich covariance."""

from dataclasses import dataclass

import casadi
import numpy as np

from densemble.likelihood.densities.density import Density
from densemble.likelihood.limits import Limits
from densemble.likelihood.problem import Expansion, Minimiser, Objective
from densemble.likelihood.solver import ConvergenceError
from densemble.statistics.sandwich import sandwich


@dataclass(frozen=True)
class Optimum:
    """A solution, with the directions in which the limits leave it free."""

    at: Expansion
    free: np.ndarray  # columns span the directions
    curvature: np.ndarray  # the Lagrangian's Hessian along them
    at_bound: np.ndarray  # for each unknown: +1 at its lower bound, −1 at its upper, else 0
    binding: np.ndarray  # the normals of the inequalities that bind


def examine(objective: Objective, z: np.ndarray, limits: Limits, density: Density) -> Optimum:
    """Raises ConvergenceError where the likelihood is flat, or still rises towards infinity."""
    at, fixed = objective(z), limits.lower == limits.upper
    at_bound = np.zeros(len(z))
    for sign, bounds in ((1, limits.lower), (-1, limits.upper)):
        gap = sign * (z - bounds)
        # The barrier stops where gap × slope is about 1e-11, which is not close where the slope fades too.
        at_bound += sign * (~fixed & (gap < 1e-3) & (gap * np.diag(at.hessian) <= 10 * sign * at.gradient))
    normals, bend = np.empty((0, len(z))), np.zeros_like(at.hessian)
    held = np.eye(len(z))[fixed | (at_bound != 0)]
    if limits.constraints.nnz_out(0):
        symbols = casadi.SX.sym("z", len(z))
        active = limits.constraints(z).full()[:, 0] < 1e-6
        if active.any():
            expressions = limits.constraints(symbols)[np.flatnonzero(active).tolist()]
            normals = casadi.Function("normals", [symbols], [casadi.jacobian(expressions, symbols)])(z).full()
            multipliers = np.linalg.lstsq(np.vstack([normals, held]).T, at.gradient)[0][: len(normals)]
            second = casadi.hessian(casadi.dot(casadi.SX(multipliers), expressions), symbols)[0]
            bend = casadi.Function("bend", [symbols], [second])(z).full()
    _, strengths, directions = np.linalg.svd(np.vstack([normals, held, np.zeros(len(z))]))
    free = directions[np.count_nonzero(strengths > 1e-8) :].T
    curvature = free.T @ (at.hessian - bend) @ free
    if free.size:
        _refuse_loose(at, free, curvature, density)
    return Optimum(at, free, curvature, at_bound, normals[limits.equalities :])


def _refuse_loose(at: Expansion, free: np.ndarray, curvature: np.ndarray, density: Density) -> None:
    strengths, directions = np.linalg.eigh(curvature)
    if strengths[0] > 1e-11 * max(strengths[-1], 1):
        step = free @ np.linalg.solve(curvature, free.T @ at.gradient)
        if (np.abs(step) < 1e-3 * (1 + np.abs(at.z) / 10)).all():
            return
    slopes = density.reported(at.z)[1]
    involved = np.abs(slopes @ free @ directions[:, 0]) >= 0.2 * np.linalg.norm(slopes, axis=1)
    names = " and ".join(
        repr(name) for name, loose in zip(density.parameters, involved, strict=True) if loose
    )
    raise ConvergenceError(
        f"the fit did not converge: the data do not determine {names or 'the parameters'}, along which the "
        "likelihood is flat or rises without end; fix or bound a parameter, or choose another density "
        "(a function with yields needs --extended)"
    )


def covariance_of(
    optimum: Optimum, objective: Objective, minimise: Minimiser, robust: bool = True
) -> np.ndarray:
    """The covariance of z: the sandwich, or without `robust` the inverse Hessian of an unweighted fit.

    A limit that binds does not make a parameter certain, though the sandwich along it is zero. So the
    distance from the limit at which the likelihood has fallen by ½ is added.
    """
    at, free = optimum.at, optimum.free
    meat = free.T @ at.score_covariance @ free if robust else optimum.curvature / objective.effective_events
    covariance = free @ sandwich(optimum.curvature, meat) @ free.T
    for index in np.flatnonzero(optimum.at_bound):
        shift = _profile_shift(optimum, objective, minimise, int(index))
        covariance += np.outer(shift, shift)
    if len(optimum.binding):
        _, strengths, directions = np.linalg.svd(
            optimum.binding * (minimise.limits.lower < minimise.limits.upper)
        )
        for inward in directions[: np.count_nonzero(strengths > 1e-8)]:
            variance = 1 / (objective.effective_events * abs(inward @ at.hessian @ inward))
            covariance += variance * np.outer(inward, inward)
    return covariance


def influence_of(optimum: Optimum, objective: Objective, slopes: np.ndarray) -> np.ndarray:
    """Each row's pull on the parameters, whose derivatives with respect to z are `slopes`."""
    scores = objective.rows(optimum.at.z)[:, 1 : 1 + len(optimum.at.z)]
    return scores @ optimum.free @ np.linalg.solve(optimum.curvature, (slopes @ optimum.free).T)


def _profile_shift(optimum: Optimum, objective: Objective, minimise: Minimiser, index: int) -> np.ndarray:
    z, limits = optimum.at.z, minimise.limits
    room = min(limits.upper[index] - limits.lower[index], 100.0)
    near, far, best = 1e-9 * room, room, z
    for _ in range(13):
        distance = np.sqrt(near * far)
        try:
            solution = minimise(objective, z, True, {index: z[index] + optimum.at_bound[index] * distance})
        except ConvergenceError:
            far = distance
            continue
        best = solution.x
        if (solution.objective - optimum.at.value) * objective.effective_events < 0.5:
            near = distance
        else:
            far = distance
    return best - z
