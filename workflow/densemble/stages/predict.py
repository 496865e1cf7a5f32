"""Store single members' predictions for a spectrum's pools."""

from functools import partial
from pathlib import Path

from densemble.ensemble.devices import DeviceName
from densemble.polarimetry.event_stream import write_events
from densemble.polarimetry.events import PREDICTIONS
from densemble.polarimetry.merit.pools import POOLS, TrackPools, prediction_name
from densemble.polarimetry.model import load_model
from densemble.storage.parquet import Columns


class Job(TrackPools):
    members: list[Path]
    predictions: Path
    device: DeviceName = "auto"


def run(job: Job) -> None:
    for member in job.members:
        model = load_model(member, job.device)
        select = partial(_prediction, classifier=model.is_classifier)
        for pool in POOLS:
            output = job.predictions / prediction_name(member.name, pool)
            write_events(job.tracks(pool), output, model, model.thresholds, form=PREDICTIONS, finish=select)


def _prediction(events: Columns, classifier: bool) -> Columns:
    if classifier:
        return {"flag": events["flag"], "phi": events["phi"], "confidence": events["weight"]}
    return {name: events[name] for name in ("flag", "phi", "sigma", "weight")}
