"""Networks in a folder: model.json describes them, and weights.safetensors holds them. Needs no torch."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from densemble.settings import Settings
from densemble.storage.formats import Format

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
