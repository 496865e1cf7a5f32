"""What a track network is, and how it is trained."""

from typing import Annotated, Literal

from pydantic import Field

from densemble.ensemble.settings import TrainingSettings
from densemble.settings import Settings

Loss = Literal["gaussian", "von-mises", "classifier"]


class HexagonalSettings(Settings):
    """Convolves over the lit pixels, and is equivariant under the lattice's 12 symmetries."""

    kind: Literal["hexagonal"] = "hexagonal"
    width: Annotated[int, Field(ge=4, le=512)] = 16
    blocks: Annotated[int, Field(ge=1, le=64)] = 3
    context: Annotated[int, Field(ge=4, le=2048)] = 64
    """The width of the layers that see the whole track."""
    frame: Literal["axis", "lattice"] = "axis"
    """What angles are predicted relative to. The lattice's frame leaves a comb in their histogram."""
    faint_share: Annotated[float, Field(ge=0, lt=1)] = 0.35
    """Pixels up to this share of a track's mean pixel charge are seen by the first layer alone, for speed."""


class SquareSettings(Settings):
    """The paper's ResNet-19 on two shifted square images, with three rotations at test time."""

    kind: Literal["square"] = "square"
    size: Annotated[int, Field(ge=8, le=128)] = 50
    width: Annotated[int, Field(ge=1, le=256)] = 64
    stages: Annotated[tuple[Annotated[int, Field(ge=1, le=64)], ...], Field(min_length=1, max_length=5)] = (
        2,
        2,
        2,
        2,
    )


NetworkSettings = Annotated[HexagonalSettings | SquareSettings, Field(discriminator="kind")]


class MemberSettings(Settings):
    network: NetworkSettings = HexagonalSettings()
    loss: Loss = "von-mises"
    training: TrainingSettings
    charge_scale: Annotated[float, Field(ge=0.02, le=50)] = 1.0
    """Charges are multiplied by this before the network, which expects about 3,000 ADC counts a keV."""
    imitate: bool = False
    """Learn the answers of the model that it starts from, not the truth (distillation).

    Those answers scatter far less than the truth, so few tracks bring a cheaper network close to the model.
    """
