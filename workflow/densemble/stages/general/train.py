"""Train one member of the general study."""

from pathlib import Path

from densemble.digest import code_digest, source_digest
from densemble.ensemble.checkpoints import Checkpoint, stamp_of_run
from densemble.ensemble.devices import DeviceName, choose_device
from densemble.ensemble.history import write_history
from densemble.ensemble.supervision import Supervision
from densemble.general.examples import ExampleFile
from densemble.general.member_folder import write_member
from densemble.general.member_settings import Member
from densemble.general.member_training import train_member
from densemble.likelihood.prior import Prior
from densemble.settings import Settings
from densemble.statistics.seeds import named_seed
from densemble.storage.atomic import atomic_folder


class Job(Settings):
    name: str
    seed: int
    member: Member
    prior: Path
    plugins: tuple[Path, ...] = ()
    """The files of the user's own network and penalty."""
    training: Path
    validation: Path
    device: DeviceName = "auto"
    output: Path
    checkpoint: Path
    progress: Path


def run(job: Job) -> None:
    code = code_digest(__name__) + "".join(map(source_digest, job.plugins))
    recipe = code + job.model_dump_json(include={"name", "seed", "member"})
    checkpoint = Checkpoint(job.checkpoint, stamp_of_run(recipe, [job.training, job.prior], [job.validation]))
    network, trained = train_member(
        job.member,
        Prior.model_validate_json(job.prior.read_bytes()),
        ExampleFile(job.training),
        ExampleFile(job.validation),
        named_seed(job.seed, "member", job.name),
        choose_device(job.device),
        Supervision(job.name, checkpoint, job.progress),
    )
    with atomic_folder(job.output) as folder:
        write_member(folder, network)
        write_history(folder, trained.history, {"member": job.name, "seed": job.seed, "code": code})
    job.checkpoint.unlink()
