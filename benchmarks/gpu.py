"""Check the CUDA path against the CPU, and time training and prediction. Needs a GPU."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from benchmarks._timing import time_call
from benchmarks._tracks import PL2, preset_member, track_file, training_file, untrained_model
from densemble.ensemble.checkpoints import TrainingState
from densemble.ensemble.devices import staged
from densemble.ensemble.supervision import Supervision
from densemble.parallel import ordered_map, usable_cores
from densemble.polarimetry.member_settings import MemberSettings
from densemble.polarimetry.member_training import LabelledTracks, train_member
from densemble.polarimetry.model import Model, load_model
from densemble.polarimetry.reconstruct import reconstruct, reconstruct_file
from densemble.tracks.files import read_tracks

CLOCK = "wall-clock seconds"
CUDA = torch.device("cuda")
PAPER_MEMBER = preset_member("paper", "gaussian", steps=90, checks=1)


def training_rate(settings: MemberSettings, tracks: LabelledTracks) -> float:
    """Tracks a second from the files, over the last two thirds of the steps: start-up is paid by then."""
    marks = {}

    class Stopwatch(Supervision):
        @contextmanager
        def watching(self, state: TrainingState, steps: int, epochs: float) -> Iterator[Callable[[], None]]:
            def after_step() -> None:
                if state.step in (steps // 3, steps - 1):
                    torch.cuda.synchronize()
                    marks[state.step] = time.perf_counter()

            yield after_step

    validation = LabelledTracks(tracks.blocks[:1], tracks.sizes[:1], tracks.thresholds)
    train_member(settings, tracks, validation, 0, CUDA, usable_cores(), Stopwatch())
    return (max(marks) - min(marks)) * settings.training.batch_size / (marks[max(marks)] - marks[min(marks)])


def prediction_rates(model: Model, path: Path) -> dict[str, float]:
    tracks = LabelledTracks.of([path], model.thresholds)
    chunks, count = (
        list(ordered_map(tracks.load, ([i] for i in range(len(tracks.blocks))))),
        sum(tracks.sizes),
    )
    member = model.members[0]
    batches = [staged(member.network.inputs(chunk, False, True).tensors, CUDA) for chunk in chunks[:16]]

    @torch.no_grad()
    def on_the_device() -> None:
        for batch in batches:
            member.run(batch)
        torch.cuda.synchronize()

    from_clusters = time_call(lambda: list(ordered_map(model.predict, chunks)), 2)
    from_file = time_call(lambda: reconstruct_file(path, path.with_name("events.parquet"), model), 2)
    return {
        "prediction from pinned batches": sum(map(len, chunks[:16])) / time_call(on_the_device, 3).wall,
        "prediction from clusters": count / from_clusters.wall,
        "reconstruction, Parquet to Parquet": count / from_file.wall,
    }


def differences(path: Path) -> dict[str, float]:
    tracks = read_tracks(path, 0, 50_000)
    cpu, gpu = (reconstruct(tracks, load_model(device=name)) for name in ("cpu", "cuda"))
    shift = np.abs(cpu["weight"] * np.exp(2j * cpu["phi"]) - gpu["weight"] * np.exp(2j * gpu["phi"]))
    good = cpu["flag"] == 0
    figures = {
        "median |m(GPU) − m(CPU)|": np.median(shift),
        "largest |m(GPU) − m(CPU)|": shift.max(),
        "mean weight, GPU / CPU − 1": gpu["weight"].mean() / cpu["weight"].mean() - 1,
        "largest relative energy difference": np.abs(gpu["energy"][good] / cpu["energy"][good] - 1).max(),
    }
    if np.median(shift) > 2**-7:
        raise AssertionError(f"the GPU differs from the CPU by more than bf16's rounding: {figures}")
    return figures


def run() -> list[dict]:
    if not torch.cuda.is_available():
        return [{"figure": "no GPU on this machine"}]
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), load_model(device="cuda")
        test = track_file(folder / "test.parquet", PL2, 2_000_000)
        training = LabelledTracks.of(
            [training_file(folder / "training.parquet", 1_000_000)], model.thresholds
        )
        rates = prediction_rates(model, test)
        rates["training"] = training_rate(
            preset_member("bundled", "von-mises", steps=900, checks=1), training
        )
        rates["ResNet-19: training"] = training_rate(PAPER_MEMBER, training)
        paper = load_model(untrained_model(folder / "paper", PAPER_MEMBER, 1), "cuda")
        few = track_file(folder / "few.parquet", PL2, 65_536)
        seconds = time_call(lambda: reconstruct_file(few, folder / "events.parquet", paper), 2).wall
        rates["ResNet-19: one member, three rotations"] = 65_536 / seconds
        figures = {f"{name} (tracks/s)": rate for name, rate in rates.items()} | differences(test)
    machine = f"{torch.cuda.get_device_name()}, {usable_cores()} cores"
    return [{"figure": name, "value": value, "machine": machine} for name, value in figures.items()]
