"""A model, loaded and ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from densemble.ensemble.devices import DeviceName, choose_device
from densemble.errors import InputError
from densemble.polarimetry.model_folder import WEIGHTS_FILE, ModelFolder, open_model_folder
from densemble.polarimetry.networks.catalogue import HEADS, build_network
from densemble.polarimetry.prediction import Predictor, predict_tracks
from densemble.tracks.batch import Tracks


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
    with torch.random.fork_rng(devices=[]):
        networks = [build_network(member.network, member.loss) for member in settings]
    _load_weights(torch.nn.ModuleList(networks), stored.folder / WEIGHTS_FILE)
    chosen = choose_device(device)
    pairs = zip(networks, settings, strict=True)
    members = [Predictor(network.to(chosen).eval(), HEADS[member.loss], chosen) for network, member in pairs]
    return Model(stored.folder, stored.description, stored.hash, members)


def _load_weights(networks: torch.nn.Module, path: Path) -> None:
    damaged = InputError(f"{path}: damaged, or from another model; copy the whole folder again")
    try:
        networks.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError):
        raise damaged from None
    if not all(tensor.isfinite().all() for tensor in networks.state_dict().values()):
        raise damaged
