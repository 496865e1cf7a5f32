"""Networks in a folder: model.json describes them, and weights.safetensors holds them.

The Snakefile reads descriptions, so torch is imported only to load weights.
"""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save

from densemble.errors import InputError
from densemble.settings import Settings
from densemble.storage.formats import Format

if TYPE_CHECKING:
    from torch import nn

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"


def write_networks(
    folder: Path, form: Format, description: Settings, states: Sequence[Mapping[str, Any]]
) -> None:
    """Fill a folder that the caller is making atomically. `states` are the networks' state dictionaries."""
    weights = {
        f"{index}.{key}": np.array(tensor.numpy(force=True), order="C")
        for index, state in enumerate(states)
        for key, tensor in state.items()
    }
    (folder / WEIGHTS_FILE).write_bytes(save(weights))
    stamp = form.stamp({"description": description.model_dump(mode="json")})
    (folder / DESCRIPTION_FILE).write_text(json.dumps(stamp, indent=2) + "\n", encoding="utf-8")


@contextmanager
def limited_to_stored_size(folder: Path) -> Iterator[None]:
    """Stop building networks once they outgrow the stored weights, so that no description exhausts memory."""
    from torch.nn.modules.module import register_module_parameter_registration_hook

    room, builder = (folder / WEIGHTS_FILE).stat().st_size, threading.current_thread()

    def count(module: "nn.Module", name: str, parameter: "nn.Parameter") -> None:
        nonlocal room
        if threading.current_thread() is builder and (room := room - parameter.numel()) < 0:
            raise _damaged(folder)

    with register_module_parameter_registration_hook(count):
        yield


def load_weights(networks: Sequence["nn.Module"], folder: Path) -> None:
    """Give the networks the weights that `write_networks` stored."""
    from safetensors.torch import load_file
    from torch import nn

    together = nn.ModuleList(networks)
    try:
        together.load_state_dict(load_file(folder / WEIGHTS_FILE))
    except (SafetensorError, RuntimeError):
        raise _damaged(folder) from None
    finite = all(parameter.isfinite().all() for parameter in together.parameters())
    if not finite or any(buffer.isnan().any() for buffer in together.buffers()):
        raise _damaged(folder)


def _damaged(folder: Path) -> InputError:
    return InputError(f"{folder / WEIGHTS_FILE}: damaged, or from another model; copy the whole folder again")
