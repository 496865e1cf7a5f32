"""Train one track network on simulated tracks in Parquet files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from densemble.ensemble.devices import Batch, staged, torch_threads
from densemble.ensemble.sources import ShuffledBlocks
from densemble.ensemble.supervision import Supervision
from densemble.ensemble.training import Learner, Trained, train
from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.polarimetry.member_settings import MemberSettings
from densemble.polarimetry.networks.catalogue import HEADS, build_network
from densemble.polarimetry.networks.interface import ADC_PER_KEV, LENGTH_UNIT, TrackNetwork
from densemble.polarimetry.networks.views import ON_DOUBLED, ON_VECTORS, charge_centres
from densemble.polarimetry.thresholds import Thresholds
from densemble.statistics.seeds import named_seed
from densemble.tracks.batch import TRUTH, Tracks, concatenate
from densemble.tracks.clusters import main_clusters
from densemble.tracks.gas_cell import in_gas
from densemble.tracks.lattice import PITCH
from densemble.tracks.parquet import block_sizes, read_block


@dataclass(frozen=True)
class LabelledTracks:
    """The row groups of some track files."""

    blocks: Sequence[tuple[Path, int]]
    sizes: Sequence[int]
    thresholds: Thresholds

    @classmethod
    def of(cls, paths: Sequence[Path], thresholds: Thresholds) -> "LabelledTracks":
        found = [
            ((path, index), size) for path in paths for index, size in enumerate(block_sizes(path)) if size
        ]
        if not found:
            raise InputError(f"{', '.join(map(str, paths))}: no tracks to train on")
        return cls([block for block, _ in found], [size for _, size in found], thresholds)

    def load(self, indices: Sequence[int]) -> Tracks:
        return concatenate([self._clusters(*self.blocks[index]) for index in indices])

    def _clusters(self, path: Path, index: int) -> Tracks:
        clusters = main_clusters(read_block(path, index), self.thresholds.cluster)
        if missing := [name for name in TRUTH if name not in clusters.events]:
            raise InputError(
                f"{path}: no {', '.join(missing)}; training needs simulated tracks with their truth"
            )
        truth = {name: clusters.events[name] for name in TRUTH}
        # Energies are learnt on the nominal gain's scale, since one track cannot reveal the gain.
        truth["true_energy"] = truth["true_energy"] * clusters.events.get("true_gain", 1)
        usable = (
            (clusters.pixels > 0) & (truth["true_energy"] > 0) & np.isfinite([*truth.values()]).all(axis=0)
        )
        return replace(clusters, events=truth).take(usable)


def labelled_batch(network: TrackNetwork, clusters: Tracks, gpu: bool) -> Batch:
    """The network's inputs, with the truth turned into each view."""
    inputs = network.inputs(clusters, training=True, gpu=gpu)
    views, truth, phi = inputs.views, clusters.events, clusters.events["true_phi"]
    charge, centre = charge_centres(clusters)
    impact = (np.stack([truth["true_x"], truth["true_y"]], axis=1) - centre) / (LENGTH_UNIT * PITCH)
    labels = {
        "label": views.turn(ON_DOUBLED, np.stack([np.cos(2 * phi), np.sin(2 * phi)], axis=1)),
        "direction": views.turn(ON_VECTORS, np.stack([np.cos(phi), np.sin(phi)], axis=1)),
        "impact": views.turn(ON_VECTORS, impact),
        "log_energy": np.log(truth["true_energy"] * ADC_PER_KEV / charge),
        "gas": in_gas(truth["true_z"]),
    }
    return inputs.tensors | {
        name: torch.tensor(values, dtype=torch.float32) for name, values in labels.items()
    }


def train_member(
    settings: MemberSettings,
    training: LabelledTracks,
    validation: LabelledTracks,
    seed: int,
    device: torch.device,
    threads: int = 1,
    supervision: Supervision | None = None,
) -> tuple[TrackNetwork, Trained]:
    """On a GPU the threads prepare batches; on a CPU they do the arithmetic."""
    gpu = device.type == "cuda"
    loaders = threads if gpu else 1
    torch.manual_seed(named_seed(seed, "weights"))
    network = build_network(settings.network, settings.loss)
    network.adapt(training.load([0]).take(slice(4096)))

    def make_batch(clusters: Tracks, chosen: np.ndarray) -> Batch:
        return labelled_batch(network, clusters.take(chosen), gpu=gpu)

    def validation_batches() -> Iterator[Batch]:
        parts = (
            (clusters, chosen)
            for clusters in ordered_map(
                validation.load, ([i] for i in range(len(validation.blocks))), loaders
            )
            for chosen in np.split(np.arange(len(clusters)), network.batch_ends(clusters.pixels, gpu))
            if len(chosen)
        )
        return ordered_map(lambda part: staged(make_batch(*part), device), parts, loaders)

    source = ShuffledBlocks(
        training.sizes, training.load, make_batch, named_seed(seed, "order"), threads=loaders
    )
    learner = Learner(network, HEADS[settings.loss], network.side_loss, network.capture)
    with torch_threads(1 if gpu else threads):
        return network, train(learner, source, validation_batches, settings.training, device, supervision)
