"""`densemble adapt` on real Fe-55 tracks, and on a far detector beside a model trained there anew."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks._likeness import separation
from benchmarks._merit import merit_ratios, reconstructed
from benchmarks._timing import reference_data, time_command
from benchmarks._tracks import BUNDLED_STUDY, PL2, fresh_tracks, model_of, track_file
from densemble.ensemble.settings import TrainingSettings
from densemble.polarimetry.member_settings import MemberSettings
from densemble.polarimetry.member_training import LabelledTracks, train_member
from densemble.polarimetry.model import load_model
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.yaml_files import read_yaml
from densemble.tracks.batch import concatenate
from densemble.tracks.files import read_tracks
from densemble.tracks.simulation.settings import Detector, Source

CLOCK = "wall-clock and CPU seconds"
TIMED = ("detector", "s", "CPU s")
FAR = Detector(
    pressure=950, diffusion=85, gain=70, noise=5, threshold=12, trigger_threshold=60, attachment=0.2
)
SCRATCH_EVENTS, TEST_EVENTS = 1_500_000, 100_000


def real(folder):
    path, output = reference_data() / "detector" / "fe55_tracks.fits", folder / "fe55"
    timing = time_command("adapt", path, "--line", 5.9, "-o", output)
    detector = Detector(**read_yaml(output / "detector.yaml"))
    simulated = concatenate(list(fresh_tracks("Fe-55", Source(energy=5.9), 5000, detector)))
    result = json.loads(time_command("polarization", path, "--model", output, "--json").result)
    row = {"detector": "Fe-55", "s": timing.wall, "CPU s": timing.cpu, "upper limit": result["upper_limit"]}
    return row | {"AUC": separation(read_tracks(path), simulated, 9)}


def far(folder):
    output = folder / "far"
    timing = time_command(
        "adapt", track_file(folder / "line.fits", Source(energy=5.9), 5000, FAR), "--line", 5.9, "-o", output
    )
    return {
        "detector": "950 mbar",
        "s": timing.wall,
        "CPU s": timing.cpu,
        "FoM": merit(output),
        "from scratch": merit(from_scratch(folder)),
    }


def from_scratch(folder):
    """The bundled network, on tracks of the true detector."""
    thresholds, source = Thresholds.for_noise(FAR.noise, FAR.threshold), BUNDLED_STUDY.training_set.source
    data = [
        LabelledTracks.of([track_file(folder / f"{name}.parquet", source, events, FAR)], thresholds)
        for name, events in (("training", SCRATCH_EVENTS), ("validation", 20_000))
    ]
    training = TrainingSettings(optimizer="muon", learning_rate=4e-3, batch_size=512, epochs=1, checks=2)
    settings = MemberSettings(
        network=BUNDLED_STUDY.network, training=training, charge_scale=1 / FAR.relative_gain
    )
    return model_of(
        folder / "scratch", settings, [train_member(settings, *data, 0, torch.device("cpu"))[0]], thresholds
    )


def merit(model):
    return merit_ratios(reconstructed(fresh_tracks("far", PL2, TEST_EVENTS, FAR), load_model(model)))[
        "to moments"
    ]


def run():
    with TemporaryDirectory() as name:
        return [*([real(Path(name))] if reference_data() else []), far(Path(name))]
