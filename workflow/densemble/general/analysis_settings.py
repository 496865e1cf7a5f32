"""How the general study weights, fits and checks."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from densemble.settings import Settings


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
    """Of the bootstrap. With none for the sample, its errors are the sandwich's."""

    sample: int = Field(default=0, ge=0, le=100_000)
    closure: int = Field(default=100, ge=10, le=100_000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sample == 1:
            raise ValueError("sample: a bootstrap needs at least 2 replicates, and 200 for errors good to 5%")
        return self
