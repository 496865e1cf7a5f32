"""Jobs that train the members and make a model of them."""

from collections.abc import Iterator
from pathlib import Path

from densemble.planning.tasks import Task, task
from densemble.studies.polarimetry.costs import calibration_cost, training_cost
from densemble.studies.polarimetry.settings import PolarimetrySettings
from densemble.studies.polarimetry.track_sets import imported, simulated

_VARIED_DETECTORS = 4


def member_folder(study: PolarimetrySettings, name: str) -> Path:
    return study.folder / "members" / name


def training_tasks(study: PolarimetrySettings) -> Iterator[Task]:
    chosen = study.training_set
    if chosen.files:
        tracks = imported(study, "training", chosen.files)
    else:
        sizes = {"training": chosen.events, "validation": chosen.validation_events}
        pools = {pool: (chosen.source, size) for pool, size in sizes.items()}
        tracks = simulated(study, "training", chosen.detector, pools)
    yield from tracks.tasks
    events, validation_events = tracks.events["training"], tracks.events["validation"]
    for name, member in study.named_members().items():
        output = member_folder(study, name)
        job = {
            "name": name,
            "seed": study.seed,
            "member": member,
            "thresholds": study.thresholds,
            **tracks.files,
            "threads": study.training_threads,
            "output": output,
        }
        context = {
            "checkpoint": study.folder / "checkpoints" / f"{name}.safetensors",
            "checkpoint_seconds": study.checkpoint_seconds,
            "progress": study.folder / "progress" / f"{name}.json",
        }
        cost = training_cost(member, events, validation_events, study.training_threads, study.gpus)
        yield task("train", name, job, [output], cost, context=context)


def model_tasks(study: PolarimetrySettings) -> Iterator[Task]:
    """The last one's output is the finished model."""
    names = study.export.members or [
        name for name, member in study.named_members().items() if member.loss != "classifier"
    ]
    joined = study.folder / "uncalibrated-model"
    members = [member_folder(study, name) for name in names]
    yield task("export", "", {"members": members, "output": joined}, [joined])

    calibration, model = study.export.calibration, study.folder / "model"
    job = {
        "model": joined,
        "seed": study.seed,
        "detector": study.training_set.detector,
        "calibration": calibration,
        "output": model,
    }
    events = calibration.events + _VARIED_DETECTORS * calibration.varied_events
    yield task("calibrate", "", job, [model], calibration_cost(study.network, len(names), events, study.gpus))
