"""Write the data of a worked example, as a file like a user's."""

from pathlib import Path

import numpy as np

from densemble.general.worked_examples import SIMULATIONS, flights
from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.storage.atomic import atomic_path


class Job(Settings):
    example: str
    seed: int
    name: str
    count: int
    truth: dict[str, float] | None
    """None for the labelled examples."""
    output: Path


def run(job: Job) -> None:
    rng = named_rng(job.seed, "example", job.name)
    if job.example == "flights":
        arrays = flights(rng, job.count, None if job.truth is None else job.name.removeprefix("sample-"))
    else:
        arrays = SIMULATIONS[job.example](rng, job.count, job.truth)
    with atomic_path(job.output) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
