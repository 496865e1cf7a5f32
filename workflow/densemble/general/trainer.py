"""Train one member of the general study on labelled examples."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from densemble.ensemble.devices import Batch, staged
from densemble.ensemble.heads import linear_bias
from densemble.ensemble.sources import ShuffledBlocks
from densemble.ensemble.supervision import Supervision
from densemble.ensemble.training import Assignment, FinishedMember, Learner, Trained
from densemble.ensemble.training import train as train_network
from densemble.general.examples import ExampleFile, Examples
from densemble.general.member_folder import write_member
from densemble.general.network import MemberNetwork
from densemble.general.settings import Member, Penalty
from densemble.likelihood.prior import Prior
from densemble.plugins import load
from densemble.statistics.seeds import named_seed

# About 256 MB. So many blocks at once mix even a file that is sorted by its labels.
_BLOCKS_MIXED = 128


def train_member(
    member: Member,
    prior: Prior,
    training: ExampleFile,
    validation: ExampleFile,
    seed: int,
    device: torch.device,
    supervision: Supervision | None = None,
) -> tuple[MemberNetwork, Trained]:
    torch.manual_seed(named_seed(seed, "weights"))
    shape = training.shapes["inputs"]
    network = MemberNetwork(member, shape, prior)
    network.adapt(training.fair_inputs())

    def make_batch(examples: Examples, chosen: np.ndarray | slice) -> dict[str, np.ndarray]:
        arrays = examples.take(chosen).arrays
        return {
            "inputs": np.require(arrays["inputs"], requirements="W"),
            "label": network.encode(arrays["labels"]),
        }

    def validation_batches() -> Iterator[Batch]:
        return (staged(make_batch(block, np.s_[:]), device) for block in validation.blocks())

    source = ShuffledBlocks(
        training.block_sizes, training.load, make_batch, named_seed(seed, "order"), _BLOCKS_MIXED
    )
    learner = Learner(
        network, network.head, _penalty_term(member.penalty, network) if member.penalty else None
    )
    return network, train_network(learner, source, validation_batches, member.training, device, supervision)


def _penalty_term(penalty: Penalty, network: MemberNetwork) -> Callable[[Batch, Batch], torch.Tensor]:
    function = load(penalty.function) if penalty.function else linear_bias
    return lambda outputs, batch: (
        penalty.weight * function(network.head.mean(outputs["raw"].float()), batch["label"])
    )


def train(task: Assignment) -> FinishedMember:
    [training], [validation] = task.training, task.validation
    network, trained = train_member(
        Member.parse(task.recipe, task.name),
        Prior.model_validate_json(training.with_name("prior.json").read_bytes()),
        ExampleFile(training),
        ExampleFile(validation),
        named_seed(task.seed, "member", task.name),
        task.device,
        task.supervision,
    )
    return FinishedMember(lambda folder: write_member(folder, network), trained.history)
