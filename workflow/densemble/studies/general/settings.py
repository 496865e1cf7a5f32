"""The schema of a general study. Each stage's own settings are defined beside that stage."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveFloat, PositiveInt, Tag, model_validator

from densemble.ensemble.settings import Choice, TrainingSettings
from densemble.general.settings import (
    OUTPUTS,
    Inputs,
    Label,
    Member,
    ModuleSettings,
    Network,
    Output,
    Penalty,
    Replicates,
    Split,
    Weighting,
    as_list,
)
from densemble.likelihood.model import ANGULAR, DISCRETE, Model
from densemble.planning.study import ExistingFile, TrainingStudy, check_unique
from densemble.plugins import source_file
from densemble.settings import Settings

_Shard = Annotated[
    Annotated[ExistingFile, Tag("file")] | Annotated[dict[str, ExistingFile], Tag("arrays")],
    Discriminator(lambda value: "arrays" if isinstance(value, dict) else "file"),
]
Files = Annotated[tuple[_Shard, ...], BeforeValidator(as_list), Field(min_length=1)]
Count = Annotated[int, Field(ge=100, le=500_000)]

_DENSITIES = {"scalar": ("gaussian", "cauchy"), "vector": ("gaussian",), "angle": ANGULAR, "class": DISCRETE}
_EXAMPLE_TRUTHS = {
    "heights": {"location", "scale"},
    "resonance": {"location", "scale"},
    "defects": {"intercept", "temperature", "speed"},
    "flights": {"location", "scale"},
}
_FLIGHT_SAMPLES = ("about-an-hour", "late")


class Example(Settings):
    """A worked example's data in place of `labelled` and of each sample's `files`."""

    name: Literal["heights", "resonance", "defects", "flights"]
    labelled: Count


class SampleEntry(Settings):
    """Unlabelled examples whose density is wanted. `truth` is only shown, or for an example simulated."""

    name: str = Field(min_length=1, max_length=60, coerce_numbers_to_str=True)
    files: Files | None = None
    labelled: Files | None = None
    """A few examples drawn from the sample at random, with their labels."""
    count: Count | None = None
    truth: dict[str, float] = Field(default_factory=dict)


class Study(TrainingStudy):
    gpus: bool = False
    example: Example | None = None
    labelled: Files | None = None
    samples: tuple[SampleEntry, ...] = Field(min_length=1)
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
    training_minutes: PositiveFloat = 60
    memory_mb: PositiveInt = 4000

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

    def plugins(self) -> dict[str, list[Path]]:
        """The file of the user's own code, if any, behind each of these keys."""
        references = {
            "network": self.network.module if isinstance(self.network, ModuleSettings) else None,
            "penalty": self.penalty.function if self.penalty else None,
            "density": self.density.density if self.density.is_custom else None,
            "weighting": self.weighting.function,
        }
        return {key: [source_file(reference)] if reference else [] for key, reference in references.items()}

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_unique((sample.name for sample in self.samples), "samples")
        self._check_data()
        self._check_label()
        if (self.ensemble.size or 1) > self.members:
            raise ValueError(f"ensemble.size: there are only {self.members} members")
        if self.ensemble.choice != "random" and self.ensemble.size is None:
            raise ValueError("ensemble.size: say how many of the members to choose")
        self.plugins()
        return self

    def _check_data(self) -> None:
        if (self.example is None) == (self.labelled is None):
            raise ValueError("labelled: name the files of labelled examples, or else give an example")
        for sample in self.samples:
            if not self.example and (sample.count or not sample.files):
                raise ValueError(f"samples: {sample.name} needs files, and no count")
            if self.example and (sample.files or sample.labelled or not sample.count):
                raise ValueError(f"samples: in an example, {sample.name} needs a count, and no files")
            if self.example and self.example.name == "flights" and sample.name not in _FLIGHT_SAMPLES:
                raise ValueError(f"samples: those of the flights example are {' and '.join(_FLIGHT_SAMPLES)}")
            if self.example and set(sample.truth) != (needed := _EXAMPLE_TRUTHS[self.example.name]):
                raise ValueError(f"samples: the truth of {sample.name} must give {', '.join(sorted(needed))}")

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
