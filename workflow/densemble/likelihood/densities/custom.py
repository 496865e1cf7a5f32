"""A user's own density: a function of the value, covariates and parameters, on CasADi symbols."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density, centre_and_spread
from densemble.likelihood.kernel import Vectorised
from densemble.likelihood.model import Model, Parameter
from densemble.likelihood.sample import FitSample
from densemble.plugins import load

_ENOUGH_FOR_A_RARE_PEAK = 1_000_000  # rows


def custom(model: Model, sample: FitSample) -> Density:
    """After the value, the arguments are covariates, or parameters that start at their defaults."""
    function = model.function or load(model.density)
    if not callable(function):
        raise InputError(f"{model.density}: this is not a function")
    arguments = list(inspect.signature(function).parameters.values())[1:]
    unknowns = [argument for argument in arguments if argument.name not in model.covariates]
    if not unknowns:
        raise InputError(
            f"{model.density}: after the value, the function needs an argument for each parameter"
        )
    names = [argument.name for argument in unknowns]
    origin, reach = np.array([_start_and_reach(model, argument) for argument in unknowns]).T
    z, y = casadi.SX.sym("z", len(names)), casadi.SX.sym("y", sample.dimensions)
    x = casadi.SX.sym("x", len(model.covariates))
    keywords = {name: z[index] for index, name in enumerate(names)}
    keywords |= {name: x[index] for index, name in enumerate(model.covariates)}
    log_density = _logarithm(_traced(function, y, keywords, model.density))
    for index, name in enumerate(names):
        if not casadi.depends_on(log_density, z[index]):
            raise InputError(f"{model.density}: the density does not depend on {name!r}")
    # A parameter's natural unit is the error that one event would give it.
    score = Vectorised(casadi.vertcat(y, x), z, casadi.gradient(log_density, z))
    some = sample.thinned(_ENOUGH_FOR_A_RARE_PEAK)
    scores = np.abs(score(np.hstack([some.values, some.covariates]), origin))
    typical = np.nan_to_num(scores, posinf=0).mean(axis=0)
    unit = 1 / np.maximum(typical, 0.01 / np.maximum(reach, 1))
    natural = origin + unit * z
    return Density(
        z,
        y,
        casadi.substitute(log_density, z, natural),
        dict(zip(names, casadi.vertsplit(natural), strict=True)),
        np.zeros(len(names)),
        *centre_and_spread(sample),
        x=x,
        reach=np.maximum(np.minimum(reach / unit, 10), 1),
    )


def _start_and_reach(model: Model, argument: inspect.Parameter) -> tuple[float, float]:
    given = model.parameters.get(argument.name, Parameter())
    start = given.start if given.start is not None else argument.default
    lower = -np.inf if given.lower is None else given.lower
    upper = np.inf if given.upper is None else given.upper
    if not isinstance(start, int | float) or not lower <= start <= upper:
        start = (lower + upper) / 2 if np.isfinite(upper - lower) else np.nan
    if np.isnan(start):
        raise InputError(
            f"{model.density}: {argument.name!r} needs a default value within its bounds to start from, "
            "or a start, or both bounds; if it is a column, list it among the covariates"
        )
    return start, upper - lower if 0 < upper - lower < np.inf else abs(start) or 1.0


def _logarithm(density: Any) -> Any:
    exponent, rest = _factors(density)
    return exponent + casadi.log(rest)


def _factors(density: Any) -> tuple[Any, Any]:
    """(a, b) such that the density is eᵃ b, so that its logarithm does not underflow in the tails."""
    if density.is_op(casadi.OP_EXP):
        return density.dep(0), casadi.SX(1)
    if density.is_op(casadi.OP_IF_ELSE_ZERO):
        exponent, rest = _factors(density.dep(1))
        return exponent, casadi.if_else(density.dep(0), rest, 0)
    if density.is_op(casadi.OP_MUL) or density.is_op(casadi.OP_DIV):
        (a, b), (c, d) = _factors(density.dep(0)), _factors(density.dep(1))
        return (a + c, b * d) if density.is_op(casadi.OP_MUL) else (a - c, b / d)
    return 0, density


def fails_on_symbols(name: str, error: Exception, advice: str) -> InputError:
    """For a user's function that CasADi cannot trace. Only the last line of its message says why."""
    cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()
    return InputError(f"{name}: the function fails on symbols ({cause}); {advice}")


def _traced(function: Callable[..., Any], y: Any, keywords: dict[str, Any], name: str) -> Any:
    advice = "write it with np.exp, casadi.erf, casadi.if_else and the like, not with math, scipy or `if`"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            density = casadi.SX(function(y, **keywords))
    except Exception as error:
        raise fails_on_symbols(name, error, advice) from error
    if density.shape != (1, 1) or not casadi.depends_on(density, y):
        raise InputError(f"{name}: the function must return one density that depends on the value; {advice}")
    return density
