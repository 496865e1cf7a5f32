"""Load the weights that `write_networks` stored."""

from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from densemble.ensemble.stored import WEIGHTS_FILE
from densemble.errors import InputError


def load_weights(networks: Sequence[nn.Module], folder: Path) -> None:
    path, together = folder / WEIGHTS_FILE, nn.ModuleList(networks)
    damaged = InputError(f"{path}: damaged, or from another model; copy the whole folder again")
    try:
        together.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError):
        raise damaged from None
    if not all(parameter.isfinite().all() for parameter in together.parameters()):
        raise damaged
    if any(buffer.isnan().any() for buffer in together.buffers()):
        raise damaged
