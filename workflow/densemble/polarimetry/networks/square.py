"""The paper's network: a ResNet on the two square images made by shifting the odd or the even rows."""

import numpy as np
import torch
from torch import Tensor, nn

from densemble.compiled import compiled
from densemble.ensemble.devices import Batch
from densemble.ensemble.resnet import ResNetBody
from densemble.polarimetry.member_settings import SquareSettings
from densemble.polarimetry.networks.interface import (
    CHARGE_UNIT,
    SIDE_OUTPUTS,
    Inputs,
    TrackNetwork,
    split_outputs,
)
from densemble.polarimetry.networks.views import axial, fixed_views
from densemble.tracks.batch import Tracks

_THIRD_TURNS = (0, 2, 4)
_CPU_BATCH_VALUES = 1 << 20  # image area × width
_GPU_BATCH_VALUES = 1 << 27


class SquareNetwork(TrackNetwork):
    mean: Tensor
    spread: Tensor

    def __init__(self, settings: SquareSettings, outputs: int) -> None:
        super().__init__()
        self.size, self.width = settings.size, settings.width
        self.body = ResNetBody(2, 2, settings.width, settings.stages)
        self.hidden = nn.Linear(self.body.features, self.body.features)
        self.answer = nn.Linear(self.body.features, SIDE_OUTPUTS + outputs)
        self.register_buffer("mean", torch.zeros(self.size, self.size, 2))
        self.register_buffer("spread", torch.ones(self.size, self.size, 2))

    def inputs(self, clusters: Tracks, training: bool, gpu: bool) -> Inputs:
        views = fixed_views(len(clusters), (0,) if training else _THIRD_TURNS)
        images = torch.zeros(len(views), self.size, self.size, 2, dtype=torch.float32, pin_memory=gpu)
        _draw(
            clusters.offsets,
            clusters.column,
            clusters.row,
            clusters.charge,
            views.track,
            views.symmetry,
            images.numpy(),
        )
        return Inputs(views, {"images": images})

    def batch_ends(self, pixels: np.ndarray, gpu: bool) -> np.ndarray:
        tracks = max(1, (_GPU_BATCH_VALUES if gpu else _CPU_BATCH_VALUES) // (self.size**2 * self.width))
        return np.arange(tracks, len(pixels), tracks)

    def adapt(self, sample: Tracks) -> None:
        images = self.inputs(sample, training=True, gpu=False).tensors["images"]
        self.mean.copy_(images.mean(0))
        # Without a floor, a corner that is almost never lit would magnify the first track to reach it.
        self.spread.copy_(images.std(0, correction=0) + 0.05)

    def forward(self, batch: Batch) -> Batch:
        images = ((batch["images"] - self.mean) / self.spread).permute(0, 3, 1, 2)
        if self.training and images.is_cpu:
            images = images.contiguous()  # torch's CPU backward pass corrupts memory with few channels last
        return split_outputs(self.answer(torch.relu(self.hidden(self.body(images)))))


@compiled()
def _draw(
    offsets: np.ndarray,
    column: np.ndarray,
    row: np.ndarray,
    charge: np.ndarray,
    tracks: np.ndarray,
    symmetries: np.ndarray,
    images: np.ndarray,
) -> None:
    size = images.shape[1]
    for view in range(len(tracks)):
        pixels = range(offsets[tracks[view]], offsets[tracks[view] + 1])
        total = sum_a = sum_b = 0
        for pixel in pixels:
            a, b = axial(column[pixel], row[pixel], symmetries[view])
            total, sum_a, sum_b = total + charge[pixel], sum_a + charge[pixel] * a, sum_b + charge[pixel] * b
        # Centre on a pixel near the charge centre; what then lies outside the image is lost.
        centre_b = round(sum_b / total)
        centre_a = round((sum_a + 0.5 * sum_b) / total - 0.5 * centre_b)
        for pixel in pixels:
            a, b = axial(column[pixel], row[pixel], symmetries[view])
            a, b = a - centre_a, b - centre_b
            for shift in range(2):
                x, y = a + ((b + shift) >> 1) + size // 2, b + size // 2
                if 0 <= x < size and 0 <= y < size:
                    images[view, y, x, shift] = charge[pixel] / CHARGE_UNIT
