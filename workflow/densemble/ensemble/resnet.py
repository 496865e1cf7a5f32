"""A residual network for small images or time series (He et al. 2015)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_LAYERS = {1: (nn.Conv1d, nn.BatchNorm1d), 2: (nn.Conv2d, nn.BatchNorm2d)}


def _convolution(dimensions: int, inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    convolution, normalisation = _LAYERS[dimensions]
    return nn.Sequential(
        convolution(inputs, outputs, size, stride, size // 2, bias=False), normalisation(outputs)
    )


class _Block(nn.Module):
    def __init__(self, dimensions: int, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _convolution(dimensions, inputs, outputs, 3, stride)
        self.second = _convolution(dimensions, outputs, outputs, 3)
        reshapes = stride > 1 or inputs != outputs
        self.shortcut = _convolution(dimensions, inputs, outputs, 1, stride) if reshapes else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.second(torch.relu(self.first(features))) + self.shortcut(features))


class ResNetBody(nn.Module):
    """(batch, channels, *size) to (batch, `features`). The defaults are ResNet-18's.

    Each stage after the first halves the size and doubles the width.
    """

    def __init__(self, dimensions: int, channels: int, width: int = 64, stages: Sequence[int] = (2, 2, 2, 2)):
        super().__init__()
        layers: list[nn.Module] = [_convolution(dimensions, channels, width, 3), nn.ReLU()]
        self.features = width
        for stage, blocks in enumerate(stages):
            for block in range(blocks):
                layers.append(
                    _Block(dimensions, self.features, width << stage, 2 if stage and not block else 1)
                )
                self.features = width << stage
        self.layers = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images).flatten(2).mean(-1)
