"""Train one member, with early stopping."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from densemble.ensemble.checkpoints import TrainingState
from densemble.ensemble.devices import Batch, device_function, mixed_precision, on_device
from densemble.ensemble.heads import Head
from densemble.ensemble.optimizers import make_optimizers, take_step
from densemble.ensemble.settings import TrainingSettings
from densemble.ensemble.sources import BatchSource
from densemble.ensemble.supervision import Supervision
from densemble.errors import DensembleError, InputError

log = logging.getLogger(__name__)

_GRADIENT_NORM = 2.0


@dataclass(frozen=True)
class Assignment:
    """What the training stage hands to a study's trainer, which returns a `FinishedMember`."""

    name: str
    seed: int
    """The study's seed. The trainer derives the member's from it and `name`."""
    recipe: Mapping[str, Any]
    """The trainer's own settings."""
    training: Sequence[Path]
    validation: Sequence[Path]
    start_from: Path | None
    device: torch.device
    threads: int
    supervision: Supervision


@dataclass(frozen=True)
class FinishedMember:
    write: Callable[[Path], None]
    """Writes the member's description and weights into a folder."""
    history: Sequence[Mapping[str, float]]


@dataclass(frozen=True)
class Learner:
    """`network` maps a batch to named tensors; `head` scores `raw` against the batch's `label`."""

    network: nn.Module
    head: Head
    penalty: Callable[[Batch, Batch], Tensor] | None = None
    """A further term of the training loss, from the network's outputs and the batch."""
    capture: bool = False
    """On a GPU, replay the step as a captured graph. Batches must then come in few shapes."""


@dataclass(frozen=True)
class Trained:
    """The record of a run. The network itself is left holding its best weights."""

    history: list[dict[str, float]]
    """A row for each check: step, epoch, training_loss, validation_loss, validation_error."""
    best: dict[str, float]


def train(
    learner: Learner,
    source: BatchSource,
    validation: Callable[[], Iterable[Batch]],
    settings: TrainingSettings,
    device: torch.device,
    supervision: Supervision | None = None,
) -> Trained:
    """Seed torch before building the network. A member that diverges raises, by name."""
    supervision = supervision or Supervision()
    network = learner.network.to(device).train()
    steps = settings.total_steps(source.examples)
    check_at = {math.ceil(steps * (check + 1) / settings.checks) for check in range(settings.checks)}
    epochs = steps * settings.batch_size / source.examples
    state = TrainingState(network, make_optimizers(network, settings), torch.zeros((), device=device))
    find_gradients = device_function(_gradient_function(learner, device), device, learner.capture)

    def check() -> None:
        loss, error = _validate(learner, validation(), device)
        done = state.step - state.history[-1]["step"] if state.history else 0
        row = {
            "step": state.step,
            "epoch": epochs * state.step / steps,
            "training_loss": state.loss_sum.item() / done if done else loss,
            "validation_loss": loss,
            "validation_error": error,
        }
        log.info("%s: %s", supervision.name, ", ".join(f"{key} {value:.6g}" for key, value in row.items()))
        if not all(map(math.isfinite, row.values())):
            raise _diverged(supervision.name, f"its loss is not finite by step {state.step}")
        state.history.append(row)
        state.loss_sum.zero_()
        if done and _best(state.history) is row:
            state.best_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}

    with supervision.watching(state, steps, epochs) as after_step:
        if not state.history:
            check()
        batches = source.batches(state.step, settings.batch_size, device)
        while state.step < steps and not _out_of_patience(state.history, settings.patience):
            state.loss_sum += find_gradients(next(batches))
            take_step(state.optimizers, settings.learning_rate, state.step, steps)
            state.step += 1
            if state.step in check_at:
                check()
            after_step()
        best, untrained = _best(state.history), state.history[0]["validation_loss"]
        if best["validation_loss"] > untrained + 0.1 * (1 + abs(untrained)):
            raise _diverged(supervision.name, "it predicts worse than before training")
    network.load_state_dict(state.best_weights)
    network.eval()
    return Trained(state.history, best)


def _gradient_function(learner: Learner, device: torch.device) -> Callable[[Batch], Tensor]:
    """Return a function that fills each parameter's gradient and gives the head's mean loss."""
    parameters = [parameter for parameter in learner.network.parameters() if parameter.requires_grad]
    gradients = [torch.zeros_like(parameter) for parameter in parameters]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient

    def find_gradients(batch: Batch) -> Tensor:
        with mixed_precision(device):
            outputs = learner.network(batch)
        loss = learner.head.loss(outputs["raw"].float(), batch["label"]).mean()
        total = loss + learner.penalty(outputs, batch) if learner.penalty else loss
        # Gradients stay at one address, where every captured graph can write them.
        torch._foreach_copy_(gradients, torch.autograd.grad(total, parameters, materialize_grads=True))
        nn.utils.clip_grad_norm_(parameters, _GRADIENT_NORM, foreach=True)
        return loss.detach()

    return find_gradients


@torch.no_grad()
def _validate(learner: Learner, batches: Iterable[Batch], device: torch.device) -> tuple[float, float]:
    learner.network.eval()
    sums, count = torch.zeros(2, dtype=torch.float64, device=device), 0
    for batch in batches:
        batch = on_device(batch, device)
        with mixed_precision(device):
            raw = learner.network(batch)["raw"].float()
        label = batch["label"]
        sums += torch.stack([learner.head.loss(raw, label).sum(), learner.head.error(raw, label).sum()])
        count += len(label)
    learner.network.train()
    if not count:
        raise InputError("the validation data hold no usable example; check the files and thresholds")
    loss, error = (sums / count).tolist()
    return loss, error


def _best(history: list[dict[str, float]]) -> dict[str, float]:
    return min(history[1:], key=lambda row: row["validation_loss"])


def _out_of_patience(history: list[dict[str, float]], patience: int | None) -> bool:
    if patience is None or len(history) < 2:
        return False
    return len(history) - 1 - history.index(_best(history)) >= patience


def _diverged(name: str, cause: str) -> DensembleError:
    return DensembleError(f"{name} diverged: {cause}. Lower its learning_rate")
