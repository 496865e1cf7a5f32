"""Train one track network on simulated tracks in Parquet files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from densemble.ensemble.devices import Batch, staged, torch_threads
from densemble.ensemble.sources import ShuffledBlocks
from densemble.ensemble.supervision import Supervision
from densemble.ensemble.training import Learner, Trained, train
from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.polarimetry.member_settings import HexagonalSettings, MemberSettings
from densemble.polarimetry.model import HEADS, build_network, load_model
from densemble.polarimetry.networks.flattening import measure_comb
from densemble.polarimetry.networks.interface import ADC_PER_KEV, LENGTH_UNIT, TrackNetwork
from densemble.polarimetry.networks.views import charge_centres
from densemble.polarimetry.prediction import Predictor
from densemble.polarimetry.thresholds import Thresholds
from densemble.statistics.seeds import named_seed
from densemble.tracks.batch import TRUTH, Tracks, concatenate
from densemble.tracks.clusters import main_clusters
from densemble.tracks.lattice import PITCH, in_gas
from densemble.tracks.parquet import block_sizes, read_block

_MOST_COMB_TRACKS = 4_000_000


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


def labelled_batch(network: TrackNetwork, clusters: Tracks, gpu: bool, charge_scale: float = 1.0) -> Batch:
    """The network's inputs, with the truth turned into each view."""
    inputs = network.inputs(clusters.scaled(charge_scale), training=True, gpu=gpu)
    views, truth, phi = inputs.views, clusters.events, clusters.events["true_phi"]
    charge, centre = charge_centres(clusters)
    impact = (truth["true_x"] + 1j * truth["true_y"] - centre @ [1, 1j]) / (LENGTH_UNIT * PITCH)
    vectors = {
        "label": views.turn(np.exp(2j * phi), order=2),
        "direction": views.turn(np.exp(1j * phi)),
        "impact": views.turn(impact),
    }
    labels = {name: np.stack([vector.real, vector.imag], axis=1) for name, vector in vectors.items()} | {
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
    start_from: Path | None = None,
) -> tuple[TrackNetwork, Trained]:
    """`start_from` is a stored model, whose first member gives the initial weights.

    `threads` go to torch's arithmetic. On a GPU, or for a network that uses one core, they prepare batches.
    """
    gpu = device.type == "cuda"
    torch.manual_seed(named_seed(seed, "weights"))
    network = build_network(settings.network, settings.loss)
    loaders, workers = (threads, 1) if gpu or network.serial else (1, threads)
    if start_from:
        first = _copy_weights(start_from, network)
        if settings.imitate and getattr(first.network, "along_axis", 0) != getattr(network, "along_axis", 0):
            raise InputError(f"{start_from}: a member that imitates it must have the same network.frame")
    elif settings.imitate:
        raise InputError("a member can only imitate the model that it starts from; give start_from")
    else:
        network.adapt(training.load([0]).take(slice(4096)).scaled(settings.charge_scale))

    def make_batch(clusters: Tracks, chosen: np.ndarray) -> Batch:
        batch = labelled_batch(network, clusters := clusters.take(chosen), gpu, settings.charge_scale)
        return batch | _answers_as_labels(first, clusters) if settings.imitate else batch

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
    # When imitating, leave out the loss that ties the network's attention to the true impact point.
    side_loss = partial(TrackNetwork.side_loss, network) if settings.imitate else network.side_loss
    learner = Learner(network, HEADS[settings.loss], side_loss, network.capture)
    with torch_threads(workers):
        trained = train(learner, source, validation_batches, settings.training, device, supervision)
        # The paper's square network is left as its recipe has it.
        if isinstance(settings.network, HexagonalSettings):
            learn_comb(
                Predictor(network, HEADS[settings.loss], device, settings.charge_scale),
                training,
                settings,
                threads,
            )
    return network, trained


def learn_comb(predictor: Predictor, tracks: LabelledTracks, settings: MemberSettings, threads: int) -> None:
    """Measure the ripple that the lattice leaves in the network's angles, on its training tracks."""

    def answers(block: int) -> tuple[np.ndarray, np.ndarray]:
        clusters = tracks.load([block])
        if not len(clusters):
            return np.zeros(0, complex), np.zeros(0)
        return predictor(clusters)[:, :2] @ [1, 1j], predictor.charge_scale * charge_centres(clusters)[0]

    seen = settings.training.total_steps(sum(tracks.sizes)) * settings.training.batch_size
    blocks = np.searchsorted(np.cumsum(tracks.sizes), min(seen, _MOST_COMB_TRACKS))
    with torch_threads(1):
        comb = measure_comb(list(ordered_map(answers, range(len(tracks.blocks))[: blocks + 1], threads)))
    predictor.network.comb.copy_(torch.from_numpy(comb))


@torch.no_grad()
def _answers_as_labels(teacher: Predictor, clusters: Tracks) -> Batch:
    """The teacher's outputs, in place of the truth. Teacher and pupil share a frame, and so their views."""
    inputs = teacher.network.inputs(clusters.scaled(teacher.charge_scale), training=True, gpu=False)
    outputs = teacher.network(inputs.tensors)
    direction, _, length = teacher.head.predict(outputs["raw"])
    side = {name: outputs[name] for name in ("direction", "impact", "log_energy")}
    return side | {"label": direction * length[:, None], "gas": outputs["gas"].sigmoid()}


def _copy_weights(model: Path, network: TrackNetwork) -> Predictor:
    stored = load_model(model, "cpu")
    try:
        network.load_state_dict(stored.members[0].network.state_dict() | {"comb": network.comb})
    except RuntimeError:
        settings = stored.description.members[0].settings
        raise InputError(
            f"{model}: its weights do not fit this member; to start from them, use its loss "
            f"({settings.loss}) and its network ({settings.network})"
        ) from None
    return stored.members[0]
