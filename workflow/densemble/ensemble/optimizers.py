"""Optimizers and the learning-rate schedule."""

import torch
from torch import nn

from densemble.ensemble.muon import Muon
from densemble.ensemble.settings import TrainingSettings

_WARM_UP = 0.03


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
