"""A member's network, with the scaling of its inputs and labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from densemble.ensemble.array_networks import ResNet, channel_axis, perceptron
from densemble.ensemble.devices import Batch
from densemble.ensemble.posterior_heads import (
    GaussianMixture,
    PosteriorHead,
    Softmax,
    StudentT,
    VonMisesMixture,
)
from densemble.errors import InputError
from densemble.general.settings import (
    Member,
    ModuleSettings,
    Network,
    PerceptronSettings,
    ResNetSettings,
)
from densemble.general.wild_inputs import input_limits, no_limits
from densemble.likelihood.posteriors import Family, Posteriors
from densemble.likelihood.prior import Marginal, Prior
from densemble.plugins import load

_FARTHEST_SCALES = 6


class MemberNetwork(nn.Module):
    input_centre: Tensor
    input_scale: Tensor
    input_limits: Tensor

    def __init__(self, member: Member, shape: Sequence[int], prior: Prior) -> None:
        super().__init__()
        self.member, self.shape, self.prior = member, tuple(shape), prior
        self.head, self.family = _head(member, prior)
        self.body = _body(member.network, self.shape, self.head.outputs)
        own = _separately_scaled_axis(member.network, self.shape)
        scaled = [length if axis == own else 1 for axis, length in enumerate(shape)]
        self.register_buffer("input_centre", torch.zeros(scaled))
        self.register_buffer("input_scale", torch.ones(scaled))
        self.register_buffer("input_limits", torch.tensor(no_limits(self.shape)))
        self.register_load_state_dict_pre_hook(_allow_absent_limits)
        self.label_centre, self.label_scale = np.reshape(
            [_centre_and_scale(part) for part in prior.marginals], (-1, 2)
        ).T

    def adapt(self, inputs: np.ndarray) -> None:
        """Learn the scaling from a fair sample of the training examples."""
        limits = input_limits(inputs)
        inputs = inputs.clip(*limits[:2])
        self.input_limits.copy_(torch.tensor(limits))
        axes = (0, *(axis + 1 for axis, length in enumerate(self.input_centre.shape) if length == 1))
        spread = inputs.std(axes, np.float64, keepdims=True)[0]
        self.input_centre.copy_(torch.tensor(inputs.mean(axes, np.float64, keepdims=True)[0]))
        self.input_scale.copy_(torch.tensor(np.where(spread > 0, spread, 1)))

    def forward(self, batch: Batch) -> Batch:
        low, high, far_low, far_high, typical = self.input_limits
        inputs = batch["inputs"]
        inputs = torch.where((inputs < far_low) | (inputs > far_high), typical, inputs.clamp(low, high))
        return {"raw": self.body((inputs - self.input_centre) / self.input_scale)}

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Labels as the head takes them."""
        if self.prior.kind == "class":
            return (labels == np.arange(self.head.outputs)).astype(np.float32)
        if self.prior.kind == "angle":
            return np.hstack([np.cos(labels), np.sin(labels)]).astype(np.float32)
        return ((labels - self.label_centre) / self.label_scale).astype(np.float32)

    def posteriors(self, raw: Tensor) -> Posteriors:
        """The posteriors that the network's outputs stand for, in the labels' own units."""
        parts = {name: part.numpy(force=True) for name, part in self.head.posterior(raw.double()).items()}
        if self.prior.kind in ("scalar", "vector"):
            shape = parts["weight"].shape + ((-1,) if len(self.label_scale) > 1 else ())
            parts["location"] = (parts["location"] * self.label_scale + self.label_centre).reshape(shape)
            parts["scale"] = (parts["scale"] * self.label_scale).reshape(shape)
            # An input unlike any in training can send every component far from all the labels.
            low, high = self.prior.box.T
            reach = _FARTHEST_SCALES * parts["scale"]
            parts["location"] = parts["location"].clip(low - reach, high + reach)
        return Posteriors(self.family, self.prior, **parts)


def _allow_absent_limits(network: MemberNetwork, stored: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Older members were trained without limits."""
    stored.setdefault(f"{prefix}input_limits", network.input_limits)


def _centre_and_scale(labels: Marginal) -> tuple[float, float]:
    """The mean and standard deviation, which in bins stretched for long tails are of the bulk alone."""
    middles = labels.middles
    if labels.inner_edges:
        middles = middles.clip(*labels.quantiles(np.array([0.01, 0.99])))
    centre = middles @ labels.shares
    width = np.diff(labels.edges).min()
    return float(centre), float(np.sqrt((middles - centre) ** 2 @ labels.shares + width**2 / 12))


def _head(member: Member, prior: Prior) -> tuple[PosteriorHead, Family]:
    components = member.components if member.output == "mixture" else 1
    if prior.kind == "class":
        return Softmax(len(prior.shares)), "softmax"
    if prior.kind == "angle":
        return VonMisesMixture(components), "von-mises"
    support, resolution = [], []
    for labels in prior.marginals:
        centre, scale = _centre_and_scale(labels)
        support.append(((labels.low - centre) / scale, (labels.high - centre) / scale))
        resolution.append(labels.resolution / scale)
    if member.output == "student-t":
        return StudentT(len(support), resolution), "student-t"
    return GaussianMixture(support, components, resolution), "gaussian"


def _body(network: Network, shape: tuple[int, ...], outputs: int) -> nn.Module:
    if isinstance(network, PerceptronSettings):
        return perceptron(shape, outputs, network.width, network.layers)
    if isinstance(network, ResNetSettings):
        return ResNet(shape, outputs, network.dimensions, network.width, network.stages)
    return _users_module(network, shape, outputs)


def _users_module(network: ModuleSettings, shape: tuple[int, ...], outputs: int) -> nn.Module:
    build = load(network.module)
    try:
        module = build(shape, outputs, **network.arguments)
        found = tuple(module.eval()(torch.zeros(2, *shape)).shape)
    except Exception as error:
        raise InputError(
            f"{network.module}: must build a torch module from (shape, outputs, **arguments) that takes "
            f"batches of shape {shape} ({type(error).__name__}: {error})"
        ) from error
    if found != (2, outputs):
        raise InputError(f"{network.module}: gives shape {found} for 2 examples; it must give (2, {outputs})")
    return module


def _separately_scaled_axis(network: Network, shape: tuple[int, ...]) -> int | None:
    """A ResNet's channels, or the features of a vector: those may each have their own unit."""
    if isinstance(network, ResNetSettings):
        return channel_axis(shape, network.dimensions)
    return 0 if len(shape) == 1 else None
