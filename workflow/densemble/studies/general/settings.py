"""The schema of a general study. Each stage's own settings are defined beside that stage."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveFloat, PositiveInt, Tag, model_validator

from densemble.general.settings import (
    GeneralMethod,
    ModuleSettings,
    as_list,
)
from densemble.planning.study import ExistingFile, TrainingStudy, check_unique
from densemble.plugins import source_file
from densemble.settings import Settings

_Shard = Annotated[
    Annotated[ExistingFile, Tag("file")] | Annotated[dict[str, ExistingFile], Tag("arrays")],
    Discriminator(lambda value: "arrays" if isinstance(value, dict) else "file"),
]
Files = Annotated[tuple[_Shard, ...], BeforeValidator(as_list), Field(min_length=1)]
Count = Annotated[int, Field(ge=100, le=500_000)]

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


class Study(GeneralMethod, TrainingStudy):
    gpus: bool = False
    example: Example | None = None
    labelled: Files | None = None
    samples: tuple[SampleEntry, ...] = Field(min_length=1)
    training_minutes: PositiveFloat = 60
    memory_mb: PositiveInt = 4000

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
