"""Optimizers and the learning-rate schedule."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from densemble.ensemble.settings import TrainingSettings

_WARM_UP = 0.03  # of the steps
_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2  # the typical size of an AdamW update, so that one learning rate serves both


def make_optimizers(network: nn.Module, settings: TrainingSettings) -> list[torch.optim.Optimizer]:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "sgd":
        return [torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay)]
    # Muon is for hidden matrices; biases and thin outer layers stay with AdamW.
    hidden = [p for p in parameters if settings.optimizer == "muon" and p.ndim == 2 and min(p.shape) >= 16]
    others = [p for p in parameters if not any(p is matrix for matrix in hidden)]
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(others, rate, betas=(0.9, 0.99), weight_decay=decay, fused=True)
    ]
    if hidden:
        optimizers.append(Muon(hidden, rate, decay))
    return optimizers


def take_step(optimizers: list[torch.optim.Optimizer], peak_rate: float, step: int, steps: int) -> None:
    rate = peak_rate * min((step + 1) / (_WARM_UP * steps + 1), (steps - step) / ((1 - _WARM_UP) * steps), 1)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()


class Muon(torch.optim.Optimizer):
    """Momentum, with each matrix's update made nearly orthogonal (Jordan et al. 2024).

    torch.optim.Muon treats one matrix at a time in bf16, which on most CPUs takes longer than a small
    network's whole step. This one stacks the matrices of each shape and keeps their precision.
    """

    def __init__(self, matrices: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonalised(gradient.lerp_(momentum, _MOMENTUM))
            size = group["lr"] * _ADAM_RMS * max(matrices[0].shape) ** 0.5
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, update.contiguous().unbind(), alpha=-size)


def _orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
