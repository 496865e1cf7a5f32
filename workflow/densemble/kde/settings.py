"""A kernel density or azimuthal moments of a table, as the commands and the workflow ask for them."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from densemble.settings import Settings

MAX_OUTPUT_ROWS = 10_000_000


class _OfTable(Settings):
    table: Path
    tree: str | None = None
    weight_column: str | None = None
    gamma: float = Field(4, ge=0, le=100)


class DensitySettings(_OfTable):
    """The density is written at the table's own rows, unless `at`, `grid` or `sample` says otherwise."""

    columns: tuple[str, ...] = Field(min_length=1)
    bandwidth: tuple[PositiveFloat, ...] | None = None
    periodic: dict[str, PositiveFloat] = Field(default_factory=dict)
    bounds: dict[str, tuple[float | None, float | None]] = Field(default_factory=dict)
    local: tuple[PositiveInt, ...] = Field((1,), min_length=1)
    folds: int | None = Field(None, ge=2, le=1000)
    optimizer: Literal["gradient", "annealing"] | None = None
    at: Path | None = None
    grid: int | None = Field(None, ge=2)
    sample: int | None = Field(None, ge=1, le=MAX_OUTPUT_ROWS)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({*self.columns, "density"}) <= len(self.columns):
            raise ValueError("give each column once, and none named 'density', which is the result's name")
        if sum(choice is not None for choice in (self.at, self.grid, self.sample)) > 1:
            raise ValueError("choose one of at, grid and sample")
        if (self.grid or 1) ** len(self.columns) > MAX_OUTPUT_ROWS:
            raise ValueError(f"the grid has more than {MAX_OUTPUT_ROWS:,} points; make it coarser")
        if self.bandwidth and (max(self.local) > 1 or self.folds or self.optimizer):
            raise ValueError("local, folds and optimizer are for choosing a bandwidth; do not give one too")
        return self


class HarmonicsSettings(_OfTable):
    angle: str
    spin_angle: str | None = None
    degrees: bool = False
    terms: tuple[str | int, ...] | None = None
    along: str | None = None
    bins: int | tuple[float, ...] | None = None
    bandwidth: PositiveFloat | None = None
    points: int | tuple[float, ...] = 41
    polarization: str | None = None
    luminosity: tuple[PositiveFloat, PositiveFloat] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.polarization is None) != (self.luminosity is None):
            raise ValueError(
                "give both polarization and luminosity (of the positive and negative spin states)"
            )
        if not self.along and (self.bins is not None or self.bandwidth):
            raise ValueError("bins and bandwidth need a variable to lie along; name it with along")
        return self


class TargetExample(Settings):
    """sin(φ − φ_S) against x_B on a simulated polarized target, in bins and through the kernel."""

    events: int = Field(500, ge=50, le=10_000_000)
    bins: tuple[PositiveInt, ...] = Field((2, 5, 10), min_length=1)
    bandwidth: PositiveFloat = 0.02
    curve_bandwidth: PositiveFloat = 0.08
