"""A model's bounds and constraints, restated for the scaled unknowns."""

import ast
import math
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density
from densemble.likelihood.model import Model, Parameter
from densemble.likelihood.prior import TURN
from densemble.statistics import expressions


@dataclass(frozen=True)
class Limits:
    start: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    constraints: casadi.Function  # of z: the first `equalities` are 0, and the rest 0 or above
    equalities: int


def build_limits(model: Model, density: Density, resolution: Any) -> Limits:
    """A bound on a parameter that is one unknown, scaled, stays a bound; any other becomes a constraint."""
    z, start = density.z, density.start.astype(np.float64)
    lower, upper = np.full(len(start), density.lower), np.full(len(start), density.upper)
    if density.widths:
        lower[list(density.widths)] = resolution / density.spread
    equal, above = [], []
    for name, given in model.parameters.items():
        name, given = _in_radians(density, name, given)
        parameter = _parameter(density, name)
        if scaled_unknown := _as_unknown(parameter, z):
            index, unit, origin = scaled_unknown
            if name in density.periods and given.lower is not None and given.upper is not None:
                period = density.periods[name]
                origin += period * round(((given.lower + given.upper) / 2 - origin) / period)
            ends = [
                -np.inf if given.lower is None else given.lower,
                np.inf if given.upper is None else given.upper,
            ]
            low, high = sorted((end - origin) / unit for end in ends)
            if low == high and np.isclose(low, nearest := np.clip(low, lower[index], upper[index]), 0, 1e-12):
                low = high = nearest
            lower[index], upper[index] = max(lower[index], low), min(upper[index], high)
            if lower[index] > upper[index]:
                raise InputError(f"the bounds on {name!r} leave none of the values that it can take")
            if given.start is not None:
                start[index] = (given.start - origin) / unit
        elif given.start is not None:
            raise InputError(f"{name!r} follows from the other parameters, and takes no start")
        elif given.is_fixed:
            equal.append(_unwrapped(density, name, given) - given.lower)
        else:
            parameter = _unwrapped(density, name, given)
            above += [] if given.lower is None else [parameter - given.lower]
            above += [] if given.upper is None else [given.upper - parameter]
    for text in model.constraints:
        for is_equality, expression in _comparisons(text, density):
            (equal if is_equality else above).append(expression)
    start = start.clip(lower, upper)
    scaled = [expression / _steepness(expression, z, start) for expression in (*equal, *above)]
    own = [] if density.positive is None else [density.positive]
    function = casadi.Function("constraints", [z], [casadi.vertcat(casadi.SX(0, 1), *scaled, *own)])
    return Limits(start, lower, upper, function, len(equal))


def span_of(model: Model, density: Density, name: str, best: float) -> tuple[float, float]:
    """The values that a parameter may take. An angle's lie within half a period of its `best`."""
    low, high = density.spans.get(name, (-np.inf, np.inf))
    if scaled_unknown := _as_unknown(density.parameters[name], density.z):
        index, unit, origin = scaled_unknown
        ends = (np.broadcast_to(end, density.start.shape)[index] for end in (density.lower, density.upper))
        low, high = sorted(
            0.0 if np.isclose(unit * end, -origin, 1e-13, 0) else origin + unit * end for end in ends
        )
    period = density.periods.get(name, np.inf)
    low, high = max(low, best - period / 2), min(high, best + period / 2)
    for key, given in (_in_radians(density, *item) for item in model.parameters.items()):
        if key == name and given.is_fixed:
            return best, best
        if key == name:
            stated = [end for end in (given.lower, given.upper) if end is not None]
            turns = period * round((best - np.mean(stated)) / period) if stated and period < np.inf else 0
            low = low if given.lower is None else max(low, given.lower + turns)
            high = high if given.upper is None else min(high, given.upper + turns)
    return min(low, best), max(high, best)


def _as_unknown(parameter: Any, z: Any) -> tuple[int, float, float] | None:
    """(index, unit, origin), if the parameter is origin + unit × z[index]."""
    slope = casadi.jacobian(parameter, z)
    if slope.nnz() != 1 or casadi.depends_on(slope, z):
        return None
    origin = casadi.evalf(casadi.substitute(parameter, z, casadi.SX.zeros(z.shape)))
    return slope.sparsity().get_col()[0], float(casadi.evalf(casadi.sum2(slope))), float(origin)


def _in_radians(density: Density, name: str, given: Parameter) -> tuple[str, Parameter]:
    """An angle's limits may be given in degrees, under its name with _deg."""
    values = given.model_dump(exclude_none=True)
    if name not in density.periods and (angle := name.removesuffix("_deg")) in density.periods:
        return angle, Parameter(**{key: math.radians(value) for key, value in values.items()})
    if name in density.periods and any(abs(value) > TURN * (1 + 1e-4) for value in values.values()):
        raise InputError(f"{name!r} is in radians, and this is over a turn; give degrees as {name}_deg")
    return name, given


def _unwrapped(density: Density, name: str, given: Parameter) -> Any:
    """A parameter; an angle is taken within half a period of the middle of its bounds."""
    parameter = density.parameters[name]
    if name not in density.periods or given.lower is None or given.upper is None:
        return parameter
    middle, frequency = (given.lower + given.upper) / 2, TURN / density.periods[name]
    phase = frequency * (parameter - middle)
    return middle + casadi.atan2(casadi.sin(phase), casadi.cos(phase)) / frequency


def _parameter(density: Density, name: str) -> Any:
    if name not in density.parameters:
        raise InputError(f"there is no parameter {name!r}; the density has {', '.join(density.parameters)}")
    return density.parameters[name]


def _steepness(expression: Any, z: Any, start: np.ndarray) -> float:
    norm = float(casadi.Function("norm", [z], [casadi.norm_2(casadi.gradient(expression, z))])(start))
    return norm if 0 < norm < np.inf else 1.0


def _comparisons(text: str, density: Density) -> list[tuple[bool, Any]]:
    """For each comparison in `text`, whether it is an equality, and what must be zero or above."""
    fault = InputError(
        f"the constraint {text!r} is not a comparison (<=, >=, ==) of parameters, numbers, + - * / ** and "
        f"{', '.join(expressions.FUNCTIONS)}"
    )
    signs = {ast.Eq: 1, ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}
    try:
        tree = expressions.parse(text)
        if not isinstance(tree, ast.Compare) or any(type(op) not in signs for op in tree.ops):
            raise fault
        sides = [
            casadi.SX(expressions.arithmetic(node, lambda name: _parameter(density, name), casadi))
            for node in (tree.left, *tree.comparators)
        ]
    except expressions.ExpressionError:
        raise fault from None
    return [
        (isinstance(op, ast.Eq), signs[type(op)] * (sides[i] - sides[i + 1])) for i, op in enumerate(tree.ops)
    ]
