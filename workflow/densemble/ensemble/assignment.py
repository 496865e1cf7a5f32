"""What the training stage asks of a study's trainer, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from densemble.ensemble.supervision import Supervision


@dataclass(frozen=True)
class Assignment:
    name: str
    seed: int
    """The study's."""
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
    """Puts its description and weights in a folder."""
    history: Sequence[Mapping[str, float]]
