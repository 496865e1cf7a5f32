"""What every track network provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from densemble.ensemble.devices import Batch
from densemble.polarimetry.networks.flattening import COMB_SHAPE
from densemble.polarimetry.networks.views import Views
from densemble.tracks.batch import Tracks

LENGTH_UNIT = 4.0
"""Pixels, in which inputs and the impact point are measured."""
CHARGE_UNIT = 500.0
ADC_PER_KEV = 3000.0
"""Only a starting point: networks learn the energy as a factor on this scale."""
SIDE_OUTPUTS = 6


@dataclass(frozen=True)
class Inputs:
    views: Views
    tensors: Batch


class TrackNetwork(nn.Module, ABC):
    """`forward` gives, for each view, `raw` for the head and the outputs of `split_outputs`."""

    capture = False
    """Whether a GPU may replay it as a captured graph."""
    serial = False
    """Whether a CPU does most of its work on one thread, so that torch's other threads would only wait."""
    comb: Tensor
    """What `flattened` takes out of the angles. It stays zero until it is measured, after training."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("comb", torch.zeros(COMB_SHAPE))
        # Version 1 stored no comb, and so takes none out.
        self.register_load_state_dict_pre_hook(
            lambda network, state, prefix, *_: state.setdefault(f"{prefix}comb", network.comb)
        )

    @abstractmethod
    def inputs(self, clusters: Tracks, training: bool, gpu: bool) -> Inputs:
        """One view a track for training, and all that prediction averages over otherwise.

        For a GPU, tensors are pinned, and may be padded at their ends so that batches come in few shapes.
        """

    @abstractmethod
    def batch_ends(self, pixels: np.ndarray, gpu: bool) -> np.ndarray:
        """Where to split tracks of these sizes into batches that predict fastest."""

    def adapt(self, sample: Tracks) -> None:
        """Set any scaling of the inputs from some training tracks."""

    def side_loss(self, outputs: Batch, batch: Batch) -> Tensor:
        """Teach the energy, impact point and place of conversion, which also sharpens the angle."""
        gas = batch["gas"]
        direction = (outputs["direction"] - batch["direction"]).square().sum(-1)
        impact = ((outputs["impact"] - batch["impact"]).square().sum(-1) + 1e-3).sqrt()
        energy = ((outputs["log_energy"] - batch["log_energy"]).square() + 1e-2).sqrt()
        conversion = nn.functional.binary_cross_entropy_with_logits(outputs["gas"], gas, reduction="none")
        return (gas * (0.3 * direction + 0.3 * impact + energy) + 0.5 * conversion).mean()


def split_outputs(outputs: Tensor) -> Batch:
    outputs = outputs.float()
    return {
        "direction": outputs[:, 0:2],  # (cos φ, sin φ)
        "impact": outputs[:, 2:4],  # from the charge centre
        "log_energy": 0.1 * outputs[:, 4],  # over the summed charge's, had the photon converted in the gas
        "gas": outputs[:, 5] + 2,  # the log odds that it did
        "raw": outputs[:, SIDE_OUTPUTS:],
    }
