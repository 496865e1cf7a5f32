"""How far one member gets in about three minutes on one core."""

import tempfile
from pathlib import Path

import torch

from benchmarks._merit import merit_ratios, reconstructed
from benchmarks._timing import time_call
from benchmarks._tracks import BUNDLED_STUDY, PL2, fresh_tracks, model_of, preset_member, track_file
from densemble.polarimetry.member_training import LabelledTracks, train_member
from densemble.polarimetry.model import load_model
from densemble.polarimetry.thresholds import Thresholds

STEPS, BATCH_SIZE = 6000, 128


def run() -> list[dict]:
    settings = preset_member(
        "quick", "von-mises", steps=STEPS, batch_size=BATCH_SIZE, checks=1, learning_rate=5e-3
    )
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), BUNDLED_STUDY.training_set.source
        training, validation = (
            LabelledTracks.of([track_file(folder / f"{pool}.parquet", source, events)], Thresholds())
            for pool, events in [("training", STEPS * BATCH_SIZE), ("validation", 2000)]
        )
        timing = time_call(lambda: train_member(settings, training, validation, 0, torch.device("cpu")))
        model = load_model(model_of(folder / "model", settings, [timing.result[0]]), "cpu")
        ratios = merit_ratios(reconstructed(fresh_tracks("PL2", PL2, 400_000), model))
    return [{"tracks seen": STEPS * BATCH_SIZE, "CPU seconds": timing.cpu, **ratios}]
