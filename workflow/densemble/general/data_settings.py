"""Where a user's examples are, and what their arrays mean."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from densemble.settings import Settings


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def class_name(value: object) -> str:
    """One spelling for a class, whether it was saved as 1, 1.0, true or "1"."""
    if isinstance(value, bytes):
        return value.decode()
    return str(int(value)) if isinstance(value, int | float) and float(value).is_integer() else str(value)


Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
Shard = Path | dict[str, Path]
"""A .npz or Parquet file of named arrays, a .npy file of inputs alone, or a .npy file for each name."""


class Inputs(Settings):
    """What a network sees: one array, or several columns side by side."""

    columns: Names = ("inputs",)
    shape: tuple[PositiveInt, ...] | None = None
    """Of one example, where the file holds it flat."""


class Label(Settings):
    """The feature whose density is wanted."""

    columns: Names = ("labels",)
    kind: Literal["scalar", "vector", "angle", "class"] = "scalar"
    unit: Literal["degrees", "radians"] | None = None
    classes: Annotated[tuple[Annotated[str, BeforeValidator(class_name)], ...], Field(min_length=2)] = (
        "0",
        "1",
    )
    """In order. A binomial density counts the second of two."""

    @property
    def radians_per_unit(self) -> float:
        return math.pi / 180 if self.unit == "degrees" else 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.kind == "angle") != (self.unit is not None):
            raise ValueError("unit (degrees or radians) is needed for an angle, and for nothing else")
        if len(self.columns) > 1 and self.kind != "vector":
            raise ValueError("only a label of kind vector has several columns")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes names one class twice")
        if self.kind != "class" and self.classes != ("0", "1"):
            raise ValueError("classes is for a label of kind class")
        return self


class Split(Settings):
    """Shares of the labelled examples that are held out; the rest train."""

    validation: float = Field(default=0.05, gt=0, lt=1)
    tuning: float = Field(default=0.15, gt=0, lt=1)
    closure: float = Field(default=0.15, gt=0, lt=1)
    most: PositiveInt = 200_000
    """No held-out set takes many more examples than this."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.validation + self.tuning + self.closure >= 1:
            raise ValueError("the held-out shares leave nothing to train on")
        return self
