"""Store each member's posteriors for some files of examples."""

from contextlib import ExitStack
from pathlib import Path

import torch

from densemble.ensemble.devices import DeviceName, choose_device, mixed_precision
from densemble.errors import InputError
from densemble.general.examples import ExampleFile
from densemble.general.member_folder import load_member
from densemble.general.network import MemberNetwork
from densemble.likelihood.posterior_files import POSTERIORS, mixture_columns, posterior_stamp
from densemble.settings import Settings
from densemble.storage.parquet import table_writer
from densemble.storage.shards import part_file


class Job(Settings):
    members: list[Path]
    examples: Path
    parts: list[str]
    feature: str
    predictions: Path
    device: DeviceName = "auto"


def run(job: Job) -> None:
    device = choose_device(job.device)
    for member in job.members:
        network = load_member(member).to(device)
        for part in job.parts:
            output = part_file(job.predictions, f"{member.name}-{part}")
            _predict(network, ExampleFile(part_file(job.examples, part)), output, job.feature, device)


@torch.no_grad()
def _predict(
    network: MemberNetwork, examples: ExampleFile, output: Path, feature: str, device: torch.device
) -> None:
    if examples.shapes["inputs"] != network.shape:
        raise InputError(
            f"{examples.path.parent.name}: its examples have shape {examples.shapes['inputs']}, but the "
            f"labelled ones have {network.shape}; crop, pad or transpose them to match"
        )
    with ExitStack() as stack:
        append = None
        for block in examples.blocks(["inputs"]):
            # The precision that it was trained and validated in.
            with mixed_precision(device):
                raw = network({"inputs": torch.tensor(block.arrays["inputs"], device=device)})["raw"]
            posteriors = network.posteriors(raw)
            stamp = posterior_stamp(feature, posteriors)
            append = append or stack.enter_context(table_writer(output, POSTERIORS, stamp))
            append(mixture_columns(posteriors))
