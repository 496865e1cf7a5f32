"""Check a user's examples and store them in blocks; labelled ones are dealt into their four sets."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import Field

from densemble.errors import InputError
from densemble.general.data_settings import Inputs, Label, Shard, Split
from densemble.general.examples import Examples, examples_writer
from densemble.general.reading import read_examples
from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.storage.arrays import Arrays, open_arrays
from densemble.storage.atomic import atomic_folder


class Job(Settings):
    files: list[Shard] = Field(min_length=1)
    inputs: Inputs
    label: Label | None = None
    covariates: tuple[str, ...] = ()
    split: Split | None = None
    seed: int = 0
    output: Path
    """A folder, for training, validation, tuning and closure.parquet, or without `split` sample.parquet."""


def run(job: Job) -> None:
    names = list(
        dict.fromkeys([*job.inputs.columns, *(job.label.columns if job.label else ()), *job.covariates])
    )
    with atomic_folder(job.output) as folder, ExitStack() as stack:
        shards = [stack.enter_context(open_arrays(source, names, folder)) for source in job.files]
        shares = _shares(job.split, rows := sum(shard.rows for shard in shards))
        rng, writers, trained_labels = named_rng(job.seed, "split"), {}, set()
        for block in _blocks(job, shards):
            lots = rng.choice(list(shares), len(block), p=list(shares.values()))
            for part in map(str, np.unique(lots)):
                if part not in writers:
                    writer = examples_writer(folder / f"{part}.parquet", block.shapes, {"seed": job.seed})
                    writers[part] = stack.enter_context(writer)
                writers[part](block.take(lots == part))
            if job.label and job.label.kind == "class":
                trained_labels.update(np.unique(block.arrays["labels"][lots == "training"]).tolist())
        for part in shares.keys() - writers.keys():
            raise InputError(f"labelled: {rows} examples leave none for {part}; label more")
        if job.label and job.label.kind == "class":
            for index in set(range(len(job.label.classes))) - trained_labels:
                raise InputError(
                    f"label.classes: no training example is of class {job.label.classes[index]!r}"
                )


def _shares(split: Split | None, rows: int) -> dict[str, float]:
    if split is None:
        return {"sample": 1.0}
    held_out = {
        part: min(getattr(split, part), split.most / rows) for part in ("validation", "tuning", "closure")
    }
    return {"training": 1 - sum(held_out.values()), **held_out}


def _blocks(job: Job, shards: list[Arrays]) -> Iterator[Examples]:
    shapes = None
    for shard in shards:
        for block in read_examples(shard, job.inputs, job.label, job.covariates):
            shapes = shapes or block.shapes
            if block.shapes != shapes:
                raise InputError(
                    f"{shard.files[job.inputs.columns[0]]}: has examples of shape {block.shapes}, after "
                    f"others of shape {shapes}; crop or pad them to one shape"
                )
            yield block
