"""densemble adapt"""

import logging
from pathlib import Path

import click

from densemble.commands.output import INPUT_FILE, json_option, report
from densemble.ensemble.devices import DeviceName
from densemble.errors import InputError
from densemble.plots.detector import draw_shapes
from densemble.polarimetry.adapt import DETECTOR_FILE, SHAPES_FILE, adapt_model, check_output, write_detector
from densemble.polarimetry.detector.learn import learn_detector
from densemble.polarimetry.detector.survey import Unlabelled
from densemble.polarimetry.model_folder import open_model_folder
from densemble.storage.atomic import atomic_folder
from densemble.tracks.batch import concatenate
from densemble.tracks.simulation.settings import MIN_ENERGY
from densemble.tracks.simulation.simulate import simulate

_DRAWN_TRACKS = 20_000


@click.command()
@click.argument("tracks", type=INPUT_FILE, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The new model's folder.",
)
@click.option(
    "--line",
    type=click.FloatRange(MIN_ENERGY, 12),
    metavar="KEV",
    help="The source is this one line, which fixes the gain.",
)
@click.option(
    "--level2", type=INPUT_FILE, multiple=True, help="Its events are used, and its PI fixes the gain."
)
@click.option("--model", type=click.Path(path_type=Path), help="The model to start from.  [default: bundled]")
@click.option(
    "--effort",
    type=click.FloatRange(0.001, 100),
    default=1.0,
    help="Scales the tracks simulated to train and calibrate.",
)
@click.option("--seed", type=int, default=0)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--threads", type=click.IntRange(min=1), help="[default: every core]")
@json_option
def command(
    tracks: tuple[Path, ...],
    output: Path,
    line: float | None,
    level2: tuple[Path, ...],
    model: Path | None,
    effort: float,
    seed: int,
    device: DeviceName,
    threads: int | None,
    as_json: bool,
) -> None:
    """Make a model for the one detector behind TRACKS: fit the simulator, fine-tune, and calibrate."""
    if line and level2:
        raise InputError("--line and --level2 each fix the energy scale; give one")
    check_output(output)
    base = open_model_folder(model)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if level2:
        from densemble.polarimetry.observation.inputs import selected_rows

        parts = [Unlabelled.of_file(path, *selected_rows(path, level2)) for path in tracks]
    else:
        parts = [Unlabelled.of_file(path, line=line) for path in tracks]
    real = Unlabelled.joined(parts)
    learnt = learn_detector(real, ", ".join(map(str, tracks)), seed, threads)
    with atomic_folder(output) as folder:
        write_detector(folder / DETECTOR_FILE, learnt)
        simulated = concatenate(list(simulate(learnt.source, learnt.detector, _DRAWN_TRACKS, seed, threads)))
        draw_shapes(folder / SHAPES_FILE, real.sample, simulated, learnt.thresholds.cluster)
        adapt_model(learnt, base, folder, effort, seed, device, threads)

    settings = learnt.detector.model_dump()
    result = {
        "output": output,
        "model": open_model_folder(output).hash,
        "detector": settings,
        "errors": learnt.errors,
        "mismatch": learnt.mismatch,
        "thresholds": learnt.thresholds.model_dump(),
    }
    lines = [
        *(f"  {name:20} {settings[name]:8.4g} ± {error:.2g}" for name, error in learnt.errors.items()),
        f"Shapes agree to {learnt.mismatch:.2f} standard deviations; see {output / SHAPES_FILE}.",
        f"Measure with --model {output}, and simulate with --detector {output / DETECTOR_FILE}.",
    ]
    report(result, "\n".join([f"{output}: a model for this detector:", *lines]), as_json)
