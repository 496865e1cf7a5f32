"""A model is a folder: model.json describes its members, and weights.safetensors holds them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from densemble.ensemble.stored import DESCRIPTION_FILE, WEIGHTS_FILE, write_networks
from densemble.errors import InputError
from densemble.polarimetry.member_settings import MemberSettings
from densemble.polarimetry.thresholds import Thresholds
from densemble.settings import Settings
from densemble.storage.formats import Format

FEATURE_VERSION = 2
"""Raise this when a change to the networks or their inputs would make stored weights answer differently."""
MODEL = Format("models", 1)
BUNDLED = Path(__file__).with_name("bundled")


class StoredMember(Settings):
    """One member's entry in model.json."""

    name: str
    seed: int
    settings: MemberSettings
    validation_loss: float
    validation_error: float
    provenance: dict[str, Any] = Field(default_factory=dict)


class Description(Settings):
    feature_version: int = FEATURE_VERSION
    thresholds: Thresholds
    members: Annotated[tuple[StoredMember, ...], Field(min_length=1, max_length=2000)]


@dataclass(frozen=True)
class ModelFolder:
    """What can be known of a model without torch."""

    folder: Path
    description: Description
    hash: str
    """A digest of all that decides its predictions: weights, architectures, losses and thresholds."""

    @property
    def thresholds(self) -> Thresholds:
        return self.description.thresholds


def open_model_folder(folder: Path | str | None = None) -> ModelFolder:
    """Read a model's description. With no folder, that of the bundled model."""
    folder = BUNDLED if folder is None else Path(folder)
    description = _read_description(folder)
    return ModelFolder(folder, description, _hash(description, (folder / WEIGHTS_FILE).read_bytes()))


def write_model(folder: Path, description: Description, states: Sequence[Mapping[str, Any]]) -> None:
    """Fill a folder that the caller is making atomically. `states` are the members' state dictionaries."""
    write_networks(folder, MODEL, description, states)


def _read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        raise InputError(f"{folder}: not a model: it has no {DESCRIPTION_FILE}; name a model's folder")
    description = Description.parse(MODEL.read(path).get("description"), str(path))
    if description.feature_version == 1:
        return _of_first_version(description)
    if description.feature_version != FEATURE_VERSION:
        raise InputError(
            f"{path}: its networks take inputs that this densemble does not make; upgrade to use it"
        )
    return description


def _of_first_version(description: Description) -> Description:
    """Version 1 had no `frame` or `faint_share`. Give them the values that its networks were trained with."""
    values = description.model_dump()
    for member in values["members"]:
        if "frame" in member["settings"]["network"]:
            member["settings"]["network"] |= {"frame": "lattice", "faint_share": 0}
    return Description(**values)


def _hash(description: Description, weights: bytes) -> str:
    # Layer sizes are in the weights' own header. Settings added later must not change a stored model's hash.
    losses = [member.settings.loss for member in description.members]
    recipe = [
        description.feature_version,
        description.thresholds.cluster,
        description.thresholds.moments,
        losses,
    ]
    if description.feature_version > 1:
        inputs: Any = {"charge_scale": True, "network": {"frame", "faint_share"}}
        recipe.append([member.settings.model_dump(include=inputs) for member in description.members])
    return hashlib.sha256(json.dumps(recipe).encode() + weights).hexdigest()[:16]
