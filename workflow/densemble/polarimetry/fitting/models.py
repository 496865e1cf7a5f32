"""The models of `--fit`: functions that give a degree and an angle in degrees, on CasADi's symbols."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.custom import fails_on_symbols
from densemble.likelihood.kernel import Vectorised
from densemble.likelihood.model import Parameter
from densemble.plugins import load

VARIABLES = {
    "energy": "True energy (keV)",
    "time": "Time (s)",
    "days": "Days from the reference time",
    "phase": "Pulse phase",
    "ra": "Right ascension (°)",
    "dec": "Declination (°)",
}
# In keV. The line's is XSPEC's; a power law's errors are symmetric only near the middle of the band.
REFERENCE_ENERGY = {"linear": 1.0, "power": 4.0}
RATE, AMPLITUDES = "rate_deg_per_day", ("degree", "degree_slope")
# Rates that differ by half a turn over the observation are independent trials.
_USUAL_TRIALS, _MOST_TRIALS, _USUAL_RATE = 50, 2000, 360.0
_MOST_PARAMETERS = 30


def _constant(degree: Any, angle_deg: Any) -> tuple[Any, Any]:
    return degree, angle_deg


def _linear(energy: Any, degree: Any, angle_deg: Any, degree_slope: Any) -> tuple[Any, Any]:
    return degree + degree_slope * (energy - REFERENCE_ENERGY["linear"]), angle_deg


def _power(energy: Any, degree: Any, angle_deg: Any, degree_index: Any) -> tuple[Any, Any]:
    return degree * casadi.exp(degree_index * casadi.log(energy / REFERENCE_ENERGY["power"])), angle_deg


def _rotating(days: Any, degree: Any, angle_deg: Any, rate_deg_per_day: Any) -> tuple[Any, Any]:
    return degree, angle_deg + rate_deg_per_day * days


def _rotating_vector(
    phase: Any, degree: Any, angle_deg: Any, inclination_deg: Any, obliquity_deg: Any, phase_zero: Any
) -> tuple[Any, Any]:
    """Radhakrishnan and Cooke's (1969), with the signs of Poutanen (2020, A&A 641, A166), equation 30."""
    view, tilt = inclination_deg * math.pi / 180, obliquity_deg * math.pi / 180
    turn = math.tau * (phase - phase_zero)
    along = casadi.sin(view) * casadi.cos(tilt) - casadi.cos(view) * casadi.sin(tilt) * casadi.cos(turn)
    return degree, angle_deg + casadi.atan2(-casadi.sin(tilt) * casadi.sin(turn), along) * 180 / math.pi


@dataclass(frozen=True)
class Unknown:
    """A parameter. The search for optima tries values from `first` to `last`."""

    start: float
    first: float
    last: float
    lower: float = -np.inf
    upper: float = np.inf
    period: float | None = None

    def given(self, parameter: Parameter) -> "Unknown":
        lower = self.lower if parameter.lower is None else parameter.lower
        upper = self.upper if parameter.upper is None else parameter.upper
        start = float(np.clip(self.start if parameter.start is None else parameter.start, lower, upper))
        if parameter.lower is None and parameter.upper is None:
            return replace(self, start=start)
        reach = self.last - self.first
        first, last = (
            (lower if lower > -np.inf else start - reach),
            (upper if upper < np.inf else start + reach),
        )
        return Unknown(start, first, last, lower, upper)


_DEGREE, _ANGLE = Unknown(0.1, 0.05, 1, lower=0), Unknown(0, -90, 90, period=180)
_BUILT_IN: dict[str, tuple[Callable[..., Any], dict[str, Unknown]]] = {
    "constant": (_constant, {}),
    "linear": (_linear, {"degree": Unknown(0.1, -1, 1), "degree_slope": Unknown(0, -0.5, 0.5)}),
    "power": (_power, {"degree_index": Unknown(0, -6, 6, -6, 6)}),
    "rotating": (_rotating, {}),
    "rotating-vector": (
        _rotating_vector,
        {
            "inclination_deg": Unknown(90, 0, 180, 0, 180),
            "obliquity_deg": Unknown(0, 0, 90, 0, 90),
            "phase_zero": Unknown(0, 0, 1, period=1),
        },
    ),
}


