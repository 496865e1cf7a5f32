"""A residual network that convolves over a track's lit hexagonal pixels and nothing else."""

from typing import Any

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
from densemble.polarimetry.networks.interface import (
    LENGTH_UNIT,
    SIDE_OUTPUTS,
    Inputs,
    TrackNetwork,
    split_outputs,
)
from densemble.polarimetry.networks.views import canonical_views
from densemble.tracks.batch import Tracks

_TAPS = len(TAPS)
_CPU_BATCH_VALUES = 1 << 19  # pixels × width
_CPU_PIECE_VALUES = 1 << 15  # convolved at a time, so that the gathered neighbours stay in cache
_GPU_BATCH_VALUES = 1 << 25


def _neighbourhoods(features: Tensor, taps: Tensor) -> Tensor:
    """(tiles, places, width) to (tiles × places, 7 × width)."""
    rows = features.flatten(0, 1)
    if rows.is_cuda and rows[0].nbytes % 16 == 0:
        # CUDA's index_select spends a block of threads on each short row. Moving 16-byte words is far faster.
        words = rows.contiguous().view(torch.complex128)
        places = torch.arange(words.shape[1], device=rows.device).add(taps[:, None], alpha=words.shape[1])
        gathered = words.take(places).view(rows.dtype)
    else:
        gathered = rows.index_select(0, taps)
    return gathered.view(-1, _TAPS * rows.shape[1])


class _Convolution(torch.autograd.Function):
    """Its adjoint is the same gather with opposite taps, so the backward pass needs no scatter.

    That holds as long as dark places have zero features and zero gradients.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, taps: Tensor) -> Tensor:
        ctx.save_for_backward(features, weight, taps)
        if features.is_cuda:
            return (_neighbourhoods(features, taps) @ weight.T).view_as(features)
        result, places = torch.empty_like(features), _CPU_PIECE_VALUES // len(weight)
        for some_taps, piece in zip(
            taps.split(_TAPS * places), result.flatten(0, 1).split(places), strict=True
        ):
            torch.mm(_neighbourhoods(features, some_taps), weight.T, out=piece)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight, taps = ctx.saved_tensors
        width = len(weight)
        gathered = _neighbourhoods(gradients[0], taps)
        opposite = weight.view(width, _TAPS, width).flip(1).transpose(0, 1).reshape(-1, width)
        by_tap = (gathered.T @ features.flatten(0, 1)).view(_TAPS, width, width)
        return (
            (gathered @ opposite).view_as(features),
            by_tap.flip(0).transpose(0, 1).reshape(width, -1),
            None,
        )


class _Layout:
    """Moves values between views and their pixels."""

    def __init__(self, batch: Batch) -> None:
        self.taps, self.owner, self.views = batch["taps"], batch["owner"], len(batch["summary"])
        self.lit, self.position = batch["pixels"][..., :1].contiguous(), batch["pixels"][..., 1:3]
        self.count = self.total(self.lit).clamp(min=1)

    def total(self, values: Tensor) -> Tensor:
        by_tile = values.sum(1, dtype=torch.float32)
        return by_tile.new_zeros(self.views, by_tile.shape[1]).index_add_(0, self.owner, by_tile)

    def spread(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.owner).unsqueeze(1)

    def softmax(self, scores: Tensor) -> Tensor:
        # Bounded scores need no running maximum.
        weights = (12 * torch.tanh(scores.float() / 12)).exp() * self.lit
        return weights / self.spread(self.total(weights) + 1e-12)


class _Block(nn.Module):
    """Each pixel hears from its neighbours and from the whole track."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.gather = nn.Linear(width, context)
        self.think = _perceptron(context, context, context)
        self.tell = nn.Linear(context, 2 * width)
        self.convolve = nn.Linear(_TAPS * width, width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)

    def forward(self, features: Tensor, context: Tensor, layout: _Layout) -> tuple[Tensor, Tensor]:
        context = context + self.gather(layout.total(features) / layout.count)
        context = context + self.think(context)
        shift, scale = layout.spread(self.tell(context)).chunk(2, -1)
        hidden = _Convolution.apply(features, self.convolve.weight.to(features.dtype), layout.taps)
        hidden = functional.silu(torch.addcmul(shift, hidden, 1 + scale))
        return torch.addcmul(features, self.mix(hidden), layout.lit.to(features.dtype)), context


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class HexagonalNetwork(TrackNetwork):
    capture = True

    def __init__(self, settings: HexagonalSettings, outputs: int) -> None:
        super().__init__()
        width, context = settings.width, settings.context
        self.width = width
        self.embed = nn.Linear(TRACK_FEATURES, context)
        self.stem = nn.Linear(_TAPS * PIXEL_FEATURES, width, bias=False)
        self.blocks = nn.ModuleList(_Block(width, context) for _ in range(settings.blocks))
        self.attend = nn.Linear(width, 1, bias=False)
        self.gather = nn.Linear(2 * width, context)
        self.think = _perceptron(context, 2 * context, context)
        self.answer = nn.Linear(context, SIDE_OUTPUTS + outputs)

    def inputs(self, clusters: Tracks, training: bool, gpu: bool) -> Inputs:
        views = canonical_views(clusters, every_tie=not training)
        return Inputs(views, hexagonal_inputs(clusters, views, gpu, spare_views=gpu and not training))

    def batch_ends(self, pixels: np.ndarray, gpu: bool) -> np.ndarray:
        batch = np.cumsum(pixels) * self.width // (_GPU_BATCH_VALUES if gpu else _CPU_BATCH_VALUES)
        return np.flatnonzero(np.diff(batch)) + 1

    def forward(self, batch: Batch) -> Batch:
        layout, pixels = _Layout(batch), batch["pixels"]
        context = self.embed(batch["summary"]).float()
        # Dark places have only dark taps, and with no bias they stay zero.
        features = functional.silu(self.stem(_neighbourhoods(pixels, layout.taps))).view(
            *pixels.shape[:2], -1
        )
        for block in self.blocks:
            features, context = block(features, context, layout)
        attention = layout.softmax(self.attend(features))
        pooled = [layout.total(features * attention), layout.total(features) / layout.count]
        context = context + self.gather(torch.cat(pooled, -1))
        context = context + self.think(context)
        with torch.autocast(pixels.device.type, enabled=False):
            outputs = split_outputs(self.answer(context))
        outputs["impact"] = 0.25 * outputs["impact"] + layout.total(attention * layout.position)
        return outputs | {"attention": attention}

    def side_loss(self, outputs: Batch, batch: Batch) -> Tensor:
        """Also draw the attention to the true impact point."""
        layout = _Layout(batch)
        distances = (layout.position - layout.spread(batch["impact"])).square().sum(-1, keepdim=True)
        target = layout.softmax(12 - distances * LENGTH_UNIT**2 * 2) * layout.spread(batch["gas"][:, None])
        surprise = -(target * (outputs["attention"] + 1e-12).log()).sum() / layout.views
        return super().side_loss(outputs, batch) + 0.2 * surprise
