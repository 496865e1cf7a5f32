"""Which trained members an ensemble of the study holds."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from densemble.ensemble.choice import Choice
from densemble.polarimetry.member_settings import Loss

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
            raise ValueError(f"{self.name}: a classifier stands alone; give it no other loss, and size 1")
        return self

    def check_members(self, losses: Sequence[str]) -> None:
        """Refuse an ensemble that members trained under `losses`, one entry each, cannot fill."""
        found = sum(loss in self.losses for loss in losses)
        if found < (self.size or 1):
            raise ValueError(
                f"ensemble {self.name} needs {self.size or 1} of the members with loss "
                f"{' or '.join(self.losses)}, but there are {found}; train more or lower its size"
            )
