"""A trained member is a folder: member.json describes it, and weights.safetensors holds it."""

import json
from pathlib import Path

from safetensors.torch import load_model, save_model

from densemble.general.member_settings import Member
from densemble.general.network import MemberNetwork
from densemble.likelihood.prior import Prior
from densemble.settings import Settings
from densemble.storage.formats import Format

MEMBER = Format("general members", 1)
_DESCRIPTION_FILE = "member.json"
_WEIGHTS_FILE = "weights.safetensors"


class _Description(Settings):
    member: Member
    shape: tuple[int, ...]
    prior: Prior


def write_member(folder: Path, network: MemberNetwork) -> None:
    """Fill a folder that the caller is making atomically."""
    description = _Description(member=network.member, shape=network.shape, prior=network.prior)
    stamp = MEMBER.stamp({"description": description.model_dump(mode="json")})
    (folder / _DESCRIPTION_FILE).write_text(json.dumps(stamp) + "\n", encoding="utf-8")
    save_model(network.cpu(), str(folder / _WEIGHTS_FILE))


def load_member(folder: Path) -> MemberNetwork:
    """A member that is a user's own module runs that module's code."""
    path = folder / _DESCRIPTION_FILE
    description = _Description.parse(MEMBER.read(path)["description"], str(path))
    network = MemberNetwork(description.member, description.shape, description.prior)
    load_model(network, folder / _WEIGHTS_FILE)
    return network.eval()
