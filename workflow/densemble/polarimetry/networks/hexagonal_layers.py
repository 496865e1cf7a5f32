"""The hexagonal network's layers over pixels: by torch on any device, or by compiled loops on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from densemble.ensemble.devices import Batch
from densemble.polarimetry.networks import hexagonal_loops as loops
from densemble.polarimetry.networks.hexagonal_inputs import TAPS
from densemble.polarimetry.networks.lanes import LANES

_TAPS = len(TAPS)


class Layout:
    """Moves values between views and their pixels."""

    def __init__(self, batch: Batch) -> None:
        self.owner, self.views = batch["owner"], len(batch["summary"])
        owned = batch["pixels"][: len(self.owner)]
        self.lit, self.position = owned[..., :1].contiguous(), owned[..., 1:3]
        # After the first layer, a faint neighbour counts as a missing one.
        self.input_taps, self.taps = batch["taps"], batch["taps"].clamp(max=self.lit.numel() - 1)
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


def convolve_inputs(pixels: Tensor, weight: Tensor, layout: Layout) -> Tensor:
    if _loops_serve(weight):
        return _CompiledStem.apply(pixels, weight, layout)
    return functional.linear(_neighbourhoods(pixels, layout.input_taps), weight).view(
        *layout.lit.shape[:2], -1
    )


def run_block(
    features: Tensor, film: Tensor, convolve: Tensor, mix: Tensor, layout: Layout
) -> tuple[Tensor, Tensor]:
    """Convolve, shift and scale by each view's `film`, activate, mix and add. Also gives views' totals."""
    if _loops_serve(mix):
        return _CompiledBlock.apply(features, film, convolve, mix, layout, torch.is_grad_enabled())
    shift, scale = layout.spread(film).chunk(2, -1)
    hidden = _Convolution.apply(features, convolve.to(features.dtype), layout.taps)
    hidden = functional.silu(torch.addcmul(shift, hidden, 1 + scale))
    features = torch.addcmul(features, functional.linear(hidden, mix), layout.lit.to(features.dtype))
    return features, layout.total(features)


def _loops_serve(weight: Tensor) -> bool:
    return weight.is_cpu and len(weight) == LANES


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


def _opposite(weight: Tensor) -> Tensor:
    """A convolution's adjoint is the same gather with opposite taps, so a backward pass needs no scatter.

    That holds as long as dark places have zero features and zero gradients.
    """
    width = len(weight)
    return weight.view(width, _TAPS, width).flip(1).transpose(0, 1).reshape(-1, width)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, taps: Tensor) -> Tensor:
        ctx.save_for_backward(features, weight, taps)
        return (_neighbourhoods(features, taps) @ weight.T).view_as(features)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight, taps = ctx.saved_tensors
        width = len(weight)
        gathered = _neighbourhoods(gradients[0], taps)
        by_tap = (gathered.T @ features.flatten(0, 1)).view(_TAPS, width, width)
        return (
            (gathered @ _opposite(weight)).view_as(features),
            by_tap.flip(0).transpose(0, 1).reshape(width, -1),
            None,
        )


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _arrays(*tensors: Tensor) -> tuple[np.ndarray, ...]:
    return tuple(map(_array, tensors))


def _weight_gradient(values: Tensor, taps: Tensor, gradient: Tensor) -> Tensor:
    return torch.from_numpy(loops.weight_gradient(*_arrays(values, taps, gradient))).T


class _CompiledStem(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pixels: Tensor, weight: Tensor, layout: Layout) -> Tensor:
        ctx.inputs = pixels, layout
        result = pixels.new_empty(*layout.lit.shape[:2], LANES)
        loops.convolve_inputs(*_arrays(pixels, layout.input_taps, weight.T, result))
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        pixels, layout = ctx.inputs
        return None, _weight_gradient(pixels, layout.input_taps, gradients[0]), None


class _CompiledBlock(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        film: Tensor,
        convolve: Tensor,
        mix: Tensor,
        layout: Layout,
        learning: bool,
    ) -> tuple[Tensor, Tensor]:
        result, totals = torch.empty_like(features), features.new_zeros(layout.views, LANES)
        convolution = torch.empty_like(features if learning else features[:0])
        loops.run_block(
            _array(features),
            _arrays(layout.taps, layout.owner, layout.lit),
            _array(film),
            _arrays(convolve.T, mix.T),
            _arrays(result, totals, convolution),
        )
        ctx.layout = layout
        ctx.save_for_backward(features, film, convolve, mix, convolution)
        return result, totals

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (features, film, convolve, mix, convolution), layout = ctx.saved_tensors, ctx.layout
        of_features, of_convolution, hidden, of_mixed = (torch.empty_like(features) for _ in range(4))
        of_film = torch.zeros_like(film)
        loops.block_gradients(
            _arrays(*gradients),
            _array(convolution),
            _arrays(layout.taps, layout.owner, layout.lit),
            _array(film),
            _arrays(_opposite(convolve), mix),
            _arrays(of_features, of_film, of_convolution, hidden, of_mixed),
        )
        of_mix = of_mixed.flatten(0, 1).T @ hidden.flatten(0, 1)
        return (
            of_features,
            of_film,
            _weight_gradient(features, layout.taps, of_convolution),
            of_mix,
            None,
            None,
        )
