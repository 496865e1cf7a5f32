"""What to unfold, and on which basis."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from densemble.settings import Settings

MAX_VARIABLES = 8
MAX_FUNCTIONS = 4096


class Coordinate(Settings):
    """The columns of one quantity: `generated` and `measured` in the simulation, `data` in the data."""

    generated: str
    measured: str
    data: str | None = None
    smoothing: float = Field(0, ge=0, description="Half-width of a kernel on the measured values")

    @property
    def in_data(self) -> str:
        return self.data or self.measured


class Variable(Coordinate):
    """A kinematic variable, and its level of the tree: `range` with equal-count `bins`, or `edges`."""

    range: tuple[float, float] | None = None
    bins: int | None = Field(None, ge=1, le=MAX_FUNCTIONS)
    edges: tuple[float, ...] | None = Field(None, min_length=2)
    split: int = Field(1, ge=1, description="Solve on so many parts of each bin, and report their sum")
    measured_split: int = Field(1, ge=1, description="Split the measured bins further: least squares")

    @model_validator(mode="after")
    def _one_binning(self) -> Self:
        if (self.edges is None) == (self.range is None) or (self.range is None) != (self.bins is None):
            raise ValueError("give either range and bins, or edges")
        if any(low >= high for low, high in pairwise(self.limits)):
            raise ValueError("the range or edges must increase")
        return self

    @property
    def limits(self) -> tuple[float, ...]:
        return self.edges or self.range or ()

    @property
    def parts(self) -> int:
        return self.bins or len(self.limits) - 1


class Unfolding(Settings):
    variables: tuple[Variable, ...] = Field((), max_length=MAX_VARIABLES)
    angle: Coordinate | None = None
    spin_angle: Coordinate | None = None
    degrees: bool = False
    terms: tuple[str, ...] | None = Field(None, description="Default, with an angle: cos(phi), cos(2phi)")
    slopes: bool = False
    means: tuple[str, ...] = Field((), description="Generated columns to average, besides the variables")

    accepted: str | None = Field(None, description="Default: the rows whose measured values are present")
    efficiency: str | None = None
    simulation_weight: str | None = None
    data_weight: str | None = None
    simulation_group: str | None = Field(None, description="Rows of one collision share its value")
    data_group: str | None = None
    fixed_simulation_size: bool = False

    background: Literal["subtract", "fit"] = "subtract"
    luminosity_ratio: float | None = Field(None, gt=0, description="The data's over the simulation's")
    luminosity_ratio_error: float = Field(0, ge=0)

    systematic: bool = True
    max_condition: float = Field(100, gt=1, le=1e5)

    @field_validator("terms", "means", mode="before")
    @classmethod
    def _as_words(cls, value: Any) -> Any:
        words = [value] if isinstance(value, str | int) else value
        return [str(word) for word in words] if isinstance(words, list | tuple) else words

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.variables and not self.angle:
            raise ValueError("give variables, an angle, or both")
        if not self.angle and (self.terms or self.spin_angle):
            raise ValueError("terms and spin_angle need an angle")
        for names in (self.averaged, [variable.measured for variable in self.variables]):
            if len(set(names)) < len(names):
                raise ValueError(f"a column is named twice among {', '.join(names)}; name each once")
        cells = math.prod(v.parts * v.split * v.measured_split for v in self.variables)
        if cells > MAX_FUNCTIONS:
            raise ValueError(f"{cells} cells are beyond the limit of {MAX_FUNCTIONS} functions; use fewer")
        return self

    @property
    def angles(self) -> list[Coordinate]:
        return [angle for angle in (self.angle, self.spin_angle) if angle]

    @property
    def coordinates(self) -> list[Coordinate]:
        return [*self.variables, *self.angles]

    @property
    def averaged(self) -> list[str]:
        return [*(variable.generated for variable in self.variables), *self.means]


class Specification(Unfolding):
    """An unfolding of two tables, as in the file that `densemble unfold` reads."""

    data: Path
    simulation: Path
    data_tree: str | None = None
    simulation_tree: str | None = None
