"""A residual network that convolves over a track's lit hexagonal pixels and nothing else."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from densemble.ensemble.devices import Batch
from densemble.polarimetry.member_settings import HexagonalSettings
from densemble.polarimetry.networks.hexagonal_inputs import (
    PIXEL_FEATURES,
    TAPS,
    TRACK_FEATURES,
    hexagonal_inputs,
)
from densemble.polarimetry.networks.hexagonal_layers import Layout, convolve_inputs, run_block
from densemble.polarimetry.networks.interface import (
    LENGTH_UNIT,
    SIDE_OUTPUTS,
    Inputs,
    TrackNetwork,
    split_outputs,
)
from densemble.polarimetry.networks.lanes import LANES
from densemble.polarimetry.networks.views import canonical_views
from densemble.tracks.batch import Tracks

_TAPS = len(TAPS)
_CPU_BATCH_VALUES = 1 << 20  # pixels × width
_GPU_BATCH_VALUES = 1 << 25


class _Block(nn.Module):
    """Each pixel hears from its neighbours and from the whole track."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.gather = nn.Linear(width, context)
        self.think = _perceptron(context, context, context)
        self.tell = nn.Linear(context, 2 * width)
        self.convolve = nn.Linear(_TAPS * width, width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)

    def forward(
        self, features: Tensor, totals: Tensor, context: Tensor, layout: Layout
    ) -> tuple[Tensor, ...]:
        context = context + self.gather(totals / layout.count)
        context = context + self.think(context)
        return *run_block(
            features, self.tell(context), self.convolve.weight, self.mix.weight, layout
        ), context


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class HexagonalNetwork(TrackNetwork):
    capture = True

    def __init__(self, settings: HexagonalSettings, outputs: int) -> None:
        super().__init__()
        width, context = settings.width, settings.context
        self.width, self.along_axis = width, settings.frame == "axis"
        self.faint_share, self.serial = settings.faint_share, width == LANES
        self.embed = nn.Linear(TRACK_FEATURES, context)
        self.stem = nn.Linear(_TAPS * PIXEL_FEATURES, width, bias=False)
        self.blocks = nn.ModuleList(_Block(width, context) for _ in range(settings.blocks))
        self.attend = nn.Linear(width, 1, bias=False)
        self.gather = nn.Linear(2 * width, context)
        self.think = _perceptron(context, 2 * context, context)
        self.answer = nn.Linear(context, SIDE_OUTPUTS + outputs)

    def inputs(self, clusters: Tracks, training: bool, gpu: bool) -> Inputs:
        views = canonical_views(clusters, every_tie=not training, along_axis=self.along_axis)
        return Inputs(
            views, hexagonal_inputs(clusters, views, self.faint_share, gpu, spare_views=gpu and not training)
        )

    def batch_ends(self, pixels: np.ndarray, gpu: bool) -> np.ndarray:
        batch = np.cumsum(pixels) * self.width // (_GPU_BATCH_VALUES if gpu else _CPU_BATCH_VALUES)
        return np.flatnonzero(np.diff(batch)) + 1

    def forward(self, batch: Batch) -> Batch:
        layout, pixels = Layout(batch), batch["pixels"]
        context = self.embed(batch["summary"]).float()
        # Dark places have only dark taps, and with no bias they stay zero.
        features = functional.silu(convolve_inputs(pixels, self.stem.weight, layout))
        totals = layout.total(features)
        for block in self.blocks:
            features, totals, context = block(features, totals, context, layout)
        attention = layout.softmax(self.attend(features))
        pooled = [layout.total(features * attention), totals / layout.count]
        context = context + self.gather(torch.cat(pooled, -1))
        context = context + self.think(context)
        with torch.autocast(pixels.device.type, enabled=False):
            outputs = split_outputs(self.answer(context))
        outputs["impact"] = 0.25 * outputs["impact"] + layout.total(attention * layout.position)
        return outputs | {"attention": attention}

    def side_loss(self, outputs: Batch, batch: Batch) -> Tensor:
        """Also draw the attention to the true impact point."""
        layout = Layout(batch)
        distances = (layout.position - layout.spread(batch["impact"])).square().sum(-1, keepdim=True)
        target = layout.softmax(12 - distances * LENGTH_UNIT**2 * 2) * layout.spread(batch["gas"][:, None])
        surprise = -(target * (outputs["attention"] + 1e-12).log()).sum() / layout.views
        return super().side_loss(outputs, batch) + 0.2 * surprise
