"""The figure of merit against the network's size and the length of its training. Needs a GPU."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks._merit import merit_ratios, reconstructed
from benchmarks._tracks import PL2, model_of, preset_member, track_file, training_file
from densemble.parallel import usable_cores
from densemble.plots.style import figure
from densemble.polarimetry.member_settings import HexagonalSettings
from densemble.polarimetry.member_training import LabelledTracks, train_member
from densemble.polarimetry.model import load_model
from densemble.polarimetry.thresholds import Thresholds
from densemble.tracks.files import track_chunks

SIZES = [(8, 2, 32), (16, 3, 64), (24, 4, 96), (64, 6, 192)]  # width, blocks, context
LENGTHS = [(500, 1024), (2000, 2048), (8000, 4096)]  # steps, batch size
SHARDS, SHARD_EVENTS, TEST_EVENTS = 16, 1_000_000, 1_000_000
AT_ONCE = 4
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "scaling.png"


def _measure(folder: Path, size: tuple[int, int, int], length: tuple[int, int]) -> dict:
    (width, blocks, context), (steps, batch_size) = size, length
    rate = 0.08 * (steps * width) ** -0.25
    settings = preset_member(
        "bundled", "von-mises", steps=steps, batch_size=batch_size, learning_rate=rate, checks=1
    )
    settings = settings.model_copy(
        update={"network": HexagonalSettings(width=width, blocks=blocks, context=context)}
    )
    training = LabelledTracks.of(sorted(folder.glob("training-*")), Thresholds())
    validation = LabelledTracks.of([folder / "validation.parquet"], Thresholds())
    threads = max(1, usable_cores() // AT_ONCE)
    network, _ = train_member(settings, training, validation, 0, torch.device("cuda"), threads)
    model = load_model(model_of(folder / f"model-{width}-{blocks}-{steps}", settings, [network]))
    events = reconstructed((decode() for decode in track_chunks(folder / "scaling.parquet")), model)
    weights = sum(parameter.numel() for parameter in network.parameters())
    row = {"width": width, "blocks": blocks, "weights": weights, "tracks seen": steps * batch_size}
    return row | merit_ratios(events)


def draw(rows: list[dict]) -> None:
    with figure(FIGURE, 6.5, 3.0) as drawing:
        panels = drawing.subplots(1, 2, sharey=True)
        for axes, (along, lines) in zip(
            panels, [("tracks seen", "weights"), ("weights", "tracks seen")], strict=True
        ):
            for value in sorted({row[lines] for row in rows}):
                points = sorted((row[along], row["to moments"]) for row in rows if row[lines] == value)
                axes.semilogx(*zip(*points, strict=True), marker="o", label=f"{value:,}")
            axes.set_xlabel(along.capitalize())
            axes.legend(title=lines.capitalize())
        panels[0].set_ylabel("PL2 figure of merit / moments'")


def run() -> list[dict]:
    if not torch.cuda.is_available():
        return [{"figure": "no GPU on this machine"}]
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(AT_ONCE, multiprocessing.get_context("spawn")) as pool,
    ):
        folder = Path(name)
        training_file(folder / "validation.parquet", 10_000)
        track_file(folder / "scaling.parquet", PL2, TEST_EVENTS)
        shards = [folder / f"training-{shard}.parquet" for shard in range(SHARDS)]
        list(pool.map(training_file, shards, [SHARD_EVENTS] * SHARDS))
        jobs = [
            pool.submit(_measure, folder, size, length) for length in LENGTHS[::-1] for size in SIZES[::-1]
        ]
        rows = [job.result() for job in jobs[::-1]]
    draw(rows)
    return rows
