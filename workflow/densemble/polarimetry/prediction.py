"""Run track networks, and join their answers in the detector's frame."""

import itertools
import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from densemble.ensemble.combine import combine_angles
from densemble.ensemble.devices import Batch, device_function, mixed_precision, staged, torch_threads
from densemble.ensemble.heads import DirectionHead
from densemble.polarimetry.networks.flattening import flattened
from densemble.polarimetry.networks.interface import ADC_PER_KEV, LENGTH_UNIT, TrackNetwork
from densemble.polarimetry.networks.views import charge_centres
from densemble.tracks.batch import Tracks
from densemble.tracks.lattice import PITCH

PREDICTED = ("phi", "weight", "sigma", "sigma_aleatoric", "sigma_epistemic", "energy", "x", "y", "p_gas")
_ABSURD = 20.0  # as an impact offset (4 mm) or as the logarithm of an energy factor
# Captured graphs reuse their inputs and outputs, so threads take turns at the GPU.
_GPU_TURN = threading.Lock()


class Predictor:
    """One member on one device."""

    def __init__(
        self, network: TrackNetwork, head: DirectionHead, device: torch.device, charge_scale: float = 1.0
    ) -> None:
        self.network, self.head, self.device, self.charge_scale = network, head, device, charge_scale
        self._comb = network.comb.numpy(force=True).copy()
        self.run = device_function(self._answer, device, network.capture)

    def __call__(self, clusters: Tracks) -> np.ndarray:
        """A row a track: posterior vector (2), σ², impact offset (2), log energy factor, p_gas."""
        gpu = self.device.type == "cuda"
        ends = [0, *self.network.batch_ends(clusters.pixels, gpu), len(clusters)]
        scaled = clusters.scaled(self.charge_scale)
        answers = np.concatenate(
            [self._batch(scaled.take(slice(*span)), gpu) for span in itertools.pairwise(ends)]
        )
        vectors = flattened(answers[:, 0] + 1j * answers[:, 1], charge_centres(scaled)[0], self._comb)
        answers[:, 0], answers[:, 1] = vectors.real, vectors.imag
        answers[:, 5] += math.log(self.charge_scale)
        return answers

    def _batch(self, clusters: Tracks, gpu: bool) -> np.ndarray:
        inputs = self.network.inputs(clusters, training=False, gpu=gpu)
        views, batch = inputs.views, staged(inputs.tensors, self.device)
        with _GPU_TURN if gpu else nullcontext(), torch.no_grad():
            result = self.run(batch).to("cpu", non_blocking=True)
            copied = (
                torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True)) if gpu else None
            )
        if copied:
            copied.synchronize()
        answers = result.numpy()[: len(views)]
        for x, y, order in ((0, 1, 2), (3, 4, 1)):
            turned = views.turn_back(answers[:, x] + 1j * answers[:, y], order)
            answers[:, x], answers[:, y] = turned.real, turned.imag
        return views.mean(answers)

    def _answer(self, batch: Batch) -> torch.Tensor:
        with mixed_precision(self.device):
            outputs = self.network(batch)
        direction, sigma, length = self.head.predict(outputs["raw"])
        side = [*outputs["impact"].T, outputs["log_energy"], outputs["gas"].sigmoid()]
        return torch.stack([*(direction.T * length), sigma.square(), *side], dim=1)


def predict_tracks(members: Sequence[Predictor], clusters: Tracks) -> dict[str, np.ndarray]:
    """The columns of PREDICTED, for clusters that each have some charge; NaN where a network has no answer.

    `phi` and `weight` are the direction and length of the mean posterior vector m = E[(cos 2φ, sin 2φ)].
    """
    if not len(clusters):
        return {name: np.zeros(0) for name in PREDICTED}
    # Callers spread chunks over threads, which scales better, and gives the same bits on any number of cores.
    with torch_threads(1):
        answers = np.stack([member(clusters) for member in members])
    answers[:, ~(np.abs(answers[..., 3:]) < _ABSURD).all(axis=(0, 2))] = np.nan
    answers[~np.isfinite(answers)] = np.nan
    cos, sin, variance = np.moveaxis(answers[..., :3], -1, 0)
    angles = combine_angles(
        zip(np.arctan2(sin, cos) / 2, np.sqrt(variance), np.hypot(cos, sin), strict=True), math.pi
    )
    x, y, log_energy, p_gas = answers[..., 3:].mean(axis=0).T
    charge, centre = charge_centres(clusters)
    return {
        "phi": angles.posterior_angle,
        "weight": angles.posterior_length,
        "sigma": angles.total,
        "sigma_aleatoric": angles.aleatoric,
        "sigma_epistemic": angles.epistemic,
        "energy": charge / ADC_PER_KEV * np.exp(log_energy),
        "x": centre[:, 0] + x * (LENGTH_UNIT * PITCH),
        "y": centre[:, 1] + y * (LENGTH_UNIT * PITCH),
        "p_gas": p_gas,
    }
