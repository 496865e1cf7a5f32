"""densemble reconstruct"""

from pathlib import Path
from typing import Any

import click

from densemble.commands.analysis_options import analysis_options, chosen_analysis
from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, report
from densemble.errors import InputError
from densemble.polarimetry.reconstruct import reconstruct_file


@click.command()
@click.argument("tracks", type=INPUT_FILE)
@click.option("-o", "--output", type=OUTPUT_FILE, required=True, help="The events, as .parquet.")
@analysis_options
@click.option("--line", type=float, metavar="KEV", help="The source is this one line, which fixes the gain.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--threads", type=click.IntRange(1, 1024), help="[default: every core]")
@json_option
def command(
    tracks: Path, output: Path, line: float | None, threads: int | None, as_json: bool, **analysis: Any
) -> None:
    """Turn TRACKS (Level-1 FITS or Parquet) into one row an event: angle, weight, energy and position."""
    if output.suffix.lower() != ".parquet":
        raise InputError(f"{output}: events are written as Parquet; end the name in .parquet")
    model, thresholds = chosen_analysis(**analysis)
    done = reconstruct_file(tracks, output, model, thresholds, threads, line=line)
    result = {"output": output, "model": model and model.hash, **vars(done)}
    result["detector"] = done.detector and done.detector.model_dump()
    method = f"model {model.hash}" if model else "moments only"
    summary = f"{output}: {done.events:,} events, {done.flagged:,} flagged ({method})"
    if done.detector:
        summary += f"\nThe detector: {done.detector.describe()}."
    if done.unlike_training:
        summary += (
            f"\nThese tracks are unlike the model's: {'; '.join(done.unlike_training)}.\n"
            "Use the moment analysis's columns, or make a model for this detector with `densemble adapt`."
        )
    report(result, summary, as_json)
