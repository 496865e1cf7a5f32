"""Store single members' predictions for some track files."""

from functools import partial
from pathlib import Path

from densemble.ensemble.devices import DeviceName
from densemble.polarimetry.event_stream import write_events
from densemble.polarimetry.events import PREDICTIONS
from densemble.polarimetry.model import load_model
from densemble.settings import Settings
from densemble.storage.parquet import Columns


class File(Settings):
    model: Path
    tracks: list[Path]
    output: Path


class Job(Settings):
    files: list[File]
    device: DeviceName = "auto"


def run(job: Job) -> None:
    for file in job.files:
        model = load_model(file.model, job.device)
        select = partial(_prediction, classifier=model.is_classifier)
        write_events(file.tracks, file.output, model, model.thresholds, form=PREDICTIONS, finish=select)


def _prediction(events: Columns, classifier: bool) -> Columns:
    if classifier:
        return {"flag": events["flag"], "phi": events["phi"], "confidence": events["weight"]}
    return {name: events[name] for name in ("flag", "phi", "sigma", "weight")}
