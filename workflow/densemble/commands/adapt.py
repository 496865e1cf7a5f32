"""densemble adapt"""

import logging
from pathlib import Path
from typing import Any

import click

from densemble.commands.output import INPUT_FILE, json_option, report


@click.command()
@click.argument("tracks", type=INPUT_FILE, nargs=-1, required=True)
@click.option(
    "-o", "--output", type=click.Path(file_okay=False), required=True, help="The new model's folder."
)
@click.option("--line", type=float, metavar="KEV", help="The source is this one line, which fixes the gain.")
@click.option(
    "--level2", type=INPUT_FILE, multiple=True, help="Use only this file's events. Their PI fixes the gain."
)
@click.option("--model", type=click.Path(), help="The model to start from.  [default: bundled]")
@click.option("--effort", default=1.0, help="Scales the tracks that are simulated to train and calibrate.")
@click.option("--seed", type=int, default=0)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--threads", type=click.IntRange(1, 1024), help="[default: every core]")
@json_option
def command(tracks: tuple[Path, ...], output: str, as_json: bool, **options: Any) -> None:
    """Make a model for the one detector behind TRACKS: fit the simulator, fine-tune, and calibrate."""
    # Torch takes seconds to import, which --help need not wait for.
    from densemble.adaptation import adapt
    from densemble.polarimetry.model_folder import open_model_folder

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    adapted = adapt(tracks, output, **options)
    learnt = adapted.learnt
    result = {
        "output": adapted.folder,
        "model": open_model_folder(adapted.folder).hash,
        "detector": learnt.detector.model_dump(),
        "errors": learnt.errors,
        "mismatch": learnt.mismatch,
        "thresholds": learnt.thresholds.model_dump(),
    }
    report(result, repr(adapted), as_json)
