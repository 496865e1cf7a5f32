"""A model's bounds and constraints, restated for the scaled unknowns."""

import ast
import math
import operator
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density
from densemble.likelihood.model import Model, Parameter
from densemble.likelihood.prior import TURN

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS = {"abs": casadi.fabs} | {
    name: getattr(casadi, name) for name in ("sqrt", "exp", "log", "sin", "cos")
}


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
        slope = casadi.jacobian(parameter, z)
        if slope.nnz() == 1 and not casadi.depends_on(slope, z):
            index, unit = slope.sparsity().get_col()[0], float(casadi.evalf(casadi.sum2(slope)))
            origin = float(casadi.evalf(casadi.substitute(parameter, z, casadi.SX.zeros(z.shape))))
            if name in density.periods and given.lower is not None and given.upper is not None:
                period = density.periods[name]
                origin += period * round(((given.lower + given.upper) / 2 - origin) / period)
            ends = [
                -np.inf if given.lower is None else given.lower,
                np.inf if given.upper is None else given.upper,
            ]
            low, high = sorted((end - origin) / unit for end in ends)
            lower[index], upper[index] = max(lower[index], low), min(upper[index], high)
            if lower[index] > upper[index]:
                raise InputError(f"the bounds on {name!r} leave none of the values that it can take")
            if given.start is not None:
                start[index] = (given.start - origin) / unit
        elif given.start is not None:
            raise InputError(f"{name!r} follows from the other parameters, and takes no start")
        elif given.lower is not None and given.lower == given.upper:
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
        f"{', '.join(_FUNCTIONS)}"
    )

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return casadi.SX(float(number))
            case ast.Name(name):
                return _parameter(density, name)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
        raise fault

    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise fault from None
    signs = {ast.Eq: 1, ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}
    if not isinstance(tree, ast.Compare) or any(type(op) not in signs for op in tree.ops):
        raise fault
    sides = [value(node) for node in (tree.left, *tree.comparators)]
    return [
        (isinstance(op, ast.Eq), signs[type(op)] * (sides[i] - sides[i + 1])) for i, op in enumerate(tree.ops)
    ]