@dataclass(frozen=True)
class SourceModel:
    """`scaled` names the parameters that multiply the degree, if they and `angle_deg` are wholly free.

    `trials` is about how many unlike curves the search must try.
    """

    name: str
    function: Callable[..., Any]
    variables: tuple[str, ...]
    unknowns: dict[str, Unknown]
    fixed: dict[str, float]
    scaled: tuple[str, ...]
    trials: int

    def each(self, attribute: str) -> np.ndarray:
        """One attribute of every unknown."""
        return np.array([getattr(unknown, attribute) for unknown in self.unknowns.values()], float)

    def traced(self, variables: Sequence[Any], values: Any) -> tuple[Any, Any]:
        """The degree and the angle, for symbols."""
        keywords = dict(zip(self.variables, variables, strict=True))
        keywords |= dict(zip(self.unknowns, casadi.vertsplit(values), strict=True))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            degree, angle_deg = self.function(**keywords, **self.fixed)
        return degree, angle_deg

    def stokes(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The mean q + iu in each cell. `nodes` has the shape (cells, nodes in a cell, variables)."""
        degree, angle_deg = self.degree_and_angle(nodes, values)
        return (degree * np.exp(2j * np.radians(angle_deg))).mean(axis=1)

    def degree_and_angle(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        return _at_nodes(self._functions[0], nodes, values)

    def linearised(self, nodes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`stokes`, and its derivatives with a column for each unknown."""
        terms = _at_nodes(self._functions[1], nodes, values) @ np.full(nodes.shape[1], 1 / nodes.shape[1])
        both = np.ascontiguousarray(terms.T).view(complex)
        return both[:, 0], np.where(np.isfinite(both[:, 1:]), both[:, 1:], 0)

    @cached_property
    def _functions(self) -> tuple[Vectorised, Vectorised]:
        row, z = casadi.SX.sym("row", max(len(self.variables), 1)), casadi.SX.sym("z", len(self.unknowns))
        try:
            both = casadi.vertcat(
                *map(casadi.SX, self.traced(casadi.vertsplit(row)[: len(self.variables)], z))
            )
            (_, _) = casadi.vertsplit(both)
        except Exception as error:
            advice = (
                "return the degree and the angle in degrees, written with casadi.sin, casadi.if_else and the "
                "like, not with math or Python's `if`"
            )
            raise fails_on_symbols(self.name, error, advice) from error
        slopes = casadi.jacobian(both, z)
        for place, name in enumerate(self.unknowns):
            if not slopes[:, place].nnz() or slopes[:, place].is_zero():
                raise InputError(
                    f"{self.name}: the polarization does not change smoothly with {name!r}; fix it"
                )
        twice = both[1] * (np.pi / 90)
        stokes = both[0] * casadi.vertcat(casadi.cos(twice), casadi.sin(twice))
        linear = casadi.densify(casadi.horzcat(stokes, casadi.jacobian(stokes, z)))
        return Vectorised(row, z, both), Vectorised(row, z, casadi.vec(linear))


def _at_nodes(function: Vectorised, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    rows = nodes.reshape(-1, nodes.shape[2]) if nodes.size else np.zeros((nodes.shape[0] * nodes.shape[1], 1))
    return function(rows, values).T.reshape(-1, *nodes.shape[:2])


def source_model(
    fit: str | Callable[..., Any], parameters: Mapping[str, Parameter], days: float = 0
) -> SourceModel:
    """The model with the user's starts and bounds. `days`, the observation's span, sets the rates to try."""
    name = fit if isinstance(fit, str) else getattr(fit, "__name__", "the model")
    built_in = isinstance(fit, str) and fit in _BUILT_IN
    if built_in:
        function, own = _BUILT_IN[name]
        unknowns = (
            {"degree": _DEGREE, "angle_deg": _ANGLE}
            | own
            | ({RATE: _rates(days)} if fit == "rotating" else {})
        )
    else:
        function = load(fit) if isinstance(fit, str) else fit
        unknowns = _arguments(function, name, parameters)
    if strange := parameters.keys() - unknowns.keys():
        raise InputError(f"{name} has no parameter {min(strange)!r}; it has {', '.join(unknowns)}")
    for key, given in parameters.items():
        usual = unknowns[key]
        if built_in and key == "degree" and max(given.start or 0, given.lower or 0) > 1:
            raise InputError(f"{name}: a degree is a fraction, so at most 1; for 40%, give 0.4")
        lower, upper = (
            (usual.lower if given.lower is None else given.lower),
            (usual.upper if given.upper is None else given.upper),
        )
        # The usual rates depend on the observation's length, which is not known until it is read.
        if given.start is not None and not lower <= given.start <= upper and (days or key != RATE):
            raise InputError(f"{name}: {key} starts outside {lower:.5g} to {upper:.5g}; give it bounds too")
    unknowns |= {key: unknowns[key].given(parameter) for key, parameter in parameters.items()}
    if crossed := [key for key, unknown in unknowns.items() if unknown.lower > unknown.upper]:
        raise InputError(f"{name}: the bounds leave no value for {crossed[0]}; give both of its ends")
    fixed = {key: unknown.lower for key, unknown in unknowns.items() if unknown.lower == unknown.upper}
    if not 0 < len(unknowns) - len(fixed) <= _MOST_PARAMETERS:
        raise InputError(f"{name}: needs 1 to {_MOST_PARAMETERS} parameters that are not fixed")
    scaled = tuple(key for key in AMPLITUDES if key in unknowns and built_in)
    held = {key for key, given in parameters.items() if (given.lower, given.upper) != (None, None)}
    free = {key: unknown for key, unknown in unknowns.items() if key not in fixed}
    trials = (
        _trials(free[RATE], days) if built_in and RATE in free else 32 if fit in ("linear", "power") else 256
    )
    if held & {*scaled, "angle_deg"}:
        scaled, trials = (), max(trials, 256)
    variables = tuple(key for key in inspect.signature(function).parameters if key in VARIABLES)
    model = SourceModel(name, function, variables, free, fixed, scaled, trials)
    model.degree_and_angle(
        np.ones((1, 1, len(variables))), model.each("start")
    )  # refuses what cannot be traced
    return model


def _rates(days: float) -> Unknown:
    step = 180 / (days or 1)
    fastest = min(max(_USUAL_RATE, step * _USUAL_TRIALS / 2), step * _MOST_TRIALS / 2)
    return Unknown(0, -fastest, fastest, -fastest, fastest)


def _trials(rate: Unknown, days: float) -> int:
    trials = round((rate.last - rate.first) * days / 180)
    if trials > _MOST_TRIALS:
        raise InputError(
            f"{RATE}: over {days:.3g} days these bounds hold {trials:,} independent rates, and the limit is "
            f"{_MOST_TRIALS:,}; narrow them"
        )
    return max(trials, 32)


def _arguments(function: Any, name: str, parameters: Mapping[str, Parameter]) -> dict[str, Unknown]:
    """A user's parameters: the arguments that are no variables, starting at their defaults."""
    if not callable(function):
        raise InputError(f"{name}: this is not a function")
    unknowns = {}
    for key, argument in inspect.signature(function).parameters.items():
        if key in VARIABLES:
            continue
        given = parameters.get(key, Parameter())
        middle = None if given.lower is None or given.upper is None else (given.lower + given.upper) / 2
        starts = [
            v for v in (given.start, argument.default, middle) if isinstance(v, int | float | np.number)
        ]
        if not starts:
            raise InputError(
                f"{name}: {key!r} is none of {', '.join(VARIABLES)}, so it is a parameter; give it a default "
                "value to start from"
            )
        start = float(starts[0])
        reach = 90 if key.endswith("_deg") else abs(start) or 1
        unknowns[key] = Unknown(start, start - reach, start + reach)
    return unknowns
