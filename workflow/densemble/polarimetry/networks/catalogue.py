"""From settings to a network and its head."""

from densemble.ensemble.heads import DirectionClasses, DirectionHead, GaussianDirection, VonMises
from densemble.polarimetry.member_settings import HexagonalSettings, Loss, NetworkSettings
from densemble.polarimetry.networks.hexagonal import HexagonalNetwork
from densemble.polarimetry.networks.interface import TrackNetwork
from densemble.polarimetry.networks.square import SquareNetwork

HEADS: dict[Loss, DirectionHead] = {
    "gaussian": GaussianDirection(),
    "von-mises": VonMises(),
    "classifier": DirectionClasses(),
}


def build_network(settings: NetworkSettings, loss: Loss) -> TrackNetwork:
    if isinstance(settings, HexagonalSettings):
        return HexagonalNetwork(settings, HEADS[loss].outputs)
    return SquareNetwork(settings, HEADS[loss].outputs)
