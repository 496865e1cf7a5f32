"""The general method's settings: the examples' arrays, the members, and the fits."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, model_validator

from densemble.ensemble.settings import Choice, TrainingSettings
from densemble.likelihood.model import ANGULAR, DISCRETE, Model
from densemble.settings import Settings


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def class_name(value: object) -> str:
    """One spelling for a class, whether it was saved as 1, 1.0, true or "1"."""
    if isinstance(value, bytes):
        return value.decode()
    return str(int(value)) if isinstance(value, int | float) and float(value).is_integer() else str(value)


Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
Shape = tuple[Annotated[int, Field(ge=1, le=1_000_000)], ...]
Shard = Path | dict[str, Path]
"""A .npz or Parquet file of named arrays, a .npy file of inputs alone, or a .npy file for each name."""


class Inputs(Settings):
    """What a network sees: one array, or several columns side by side."""

    columns: Names = ("inputs",)
    shape: Shape | None = None
    """The shape of one example, where the file holds it flat."""


class Label(Settings):
    """The feature whose density is wanted."""

    columns: Names = ("labels",)
    kind: Literal["scalar", "vector", "angle", "class"] = "scalar"
    unit: Literal["degrees", "radians"] | None = None
    classes: Annotated[tuple[Annotated[str, BeforeValidator(class_name)], ...], Field(min_length=2)] = (
        "0",
        "1",
    )
    """The classes' names, in order. A binomial density counts the second of two."""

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


Output = Literal["gaussian", "student-t", "von-mises", "mixture", "softmax"]
# For each kind of label; the first is the default.
OUTPUTS: dict[str, tuple[Output, ...]] = {
    "scalar": ("mixture", "gaussian", "student-t"),
    "vector": ("mixture", "gaussian", "student-t"),
    "angle": ("mixture", "von-mises"),
    "class": ("softmax",),
}


class ResNetSettings(Settings):
    kind: Literal["resnet-1d", "resnet-2d"]
    width: int = Field(default=16, ge=1, le=512)
    stages: tuple[Annotated[int, Field(ge=1, le=64)], ...] = Field((2, 2, 2), min_length=1, max_length=6)
    """Blocks in each stage. Each stage after the first halves the size and doubles the width."""

    @property
    def dimensions(self) -> int:
        return 1 if self.kind == "resnet-1d" else 2


class PerceptronSettings(Settings):
    kind: Literal["mlp"]
    width: int = Field(default=128, ge=1, le=8192)
    layers: int = Field(default=3, ge=1, le=32)


class ModuleSettings(Settings):
    """A user's torch module, built as `module(shape, outputs, **arguments)`."""

    kind: Literal["module"]
    module: str
    arguments: dict[str, Any] = Field(default_factory=dict)


Network = Annotated[ResNetSettings | PerceptronSettings | ModuleSettings, Field(discriminator="kind")]


class Penalty(Settings):
    """`weight` times `function(prediction, label)` of each batch joins the loss; by default `linear_bias`."""

    weight: NonNegativeFloat = 1
    function: str | None = None


class Member(Settings):
    network: Network
    output: Output
    components: int = Field(ge=1, le=32)
    training: TrainingSettings
    penalty: Penalty | None = None


class Weighting(Settings):
    """The paper's weights: σ^−λ with the best of `lambdas`, a `function` of σ, or class probabilities."""

    by: Literal["sigma", "function", "class-probability"] = "sigma"
    lambdas: tuple[Annotated[float, Field(ge=0, le=20)], ...] = Field(
        default=(0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10), min_length=1, max_length=200
    )
    function: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.by == "function") != (self.function is not None):
            raise ValueError("by: function and function: 'file.py:name' go together")
        return self


class Replicates(Settings):
    """The point fits' numbers of bootstrap replicates. With 0 for the sample, it has sandwich errors."""

    sample: int = Field(default=0, ge=0, le=100_000)
    closure: int = Field(default=100, ge=10, le=100_000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sample == 1:
            raise ValueError("sample: a bootstrap needs at least 2 replicates, and 200 for errors good to 5%")
        return self


_DENSITIES = {"scalar": ("gaussian", "cauchy"), "vector": ("gaussian",), "angle": ANGULAR, "class": DISCRETE}


class GeneralMethod(Settings):
    """All that a general study says besides where its examples are and how its jobs run."""

    inputs: Inputs = Inputs()
    label: Label = Label()
    split: Split = Split()
    network: Network
    output: Output | None = None
    components: int = Field(default=3, ge=2, le=32)
    training: TrainingSettings = TrainingSettings(steps=4000, checks=20)
    penalty: Penalty | None = None
    members: int = Field(default=5, ge=1, le=200)
    ensemble: Choice = Choice()
    density: Model
    weighting: Weighting = Weighting()
    replicates: Replicates = Replicates()

    @property
    def member(self) -> Member:
        output = self.output or OUTPUTS[self.label.kind][0]
        components = self.components if output == "mixture" else 1
        return Member(
            network=self.network,
            output=output,
            components=components,
            training=self.training,
            penalty=self.penalty,
        )

    @property
    def feature(self) -> str:
        return self.label.columns[0] if len(self.label.columns) == 1 else "label"

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        self._check_label()
        if (self.ensemble.size or 1) > self.members:
            raise ValueError(f"ensemble.size: there are only {self.members} members")
        if self.ensemble.choice != "random" and self.ensemble.size is None:
            raise ValueError("ensemble.size: say how many of the members to choose")
        return self

    def _check_label(self) -> None:
        kind, density = self.label.kind, self.density
        if self.output and self.output not in OUTPUTS[kind]:
            raise ValueError(f"output: a label of kind {kind} takes {' or '.join(OUTPUTS[kind])}")
        if not density.is_custom and density.density not in _DENSITIES[kind]:
            raise ValueError(
                f"density: a label of kind {kind} takes {', '.join(_DENSITIES[kind])} or your own"
            )
        if density.density == "binomial" and len(self.label.classes) != 2:
            raise ValueError("density: binomial needs two classes; use categorical for more")
        if kind == "vector" and density.range:
            raise ValueError("density.range: the density of a vector has no range")
        if self.weighting.by == "class-probability" and kind != "class":
            raise ValueError("weighting.by: class-probability needs a label of kind class")
        if seen := set(self.label.columns) & {*self.inputs.columns, *density.covariates}:
            raise ValueError(f"label.columns: {seen.pop()} cannot also be an input or a covariate")
        if seen := set(density.covariates) & set(self.inputs.columns):
            raise ValueError(
                f"density.covariates: remove {seen.pop()} from inputs.columns, or the networks would learn "
                "the labelled examples' own dependence on it"
            )
        if taken := {"sigma", "sigma_aleatoric", "sigma_epistemic"} & {self.feature, *density.covariates}:
            raise ValueError(f"the prediction files have their own column {taken.pop()}; rename yours")
