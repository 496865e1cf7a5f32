"""All that a training run needs in order to go on exactly where it stopped."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from densemble.storage.atomic import atomic_path

log = logging.getLogger(__name__)


@dataclass
class TrainingState:
    network: nn.Module
    optimizers: list[torch.optim.Optimizer]
    loss_sum: Tensor
    """The summed loss of the training batches since the last validation."""
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    stamp: str
    """A digest of code, settings and data. A file with another stamp is ignored."""
    seconds: float = 60.0

    def save(self, state: TrainingState) -> None:
        groups = {
            "run": {"loss_sum": state.loss_sum, "random": torch.get_rng_state()},
            "network": state.network.state_dict(),
            "best": state.best_weights,
        }
        for index, optimizer in enumerate(state.optimizers):
            for parameter, values in optimizer.state_dict()["state"].items():
                groups[f"optimizer {index} {parameter}"] = values
        tensors = {
            f"{group}/{name}": tensor.to("cpu", copy=True).contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        metadata = {"stamp": self.stamp, "step": str(state.step), "history": json.dumps(state.history)}
        with atomic_path(self.path) as partial:
            partial.write_bytes(save(tensors, metadata))

    def restore(self, state: TrainingState) -> None:
        if not self.path.exists():
            return
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata()
                if metadata["stamp"] != self.stamp:
                    log.info("%s is from other code, settings or data; starting afresh", self.path)
                    return
                for key in file.offset_keys():
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError:
            log.info("%s is damaged; starting afresh", self.path)
            return
        state.step, state.history = int(metadata["step"]), json.loads(metadata["history"])
        state.network.load_state_dict(groups["network"])
        state.best_weights = groups.get("best", {})
        state.loss_sum.copy_(groups["run"]["loss_sum"])
        torch.set_rng_state(groups["run"]["random"])
        for index, optimizer in enumerate(state.optimizers):
            prefix = f"optimizer {index} "
            saved = {int(key.removeprefix(prefix)): groups[key] for key in groups if key.startswith(prefix)}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
        log.info("resuming from step %d", state.step)
