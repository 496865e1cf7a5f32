"""Networks built from their settings, and a model that is loaded and ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from densemble.ensemble.devices import DeviceName, choose_device
from densemble.ensemble.heads import DirectionClasses, DirectionHead, GaussianDirection, VonMises
from densemble.ensemble.stored import limited_to_stored_size, load_weights
from densemble.polarimetry.member_settings import HexagonalSettings, Loss, NetworkSettings
from densemble.polarimetry.model_folder import ModelFolder, open_model_folder
from densemble.polarimetry.networks.hexagonal import HexagonalNetwork
from densemble.polarimetry.networks.interface import TrackNetwork
from densemble.polarimetry.networks.square import SquareNetwork
from densemble.polarimetry.prediction import Predictor, predict_tracks
from densemble.tracks.batch import Tracks

HEADS: dict[Loss, DirectionHead] = {
    "gaussian": GaussianDirection(),
    "von-mises": VonMises(),
    "classifier": DirectionClasses(),
}


def build_network(settings: NetworkSettings, loss: Loss) -> TrackNetwork:
    if isinstance(settings, HexagonalSettings):
        return HexagonalNetwork(settings, HEADS[loss].outputs)
    return SquareNetwork(settings, HEADS[loss].outputs)


@dataclass(frozen=True)
class Model(ModelFolder):
    members: Sequence[Predictor]

    @property
    def is_classifier(self) -> bool:
        return self.description.members[0].settings.loss == "classifier"

    def predict(self, clusters: Tracks) -> dict[str, np.ndarray]:
        """See `predict_tracks`. Threads may share a model."""
        return predict_tracks(self.members, clusters)


def load_model(folder: Path | str | None = None, device: DeviceName = "auto") -> Model:
    """Open a model that the workflow made, or the bundled one. No code in the folder is ever run."""
    stored = open_model_folder(folder)
    settings = [member.settings for member in stored.description.members]
    with torch.random.fork_rng(devices=[]), limited_to_stored_size(stored.folder):
        networks = [build_network(member.network, member.loss) for member in settings]
    load_weights(networks, stored.folder)
    chosen = choose_device(device)
    pairs = zip(networks, settings, strict=True)
    members = [
        Predictor(network.to(chosen).eval(), HEADS[member.loss], chosen, member.charge_scale)
        for network, member in pairs
    ]
    return Model(stored.folder, stored.description, stored.hash, members)
