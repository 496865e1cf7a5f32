"""What a member of the general study is, and how it is trained."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from densemble.ensemble.settings import TrainingSettings
from densemble.settings import Settings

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
    stages: tuple[PositiveInt, ...] = Field((2, 2, 2), min_length=1, max_length=6)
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
