"""densemble reconstruct"""

from pathlib import Path
from typing import Literal

import click

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, report
from densemble.errors import InputError
from densemble.polarimetry.reconstruct import reconstruct_file, usual_thresholds

_ADC = click.IntRange(min=0)


@click.command()
@click.argument("tracks", type=INPUT_FILE)
@click.option("-o", "--output", type=OUTPUT_FILE, required=True, help="The events, as .parquet.")
@click.option(
    "--model", "folder", type=click.Path(path_type=Path), help="A model folder.  [default: bundled]"
)
@click.option("--moments-only", is_flag=True, help="Run no network.")
@click.option("--threshold", type=_ADC, help="A cluster's pixels lie above this.  [default: the model's, 20]")
@click.option(
    "--moment-threshold", type=_ADC, help="Moments use pixels above this.  [default: the model's, 36]"
)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--threads", type=click.IntRange(min=1), help="[default: every core]")
@json_option
def command(
    tracks: Path,
    output: Path,
    folder: Path | None,
    moments_only: bool,
    threshold: int | None,
    moment_threshold: int | None,
    device: Literal["auto", "cpu", "cuda"],
    threads: int | None,
    as_json: bool,
) -> None:
    """Turn TRACKS (Level-1 FITS or Parquet) into one row an event: angle, weight, energy and position."""
    if moments_only and folder:
        raise InputError("--model and --moments-only contradict each other; give one")
    if output.suffix.lower() != ".parquet":
        raise InputError(f"{output}: events are written as Parquet; end the name in .parquet")
    model = None
    if not moments_only:
        from densemble.polarimetry.model import load_model  # torch takes a second to import

        model = load_model(folder, device)
    given = {"cluster": threshold, "moments": moment_threshold}
    thresholds = usual_thresholds(model).model_copy(
        update={key: adc for key, adc in given.items() if adc is not None}
    )
    done = reconstruct_file(tracks, output, model, thresholds, threads)
    result = {"output": output, "events": done.events, "flagged": done.flagged, "model": model and model.hash}
    method = f"model {model.hash}" if model else "moments only"
    report(result, f"{output}: {done.events:,} events, {done.flagged:,} flagged ({method})", as_json)
