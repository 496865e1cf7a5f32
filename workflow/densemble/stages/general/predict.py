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


class File(Settings):
    member: Path
    examples: Path
    output: Path


class Job(Settings):
    files: list[File]
    feature: str
    device: DeviceName = "auto"


def run(job: Job) -> None:
    device = choose_device(job.device)
    for file in job.files:
        _predict(load_member(file.member).to(device), file, job.feature, device)


@torch.no_grad()
def _predict(network: MemberNetwork, file: File, feature: str, device: torch.device) -> None:
    examples = ExampleFile(file.examples)
    if examples.shapes["inputs"] != network.shape:
        raise InputError(
            f"{file.examples.parent.name}: its examples have shape {examples.shapes['inputs']}, but the "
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
            append = append or stack.enter_context(table_writer(file.output, POSTERIORS, stamp))
            append(mixture_columns(posteriors))
