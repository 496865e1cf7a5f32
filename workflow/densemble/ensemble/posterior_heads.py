"""Heads whose output is a whole distribution over the label, for likelihoods that integrate over it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from densemble.ensemble.heads import Head, VonMises

# In units of the labels' standard deviation.
_SMALLEST_SCALE = 1e-4
_FREE_LOG_MASS = 2.0


class PosteriorHead(Head, Protocol):
    """Labels have two axes: standardised numbers, unit vectors, or one-hot classes."""

    def posterior(self, raw: Tensor) -> dict[str, Tensor]:
        """`weight` of each component or class; for components also `location`, `scale` and perhaps `dof`."""

    def mean(self, raw: Tensor) -> Tensor:
        """The label's expectation."""

    def error(self, raw: Tensor, label: Tensor) -> Tensor:
        return (self.mean(raw) - label).square().sum(-1)


@dataclass(frozen=True)
class GaussianMixture(PosteriorHead):
    """Components with diagonal covariances (Bishop 1994), cut to the labels' `support` and normalised on it.

    Without the cut, the components would be spent on imitating the edges of the training labels.
    """

    support: Sequence[tuple[float, float]]
    components: int = 1
    resolution: Sequence[float] = (0.0,)
    """No component is narrower, on each axis."""

    @property
    def outputs(self) -> int:
        return self.components * (1 + 2 * len(self.support))

    def posterior(self, raw: Tensor) -> dict[str, Tensor]:
        log_weight, location, scale = self._components(raw)
        return {"weight": log_weight.exp(), "location": location, "scale": scale}

    def mean(self, raw: Tensor) -> Tensor:
        log_weight, location, scale = self._components(raw)
        low, high, log_mass = self._cut(location, scale)
        at_low, at_high = ((-0.5 * end.square() - log_mass).clamp(max=20).exp() for end in (low, high))
        means = location + scale * (at_low - at_high) / math.sqrt(math.tau)
        return ((log_weight + log_mass.sum(-1)).softmax(-1)[..., None] * means).sum(1)

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        log_weight, location, scale = self._components(raw)
        each = -(0.5 * ((label[:, None] - location) / scale).square() + scale.log()).sum(-1)
        log_mass = (log_weight + self._cut(location, scale)[2].sum(-1)).logsumexp(-1)
        # What lies outside is free; this keeps enough inside for integrals over it to be accurate.
        leaving = 0.1 * torch.relu(-log_mass - _FREE_LOG_MASS).square()
        return log_mass - (log_weight + each).logsumexp(-1) + leaving

    def _components(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        location, width = raw[:, self.components :].unflatten(1, (2, self.components, -1)).unbind(1)
        return raw[:, : self.components].log_softmax(-1), location, _scale(width, self.resolution)

    def _cut(self, location: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The support's ends in each component's own units, and the logarithm of the mass between them."""
        low, high = ((ends - location) / scale for ends in location.new_tensor(self.support).T)
        near, far = (
            torch.special.log_ndtr(torch.minimum(a, -b).clamp(-30, 30)) for a, b in ((high, low), (low, high))
        )
        return low, high, near + (-torch.expm1(far - near)).clamp(min=1e-12).log()


@dataclass(frozen=True)
class StudentT(PosteriorHead):
    """Heavy tails. More than 2 degrees of freedom, so that σ exists."""

    dimensions: int
    resolution: Sequence[float] = (0.0,)

    @property
    def outputs(self) -> int:
        return 2 * self.dimensions + 1

    def posterior(self, raw: Tensor) -> dict[str, Tensor]:
        return {
            "weight": torch.ones_like(raw[:, :1]),
            "location": self.mean(raw)[:, None],
            "scale": _scale(raw[:, None, self.dimensions : -1], self.resolution),
            "dof": 2.1 + (raw[:, -1:] + 1).clamp(max=5).exp(),
        }

    def mean(self, raw: Tensor) -> Tensor:
        return raw[:, : self.dimensions]

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        parts = self.posterior(raw)
        student = torch.distributions.StudentT(
            parts["dof"], self.mean(raw), parts["scale"][:, 0], validate_args=False
        )
        return -student.log_prob(label).sum(-1)


@dataclass(frozen=True)
class VonMisesMixture(PosteriorHead):
    """`location` is an angle in radians, and `scale` is κ^−½."""

    components: int = 1

    @property
    def outputs(self) -> int:
        return 3 * self.components

    def posterior(self, raw: Tensor) -> dict[str, Tensor]:
        direction, sigma, _ = self._each(raw)
        weight = raw[:, : self.components].softmax(-1)
        return {
            "weight": weight,
            "location": torch.atan2(direction[..., 1], direction[..., 0]),
            "scale": sigma,
        }

    def mean(self, raw: Tensor) -> Tensor:
        direction, _, length = self._each(raw)
        return ((raw[:, : self.components].softmax(-1) * length)[..., None] * direction).sum(1)

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        each = -VonMises().loss(self._vectors(raw), label[:, None])
        return -(raw[:, : self.components].log_softmax(-1) + each).logsumexp(-1)

    def _vectors(self, raw: Tensor) -> Tensor:
        """κ times the direction. It grows exponentially, so that a precise angle needs no huge output."""
        vectors = raw[:, self.components :].unflatten(1, (self.components, 2))
        return vectors * (0.5 * (vectors.square().sum(-1, keepdim=True) + 1e-12).sqrt()).clamp(max=10).exp()

    def _each(self, raw: Tensor) -> list[Tensor]:
        answers = VonMises().predict(self._vectors(raw).flatten(0, 1))
        return [values.unflatten(0, (-1, self.components)) for values in answers]


@dataclass(frozen=True)
class Softmax(PosteriorHead):
    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    def posterior(self, raw: Tensor) -> dict[str, Tensor]:
        return {"weight": self.mean(raw)}

    def mean(self, raw: Tensor) -> Tensor:
        return raw.softmax(-1)

    def loss(self, raw: Tensor, label: Tensor) -> Tensor:
        return functional.cross_entropy(raw, label, reduction="none")


def _scale(raw: Tensor, resolution: Sequence[float]) -> Tensor:
    return functional.softplus(raw) / math.log(2) + _SMALLEST_SCALE + raw.new_tensor(resolution)
