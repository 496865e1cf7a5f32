"""What to fit: a density, its range and the limits on its parameters."""

import math
from typing import Annotated, Literal, Self

from pydantic import AllowInfNan, Field, field_validator, model_validator

from densemble.settings import Settings

DENSITIES = ("gaussian", "cauchy", "von-mises", "binomial", "categorical", "fourier", "polarization")
ANGULAR = ("von-mises", "fourier", "polarization")
DISCRETE = ("binomial", "categorical")
_End = Annotated[float, AllowInfNan(True)]


class Parameter(Settings):
    """Equal bounds fix the parameter."""

    start: float | None = None
    lower: float | None = None
    upper: float | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        given = [value for value in (self.lower, self.start, self.upper) if value is not None]
        if given != sorted(given):
            raise ValueError("lower, start and upper must be in rising order")
        return self


class Model(Settings, ser_json_inf_nan="constants"):
    density: str = Field(description=f"One of {', '.join(DENSITIES)}, or your own as 'file.py:function'.")
    range: tuple[_End, _End] | None = Field(None, description="Truncation; radians for angles.")
    link: Literal["logit", "probit", "cloglog"] = "logit"
    orders: tuple[Annotated[int, Field(ge=1, le=32)], ...] = Field((1, 2), min_length=1, max_length=16)
    covariates: tuple[str, ...] = ()
    parameters: dict[str, Parameter] = Field(default_factory=dict)
    constraints: tuple[str, ...] = Field((), description="Such as 'scale <= 0.1 * location'.")
    search: Literal["auto", "starts", "nested"] = "auto"

    @property
    def is_custom(self) -> bool:
        return self.density not in DENSITIES

    @field_validator("density")
    @classmethod
    def _known(cls, density: str) -> str:
        name = density.lower().replace("_", "-").replace(" ", "-")
        if name not in DENSITIES and ":" not in density:
            raise ValueError(f"{density!r} is not one of {', '.join(DENSITIES)}, nor 'file.py:function'")
        return name if name in DENSITIES else density

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range:
            low, high = self.range
            if not low < high:
                raise ValueError("range: the lower end must come first, and be below the upper")
            if self.density in DISCRETE or self.covariates:
                raise ValueError("range: only continuous densities without covariates can be truncated")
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
