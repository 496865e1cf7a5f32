"""Check a user's examples and store them in blocks; labelled ones are dealt into their four sets."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import Field, InstanceOf

from densemble.errors import InputError
from densemble.general.examples import ExampleFile, Examples, examples_writer, write_origins
from densemble.general.input_profile import WILD_ROWS_FILE, InputProfile
from densemble.general.reading import opened, read_examples
from densemble.general.settings import Inputs, Label, Shard, Split
from densemble.likelihood.prior import Prior
from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.storage.arrays import Arrays
from densemble.storage.atomic import atomic_folder
from densemble.storage.shards import part_file

_LABELS_FOR_PRIOR = 1_000_000
_MOST_COMPONENTS = 3  # that the likelihood integrates over


class Job(Settings):
    files: list[InstanceOf[Arrays] | Shard] = Field(min_length=1)
    inputs: Inputs
    label: Label | None = None
    covariates: tuple[str, ...] = ()
    split: Split | None = None
    own: tuple[InstanceOf[Arrays] | Shard, ...] = ()
    """Labelled examples from a sample."""
    seed: int = 0
    output: Path
    """A folder, for a Parquet file of each set and prior.json, or without `split` for sample.parquet."""


def run(job: Job) -> None:
    with atomic_folder(job.output) as folder:
        if not job.split:
            _write_sets(job.model_copy(update={"label": None}), folder, "sample")
            if job.own:
                _write_sets(job.model_copy(update={"files": list(job.own)}), folder, "own")
            return
        assert job.label
        parts = _write_sets(job, folder, "labelled")
        training = ExampleFile(part_file(folder, "training"))
        (folder / "prior.json").write_text(_prior(job.label, training).model_dump_json(), encoding="utf-8")
        profile = InputProfile.of(training, job.inputs.columns)
        profile.write(folder)
        np.save(
            folder / WILD_ROWS_FILE, profile.wild_rows(ExampleFile(part_file(folder, part)) for part in parts)
        )


def _write_sets(job: Job, folder: Path, name: str) -> list[str]:
    names = [*job.inputs.columns, *(job.label.columns if job.label else ()), *job.covariates]
    with ExitStack() as stack:
        shards = [stack.enter_context(opened(source, names, job.label, folder)) for source in job.files]
        lengths = [shard.rows for shard in shards]
        write_origins(folder, name, [shard.files[names[0]] for shard in shards], lengths)
        shares = _shares(job.split, sum(lengths)) if job.split else {name: 1.0}
        rng, writers = named_rng(job.seed, "split"), {}
        for block in _blocks(job, shards):
            lots = rng.choice(list(shares), len(block), p=list(shares.values()))
            for part in map(str, np.unique(lots)):
                if part not in writers:
                    writer = examples_writer(part_file(folder, part), block.shapes, {"seed": job.seed})
                    writers[part] = stack.enter_context(writer)
                writers[part](block.take(lots == part))
        for part in shares.keys() - writers.keys():
            raise InputError(f"labelled: {sum(lengths)} examples leave none for {part}; label more")
    return list(shares)


def _prior(label: Label, training: ExampleFile) -> Prior:
    labels = training.array("labels", _LABELS_FOR_PRIOR)
    if label.kind == "class":
        for index in np.setdiff1d(range(len(label.classes)), labels):
            raise InputError(f"label.classes: no training example is of class {label.classes[index]!r}")
    if labels.shape[1] > _MOST_COMPONENTS:
        raise InputError(f"label: a vector has at most {_MOST_COMPONENTS} components, not {labels.shape[1]}")
    return Prior.of(labels, label.kind)


def _shares(split: Split, rows: int) -> dict[str, float]:
    held_out = {
        part: min(getattr(split, part), split.most / rows) for part in ("validation", "tuning", "closure")
    }
    return {"training": 1 - sum(held_out.values()), **held_out}


def _blocks(job: Job, shards: list[Arrays]) -> Iterator[Examples]:
    shapes, start = None, 0
    for shard in shards:
        for block in read_examples(shard, job.inputs, job.label, job.covariates):
            shapes = shapes or block.shapes
            if block.shapes != shapes:
                raise InputError(
                    f"{shard.files[job.inputs.columns[0]]}: has examples of shape {block.shapes}, after "
                    f"others of shape {shapes}; crop or pad them to one shape"
                )
            yield Examples(block.arrays | {"rows": np.arange(start, start + len(block))})
            start += len(block)
