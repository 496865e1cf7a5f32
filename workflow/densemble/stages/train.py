"""Train one member of either study, unless the same code, settings and data have trained it before."""

import importlib
import logging
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveInt

from densemble.digest import code_digest
from densemble.ensemble.history import write_history
from densemble.ensemble.vault import Vault, copy_member
from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.planning.contents import content_of, short_digest
from densemble.settings import Settings
from densemble.storage.atomic import remove_leftovers
from densemble.storage.shards import data_digest, shard_files

log = logging.getLogger(__name__)


class Job(Settings):
    trainer: str
    """A module with a function `train`, from an `Assignment` to a `FinishedMember`."""
    name: str
    seed: int
    recipe: dict[str, Any]
    training: list[Path]
    validation: list[Path]
    start_from: Path | None = None
    plugins: tuple[Path, ...] = ()
    """The files of the user's own code that training runs."""
    member: Path
    results: Path
    """The study's folder, which holds trained/, checkpoints/ and progress/. No rerun deletes those."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt = 1
    checkpoint_seconds: NonNegativeFloat = 60

    @property
    def vault(self) -> Vault:
        return Vault(self.results / "trained" / self.name)


def run(job: Job) -> None:
    digest = _digest(job)
    kept = job.vault.folder / digest
    if not (seal := job.vault.find(digest)):
        _train(job, digest)
    elif seal.accepted:
        log.warning("its weights were accepted by --touch; to train it, remove %s and %s", job.member, kept)
    else:
        log.info("%s was trained before; its weights are in %s", job.name, kept)
    copy_member(kept, job.member)


def keep(job: Job, as_current: bool) -> None:
    """Save a member before Snakemake deletes it. With `as_current`, also file it under today's digest."""
    try:
        accepted_as = _digest(job) if as_current else None
    except (InputError, OSError):
        # Its training data are gone or damaged, so what it would stand for is not known.
        accepted_as = None
    job.vault.keep(job.member, accepted_as)


def _digest(job: Job) -> str:
    code = [code_digest(job.trainer), *(content_of(path).digest for path in job.plugins)]
    data = [_data(job.training, "training"), _data(job.validation, "validation")]
    start = job.start_from and content_of(job.start_from).digest
    return short_digest([code, job.name, job.seed, job.recipe, data, start])


def _data(shards: list[Path], part: str) -> list[str]:
    """Digests of the data, and of the JSON files beside them, such as the labels' prior."""
    beside = [file for shard in shards for file in sorted(shard.glob("*.json"))]
    return [
        *ordered_map(_data_digest, shard_files(shards, part)),
        *(content_of(file).digest for file in beside),
    ]


def _data_digest(path: Path) -> str:
    return _digest_of_version(path, path.stat().st_ctime_ns)


@cache
def _digest_of_version(path: Path, changed: int) -> str:
    """Cached, since --touch digests the same files for every member."""
    return data_digest(path)


def _train(job: Job, digest: str) -> None:
    # Here, so that finding a finished member needs neither torch nor a GPU.
    from densemble.ensemble.checkpoints import Checkpoint
    from densemble.ensemble.devices import choose_device
    from densemble.ensemble.supervision import Supervision
    from densemble.ensemble.training import Assignment

    checkpoint = job.results / "checkpoints" / f"{job.name}.safetensors"
    progress = job.results / "progress" / f"{job.name}.json"
    for path in (checkpoint, progress, job.vault.folder / digest):
        remove_leftovers(path)
    assignment = Assignment(
        job.name,
        job.seed,
        job.recipe,
        shard_files(job.training, "training"),
        shard_files(job.validation, "validation"),
        job.start_from,
        choose_device(job.device),
        job.threads,
        Supervision(job.name, Checkpoint(checkpoint, digest, job.checkpoint_seconds), progress),
    )
    finished = importlib.import_module(job.trainer).train(assignment)
    with job.vault.adding(digest) as folder:
        finished.write(folder)
        provenance = {"member": job.name, "seed": job.seed, "code": code_digest(job.trainer)}
        write_history(folder, finished.history, provenance)
    checkpoint.unlink(missing_ok=True)
