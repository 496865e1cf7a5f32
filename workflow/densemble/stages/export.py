"""Join trained members into one model."""

from pathlib import Path

from densemble.errors import InputError
from densemble.polarimetry.model import load_model
from densemble.polarimetry.model_folder import Description, write_model
from densemble.settings import Settings
from densemble.storage.atomic import atomic_folder


class Job(Settings):
    members: list[Path]
    output: Path


def run(job: Job) -> None:
    models = [load_model(folder, "cpu") for folder in job.members]
    for model in models:
        if model.is_classifier:
            raise InputError(f"{model.folder}: a classifier gives no posterior vector; export other members")
        if model.thresholds != models[0].thresholds:
            raise InputError(f"{model.folder}: trained with other thresholds than {models[0].folder}")
    members = tuple(member for model in models for member in model.description.members)
    states = [member.network.state_dict() for model in models for member in model.members]
    with atomic_folder(job.output) as folder:
        write_model(folder, Description(thresholds=models[0].thresholds, members=members), states)
