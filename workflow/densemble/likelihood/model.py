"""What to fit: a density, its range and the limits on its parameters."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AllowInfNan, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from densemble.errors import InputError
from densemble.settings import Settings

DENSITIES = ("gaussian", "cauchy", "von-mises", "binomial", "categorical", "fourier", "polarization")
ANGULAR = ("von-mises", "fourier", "polarization")
DISCRETE = ("binomial", "categorical")
PEAKS = ("gaussian", "cauchy", "voigt", "crystal-ball", "double-crystal-ball")
BACKGROUNDS = ("exponential", "power-law", "uniform", "polynomialN")
_SHAPE = re.compile("|".join(PEAKS + BACKGROUNDS).replace("N", "[1-6]"))
_MOST_SHAPES = 8
_End = Annotated[float, AllowInfNan(True)]


def plain_name(name: str) -> str:
    """A density's name in the one spelling that the code uses: 'von Mises' is von-mises."""
    return name.strip().lower().replace("_", "-").replace(" ", "-")


class Parameter(Settings):
    """Equal bounds fix the parameter."""

    start: float | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def is_fixed(self) -> bool:
        return self.lower is not None and self.lower == self.upper

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        given = [value for value in (self.lower, self.start, self.upper) if value is not None]
        if given != sorted(given):
            raise ValueError("lower, start and upper must be in rising order")
        return self


def parameter_settings(
    start: Mapping[str, Any], fix: Mapping[str, Any], bounds: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """The fields of a `Parameter` for each name. An end of its bounds may be None or infinite."""
    parameters: dict[str, dict[str, Any]] = {name: {"start": value} for name, value in start.items()}
    for name, ends in {**bounds, **{name: (value, value) for name, value in fix.items()}}.items():
        if not isinstance(ends, Collection) or len(ends) != 2:
            raise InputError(f"bounds: those of {name!r} are not (low, high); an end may be None")
        limits = zip(("lower", "upper"), ends, (-math.inf, math.inf), strict=True)
        parameters.setdefault(name, {}).update(
            {key: end for key, end, none in limits if end not in (None, none)}
        )
    return parameters


class Model(Settings, ser_json_inf_nan="constants"):
    density: str = Field(
        description=f"One of {', '.join(DENSITIES)}; a shape or a sum of shapes; or 'file.py:function'."
    )
    range: tuple[_End, _End] | None = Field(None, description="Truncation; radians for angles.")
    ranges: tuple[tuple[_End, _End], ...] = Field((), description="One for each of several columns.")
    extended: bool = Field(False, description="Fit the yield too. A sum of shapes always does.")
    link: Literal["logit", "probit", "cloglog"] = "logit"
    orders: tuple[Annotated[int, Field(ge=1, le=32)], ...] = Field((1, 2), min_length=1, max_length=16)
    covariates: tuple[str, ...] = ()
    parameters: dict[str, Parameter] = Field(default_factory=dict)
    constraints: tuple[str, ...] = Field((), description="Such as 'scale <= 0.1 * location'.")
    search: Literal["auto", "starts", "nested"] = "auto"
    # In Python `density` may be the function itself, which is kept here; `density` then names it in messages.
    function: SkipJsonSchema[Callable[..., Any] | None] = Field(None, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _named_function(cls, values: Any) -> Any:
        if isinstance(values, dict) and callable(function := values.get("density")):
            name = getattr(function, "__name__", type(function).__name__)
            return values | {"density": f"{name}()", "function": function}
        return values

    @property
    def is_custom(self) -> bool:
        return ":" in self.density or self.function is not None

    @property
    def is_extended(self) -> bool:
        return self.extended or len(self.shapes) > 1

    @property
    def may_have_rare_peaks(self) -> bool:
        return self.is_custom or bool(self.shapes)

    @property
    def limits(self) -> tuple[tuple[float, float], ...]:
        """The range of each column, if there is any."""
        return (self.range,) if self.range else self.ranges

    @property
    def shapes(self) -> dict[str, str]:
        """The shape of each labelled term, as in 'signal=gaussian+exponential'; empty for other densities."""
        if self.is_custom or (self.density in DENSITIES and not self.extended):
            return {}
        terms = [term.rpartition("=")[::2] for term in self.density.split("+")]
        plain = [label or shape.replace("-", "_") for label, shape in terms]
        return {
            label + (str(plain[: index + 1].count(label)) if plain.count(label) > 1 else ""): shape
            for index, (label, (_, shape)) in enumerate(zip(plain, terms, strict=True))
        }

    @field_validator("density")
    @classmethod
    def _known(cls, density: str) -> str:
        if ":" in density or density.endswith("()"):
            return density
        terms = []
        for term in density.split("+"):
            label, equals, shape = (part.strip() for part in term.rpartition("="))
            shape = plain_name(shape)
            if not (_SHAPE.fullmatch(shape) or (shape in DENSITIES and term == density and not equals)):
                raise ValueError(
                    f"{term.strip()!r} is not one of {', '.join(DENSITIES)}, nor a shape for a sum "
                    f"({', '.join(PEAKS + BACKGROUNDS)}, with N from 1 to 6), nor 'file.py:function'"
                )
            if equals and not label.isidentifier():
                raise ValueError(f"{label!r} cannot label a shape; use letters, digits and _")
            terms.append(label + equals + shape)
        if len(terms) > _MOST_SHAPES:
            raise ValueError(f"a sum has at most {_MOST_SHAPES} shapes")
        return "+".join(terms)

    def _check_shapes(self) -> None:
        low, high = self.range or (-math.inf, math.inf)
        if len(self.shapes) not in (0, self.density.count("+") + 1):
            raise ValueError("density: two shapes have the same label")
        if self.extended and self.is_custom and not self.limits:
            raise ValueError("extended: give the range that the yield refers to; an end may be inf")
        for shape in set(self.shapes.values()) - set(PEAKS):
            if not _SHAPE.fullmatch(shape):
                raise ValueError(f"extended: the {shape} density has no yield")
            if shape == "power-law" and not low > 0:
                raise ValueError("range: a power-law needs a range that starts above zero")
            if math.isinf(low) or (math.isinf(high) and shape not in ("exponential", "power-law")):
                raise ValueError(f"range: the {shape} shape needs a range, over which it is normalised")
            if self.density == "uniform" and not self.extended:
                raise ValueError("density: a uniform density alone has no parameter to fit")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.density.endswith("()") and not self.function:
            raise ValueError(f"density: {self.density!r} names no file; write 'file.py:function'")
        self._check_shapes()
        if self.range and self.ranges:
            raise ValueError("give range for one column or ranges for several, not both")
        if len(self.ranges) == 1:
            raise ValueError("ranges: for one column, use range")
        for low, high in self.limits:
            if not low < high:
                raise ValueError("range: the lower end must come first, and be below the upper")
            if self.density in DISCRETE:
                raise ValueError("range: only continuous densities can be truncated")
            if self.density in ANGULAR and high - low > 2 * math.pi * (1 + 1e-4):
                raise ValueError("range: a range of angles cannot be longer than a full turn")
        if self.covariates and not (self.density == "binomial" or self.is_custom):
            raise ValueError("covariates: only the binomial density and your own take covariates")
        if self.link != "logit" and self.density != "binomial":
            raise ValueError("link: only the binomial density has a link")
        if self.orders != (1, 2) and self.density != "fourier":
            raise ValueError("orders: only the fourier density has orders")
        for key, values in {"orders": self.orders, "covariates": (*self.covariates, "intercept")}.items():
            if len(set(values)) < len(values):
                raise ValueError(f"{key}: each may appear only once")
        return self
