"""How members are trained, and which of them an ensemble holds."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from densemble.settings import Settings


class TrainingSettings(Settings):
    optimizer: Literal["muon", "adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 3e-3
    """The peak: it rises over the first 3% of the steps and then falls linearly to zero."""
    weight_decay: NonNegativeFloat = 0.01
    batch_size: int = Field(default=128, ge=1, le=1 << 20)
    steps: int | None = Field(default=None, ge=1, le=10**9)
    epochs: float | None = Field(default=None, gt=0, le=10**6)
    """Training ends after `steps` or `epochs`, whichever comes first."""
    checks: int = Field(default=10, ge=1, le=10_000)
    """How many times the validation loss is measured. The weights with the lowest one are kept."""
    patience: PositiveInt | None = None
    """Stop early after this many checks without a new lowest validation loss."""

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.steps is None and self.epochs is None:
            raise ValueError("give steps or epochs")
        return self

    def total_steps(self, examples: int) -> int:
        by_epochs = None if self.epochs is None else max(1, round(self.epochs * examples / self.batch_size))
        return min(limit for limit in (self.steps, by_epochs) if limit)


class Choice(Settings):
    size: PositiveInt | None = None
    """How many members to take. None takes all."""
    choice: Literal["random", "top-error", "low-bias"] = "random"
