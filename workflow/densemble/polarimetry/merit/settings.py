"""What the study compares and how: ensembles, methods, the values to tune, the bootstrap and the figures."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from densemble.ensemble.settings import Choice
from densemble.polarimetry.member_settings import Loss
from densemble.settings import Settings

MOMENTS = "moments"


class Ensemble(Choice):
    """`size` members (default: all) of those trained under one of `losses`."""

    name: str = Field(pattern=r"^[A-Za-z0-9_-]+$")
    losses: tuple[Loss, ...] = Field(min_length=1)
    choice: Literal["random", "top-error"] = "random"

    @property
    def classifies(self) -> bool:
        return "classifier" in self.losses

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == MOMENTS:
            raise ValueError(f"the name {MOMENTS} stands for the moment analysis; choose another")
        if self.classifies and (len(self.losses) > 1 or self.size != 1):
            raise ValueError(f"{self.name}: classifiers cannot be averaged; give it size 1 and no other loss")
        return self

    def check_members(self, losses: Sequence[str]) -> None:
        """Refuse an ensemble that members trained under `losses`, one entry each, cannot fill."""
        found = sum(loss in self.losses for loss in losses)
        if found < (self.size or 1):
            raise ValueError(
                f"ensemble {self.name} needs {self.size or 1} of the members with loss "
                f"{' or '.join(self.losses)}, but there are {found}; train more or lower its size"
            )


Weighting = Literal["none", "ellipticity-cut", "ellipticity", "confidence-cut", "sigma", "exact"]
BASELINES: dict[str, Weighting] = {"moments": "none", "weighted_moments": "ellipticity"}


class Method(Settings):
    """Angles from the moment analysis or from a named ensemble, and a way to weight them."""

    name: str = Field(min_length=1)
    angles: str
    weighting: Weighting = "none"


def check_methods(methods: Sequence[Method], ensembles: Sequence[Ensemble]) -> None:
    """Raise a ValueError for methods that the study could not evaluate."""
    allowed = {MOMENTS: ("none", "ellipticity-cut", "ellipticity")} | {
        ensemble.name: ("none", "confidence-cut") if ensemble.classifies else ("none", "sigma", "exact")
        for ensemble in ensembles
    }
    for method in methods:
        if method.angles not in allowed:
            raise ValueError(f"method {method.name}: angles must be one of {', '.join(allowed)}")
        if method.weighting not in allowed[method.angles]:
            choices = ", ".join(allowed[method.angles])
            raise ValueError(f"method {method.name}: weighting must be one of {choices} for {method.angles}")
    for weighting in BASELINES.values():
        baseline(methods, weighting)


def baseline(methods: Sequence[Method], weighting: Weighting) -> int:
    """The place in `methods` of the moment analysis with this weighting."""
    for index, method in enumerate(methods):
        if (method.angles, method.weighting) == (MOMENTS, weighting):
            return index
    raise ValueError(f"the ratios need a method with angles {MOMENTS} and weighting {weighting}; add one")


Share = Annotated[float, Field(ge=0, lt=1)]


class Tuning(Settings):
    """Exponents λ of the weight σ^−λ, and shares of events that a cut removes."""

    lambdas: tuple[Annotated[float, Field(ge=0, le=20)], ...] = Field(
        default=tuple(step / 10 for step in range(61)), min_length=1, max_length=1000
    )
    confidence_cuts: tuple[Share, ...] = Field(
        default=tuple(step / 20 for step in range(19)), min_length=1, max_length=1000
    )
    ellipticity_cut: Share = 0.2


class BootstrapSettings(Settings):
    """`replicates` samples of `events` events from each test pool, shared among `jobs` jobs a spectrum."""

    replicates: int = Field(default=200, ge=2, le=100_000)
    events: int = Field(360_000, ge=100, le=10**9)
    jobs: int = Field(default=4, ge=1, le=1000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.jobs > self.replicates:
            raise ValueError("jobs must not exceed replicates")
        return self

    def replicates_of(self, job: int) -> range:
        return range(job * self.replicates // self.jobs, (job + 1) * self.replicates // self.jobs)


class Figures(Settings):
    angle_bins: int = Field(default=24, ge=4, le=360)
    tracks: int = Field(default=2, ge=1, le=8)
    """How many tracks of each spectrum are drawn."""
