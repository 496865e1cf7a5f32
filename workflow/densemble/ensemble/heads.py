"""Output heads: what a network's raw numbers mean, and the loss that teaches them."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Head(Protocol):
    @property
    def outputs(self) -> int:
        """How many raw numbers the network gives for an example."""

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        """Each example's negative log-likelihood, up to a constant."""

    def error(self, raw: Tensor, label: Tensor) -> Tensor:
        """Each example's squared error of the point prediction, by which members are ranked."""


class DirectionHead(Head, Protocol):
    """Labels are unit vectors in the plane."""

    def predict(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The unit vector, its aleatoric sigma, and the length of the posterior mean vector."""

    def error(self, raw: Tensor, label: Tensor) -> Tensor:
        return (self.predict(raw)[0] - label).square().sum(-1)


class GaussianDirection(DirectionHead):
    """½ log σ² + ‖v − v̂‖² / 2σ², whose optimum has σ² = 2 (1 − |E v|)."""

    outputs = 3

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        log_variance = self._log_variance(raw)
        return 0.5 * (log_variance + self.error(raw, label) * torch.exp(-log_variance))

    def predict(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        variance = self._log_variance(raw).exp()
        return (
            functional.normalize(raw[:, :2], dim=-1, eps=1e-6),
            variance.sqrt(),
            torch.relu(1 - variance / 2),
        )

    @staticmethod
    def _log_variance(raw: Tensor) -> Tensor:
        # A guess at random has σ² = 2. Above that the posterior vector would be clipped to nothing.
        return math.log(2) + functional.logsigmoid(raw[:, 2] + 2)


class VonMises(DirectionHead):
    """log I₀(κ) − κ v·v̂, with κ = σ⁻². The network gives κv̂, in which the loss is smooth and convex."""

    outputs = 2

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        concentration = self._concentration(raw)
        return torch.special.i0e(concentration).log() + concentration - (raw * label).sum(-1)

    def predict(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        concentration = self._concentration(raw)
        length = torch.special.i1e(concentration) / torch.special.i0e(concentration)
        return functional.normalize(raw, dim=-1), concentration.rsqrt(), length

    @staticmethod
    def _concentration(raw: Tensor) -> Tensor:
        return (raw.square().sum(-1) + 1e-12).sqrt()


@dataclass(frozen=True)
class DirectionClasses(DirectionHead):
    """A classifier over equal sectors. Its `length` is the probability of the likeliest one."""

    outputs: int = 36

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        turns = torch.atan2(label[:, 1], label[:, 0]) / math.tau
        return functional.cross_entropy(
            raw, (turns * self.outputs).floor().long() % self.outputs, reduction="none"
        )

    def predict(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        probability, sector = raw.softmax(-1).max(-1)
        angle = (sector + 0.5) * (math.tau / self.outputs)
        sigma = math.sqrt(math.tau) / (self.outputs * probability)  # of a Gaussian with this peak
        return torch.stack([angle.cos(), angle.sin()], -1), sigma, probability


def linear_bias(prediction: Tensor, label: Tensor) -> Tensor:
    """A penalty: the mean square of the part of a batch's errors that a straight line in the label explains.

    That part is an offset, and the pull towards the middle of the training labels.
    """
    error, centred = prediction - label, label - label.mean(0)
    slope_squared = (error * centred).mean(0).square() / (centred.square().mean(0) + 1e-6)
    return (error.mean(0).square() + slope_squared).sum()
