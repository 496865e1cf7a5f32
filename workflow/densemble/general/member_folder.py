"""A trained member of the general study, in a folder as `ensemble.stored` lays it out."""

from pathlib import Path

from safetensors.torch import load_model

from densemble.ensemble.stored import (
    DESCRIPTION_FILE,
    WEIGHTS_FILE,
    limited_to_stored_size,
    load_weights,
    write_networks,
)
from densemble.general.network import MemberNetwork
from densemble.general.settings import Member, Shape
from densemble.likelihood.prior import Prior
from densemble.settings import Settings
from densemble.storage.formats import Format

MEMBER = Format("general members", 2)
# Version 1 also has no index before the names of its weights.
_FIRST_DESCRIPTION_FILE = "member.json"


class _Description(Settings):
    member: Member
    shape: Shape
    prior: Prior


def write_member(folder: Path, network: MemberNetwork) -> None:
    """Fill a folder that the caller is making atomically."""
    description = _Description(member=network.member, shape=network.shape, prior=network.prior)
    write_networks(folder, MEMBER, description, [network.state_dict()])


def load_member(folder: Path) -> MemberNetwork:
    """A member that is a user's own module runs that module's code."""
    first = (folder / _FIRST_DESCRIPTION_FILE).exists()
    path = folder / (_FIRST_DESCRIPTION_FILE if first else DESCRIPTION_FILE)
    description = _Description.parse(MEMBER.read(path)["description"], str(path))
    with limited_to_stored_size(folder):
        network = MemberNetwork(description.member, description.shape, description.prior)
    if first:
        load_model(network, folder / WEIGHTS_FILE)
    else:
        load_weights([network], folder)
    return network.eval()
