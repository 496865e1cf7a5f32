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
    """A kinematic variable, and its level of the tree: `range` and `bins`, or `edges`.

    The measured cells follow from the true ones and the simulation, unless they are given too.
    """

    range: tuple[float, float] | None = None
    bins: int | None = Field(None, ge=1, le=MAX_FUNCTIONS)
    edges: tuple[float, ...] | None = Field(None, min_length=2, max_length=MAX_FUNCTIONS + 1)
    equal: Literal["counts", "widths"] = Field("counts", description="What the bins of a range have equal")
    bounded: Literal["lower", "upper", "both"] | None = Field(
        None, description="The ends at which nature's values stop where the simulation's do"
    )
    measured_range: tuple[float, float] | None = None
    measured_bins: int | None = Field(None, ge=1, le=MAX_FUNCTIONS)
    measured_edges: tuple[float, ...] | None = Field(None, min_length=2, max_length=MAX_FUNCTIONS)
    split: int = Field(
        1, ge=1, le=MAX_FUNCTIONS, description="Solve on so many parts of each bin, and report their sum"
    )
    measured_split: int = Field(
        1, ge=1, le=MAX_FUNCTIONS, description="Split the measured bins further: least squares"
    )

    @model_validator(mode="after")
    def _one_binning(self) -> Self:
        if (self.edges is None) == (self.range is None) or (self.range is None) != (self.bins is None):
            raise ValueError("give either range and bins, or edges")
        if (self.measured_edges and self.measured_range) or (self.measured_bins and not self.measured_range):
            raise ValueError("give either measured_range, perhaps with measured_bins, or measured_edges")
        if self.measured_parts > MAX_FUNCTIONS:
            raise ValueError(f"bins × split is over {MAX_FUNCTIONS}; use fewer")
        if any(low >= high for low, high in (*pairwise(self.limits), *pairwise(self.measured_limits))):
            raise ValueError("the range or edges must increase")
        return self

    @property
    def limits(self) -> tuple[float, ...]:
        """The edges, or just the two ends where the bins are to hold equal counts."""
        return self.edges or self._spaced(self.range, self.parts)

    @property
    def measured_limits(self) -> tuple[float, ...]:
        return self.measured_edges or self._spaced(self.measured_range, self.measured_parts)

    @property
    def measured_parts(self) -> int:
        return (
            len(self.measured_edges) - 1
            if self.measured_edges
            else self.measured_bins or self.parts * self.split
        )

    def _spaced(self, ends: tuple[float, float] | None, parts: int) -> tuple[float, ...]:
        if ends is None or self.equal == "counts":
            return ends or ()
        return (*(ends[0] + (ends[1] - ends[0]) * index / parts for index in range(parts)), ends[1])

    @property
    def parts(self) -> int:
        return self.bins or len(self.edges or ()) - 1


class Unfolding(Settings):
    variables: tuple[Variable, ...] = Field((), max_length=MAX_VARIABLES)
    angle: Coordinate | None = None
    spin_angle: Coordinate | None = None
    degrees: bool = False
    terms: tuple[str, ...] | None = Field(None, description="Default, with an angle: cos(phi), cos(2phi)")
    slopes: bool = False
    means: tuple[str, ...] = Field((), description="Generated columns to average, besides the variables")

    accepted: str | None = Field(
        None, description="A column, or 'all'. Default: the rows whose measured values are present"
    )
    efficiency: str | None = None
    simulation_weight: str | None = None
    data_weight: str | None = None
    simulation_group: str | None = Field(None, description="Rows of one collision share its value")
    data_group: str | None = None
    fixed_simulation_size: bool = False

    background: Literal["subtract", "fit"] | None = Field(None, description="Default: fit if regularised")
    luminosity_ratio: float | None = Field(None, gt=0, description="The data's over the simulation's")
    luminosity_ratio_error: float = Field(0, ge=0)

    regularise: bool | None = Field(None, description="Default: where the resolution calls for it")
    systematic: bool = True
    max_condition: float = Field(100, gt=1, le=1e5)

    @field_validator("accepted", mode="before")
    @classmethod
    def _true_is_all(cls, value: Any) -> Any:
        return "all" if value is True else value

    @field_validator("terms", "means", mode="before")
    @classmethod
    def _as_words(cls, value: Any) -> Any:
        words = [value] if isinstance(value, str | int) else value
        return [str(word) for word in words] if isinstance(words, list | tuple) else words

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.variables and not self.angle:
            raise ValueError("give variables, an angle, or both")
        if self.regularise and not self.variables:
            raise ValueError("regularise needs variables to be smooth in")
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

    @property
    def files(self) -> dict[str, Path]:
        return {"data": self.data, "simulation": self.simulation}
