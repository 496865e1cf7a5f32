"""Networks for plain arrays: each maps (batch, *shape) to (batch, outputs)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from densemble.ensemble.resnet import ResNetBody
from densemble.errors import InputError


def channel_axis(shape: Sequence[int], dimensions: int) -> int | None:
    """In one example of this shape: the shorter of its first and last axes, if it has one to spare."""
    if len(shape) not in (dimensions, dimensions + 1):
        raise InputError(
            f"network: a {dimensions}-D ResNet needs examples with {dimensions} axes, and perhaps one for "
            f"channels, but these have shape {tuple(shape)}; set inputs.shape or choose another network"
        )
    return None if len(shape) == dimensions else 0 if shape[0] <= shape[-1] else dimensions


class ResNet(nn.Module):
    """It is also given each sample's coordinates, since its pooling alone would forget where things are."""

    coordinates: Tensor

    def __init__(
        self, shape: Sequence[int], outputs: int, dimensions: int, width: int, stages: Sequence[int]
    ):
        super().__init__()
        self._channel_axis = channel_axis(shape, dimensions)
        channels, *size = self._channels_first(torch.empty(1, *shape)).shape[1:]
        ramps = torch.meshgrid(*(torch.linspace(-1, 1, length) for length in size), indexing="ij")
        self.register_buffer("coordinates", torch.stack(ramps), persistent=False)
        self.body = ResNetBody(dimensions, channels + dimensions, width, stages)
        _drop_batch_statistics(self.body)
        hidden = max(64, self.body.features)
        self.head = nn.Sequential(
            nn.Linear(self.body.features, hidden), nn.SiLU(), nn.Linear(hidden, outputs)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        coordinates = self.coordinates.expand(len(inputs), *self.coordinates.shape)
        return self.head(self.body(torch.cat([self._channels_first(inputs), coordinates], dim=1)))

    def _channels_first(self, inputs: Tensor) -> Tensor:
        return inputs[:, None] if self._channel_axis is None else inputs.movedim(self._channel_axis + 1, 1)


def _drop_batch_statistics(body: ResNetBody) -> None:
    """Turn each batch normalisation into its convolution's bias, and start each block as the identity.

    A batch's statistics depend on its labels. That noise in training, absent later, miscalibrates σ and
    offsets the predictions, by more than a density's parameters can bear.
    """
    for name, pair in list(body.named_modules()):
        if isinstance(pair, nn.Sequential) and isinstance(pair[0], nn.Conv1d | nn.Conv2d):
            convolution = pair[0]
            del pair[1]
            convolution.bias = nn.Parameter(torch.zeros(convolution.out_channels))
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
            if name.endswith("second"):
                nn.init.zeros_(convolution.weight)


def perceptron(shape: Sequence[int], outputs: int, width: int, layers: int) -> nn.Module:
    stack: list[nn.Module] = [nn.Flatten()]
    for size in [math.prod(shape), *[width] * (layers - 1)]:
        stack += [nn.Linear(size, width), nn.SiLU()]
    return nn.Sequential(*stack, nn.Linear(width, outputs))
