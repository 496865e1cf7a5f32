"""How a member is trained."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from densemble.settings import Settings


class TrainingSettings(Settings):
    optimizer: Literal["muon", "adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 3e-3
    """The peak: it rises over the first 3% of the steps and then falls linearly to zero."""
    weight_decay: NonNegativeFloat = 0.01
    batch_size: PositiveInt = 128
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    """Training ends after `steps` or `epochs`, whichever comes first."""
    checks: PositiveInt = 10
    """How often in all the validation loss is measured. The weights with the lowest one are kept."""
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
