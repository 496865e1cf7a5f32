"""Train one member, and store it as a model of its own."""

from pathlib import Path

from pydantic import NonNegativeFloat, PositiveInt

from densemble.digest import code_digest
from densemble.ensemble.checkpoints import Checkpoint, stamp_of_run
from densemble.ensemble.devices import DeviceName, choose_device
from densemble.ensemble.history import write_history
from densemble.ensemble.supervision import Supervision
from densemble.polarimetry.member_settings import MemberSettings
from densemble.polarimetry.member_training import LabelledTracks, train_member
from densemble.polarimetry.model_folder import Description, Member, write_model
from densemble.polarimetry.thresholds import Thresholds
from densemble.settings import Settings
from densemble.statistics.seeds import named_seed
from densemble.storage.atomic import atomic_folder
from densemble.storage.parquet import read_stamp


class Job(Settings):
    name: str
    seed: int
    member: MemberSettings
    thresholds: Thresholds = Thresholds()
    training: list[Path]
    validation: list[Path]
    device: DeviceName = "auto"
    threads: PositiveInt = 1
    output: Path
    checkpoint: Path
    checkpoint_seconds: NonNegativeFloat = 60
    progress: Path


def run(job: Job) -> None:
    device = choose_device(job.device)
    training = LabelledTracks.of(job.training, job.thresholds)
    validation = LabelledTracks.of(job.validation, job.thresholds)
    code = code_digest(__name__)
    recipe = code + job.model_dump_json(include={"name", "seed", "member", "thresholds"})
    checkpoint = Checkpoint(
        job.checkpoint, stamp_of_run(recipe, job.training, job.validation), job.checkpoint_seconds
    )
    supervision = Supervision(job.name, checkpoint, job.progress)
    seed = named_seed(job.seed, "member", job.name)
    network, trained = train_member(job.member, training, validation, seed, device, job.threads, supervision)

    provenance = {
        "code": code,
        "training_tracks": sum(training.sizes),
        "simulation": read_stamp(job.training[0]).get("simulation"),
    }
    member = Member(
        name=job.name,
        seed=job.seed,
        settings=job.member,
        validation_loss=trained.best["validation_loss"],
        validation_error=trained.best["validation_error"],
        provenance=provenance,
    )
    with atomic_folder(job.output) as folder:
        write_model(folder, Description(thresholds=job.thresholds, members=(member,)), [network.state_dict()])
        write_history(folder, trained.history, {"member": job.name, "seed": job.seed, "code": code})
    job.checkpoint.unlink()
