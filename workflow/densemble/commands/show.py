"""densemble show"""

import re
from pathlib import Path

import click
import numpy as np

from densemble.commands.analysis_options import analysis_options, chosen_analysis
from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, report
from densemble.errors import InputError
from densemble.plots.tracks import draw_reconstructions
from densemble.polarimetry.reconstruct import reconstruct, survey_file
from densemble.storage.atomic import refuse_overwrite
from densemble.tracks.files import read_chosen, track_info

_USUAL_EVENTS, _MAX_EVENTS = 12, 64


@click.command()
@click.argument("tracks", type=INPUT_FILE)
@click.option(
    "--events", help=f"Rows counted from 0, such as 3,17,40-45.  [default: the first {_USUAL_EVENTS}]"
)
@click.option("-o", "--output", type=OUTPUT_FILE, default="tracks.png", help="A .png, .pdf or .svg file.")
@analysis_options
@json_option
def command(
    tracks: Path,
    events: str | None,
    output: Path,
    folder: Path | None,
    moments_only: bool,
    threshold: int | None,
    moment_threshold: int | None,
    as_json: bool,
) -> None:
    """Draw events of TRACKS with the directions from the moments, the network and any truth."""
    refuse_overwrite(output, [tracks])
    total = track_info(tracks).events
    if not total:
        raise InputError(f"{tracks}: it has no events to draw")
    chosen = list(range(min(total, _USUAL_EVENTS))) if events is None else _parse_events(events)
    batch = read_chosen(tracks, chosen)
    model, thresholds = chosen_analysis(folder, moments_only, threshold, moment_threshold, "cpu")
    correction = survey_file(tracks, model, thresholds).correction
    columns = reconstruct(batch, model, thresholds, correction) | {"event": np.array(chosen)}
    draw_reconstructions(output, correction(batch), columns, thresholds.cluster)
    report({"output": output, "events": chosen}, f"{output}: {len(chosen)} of {total:,} events", as_json)


def _parse_events(text: str) -> list[int]:
    chosen: list[int] = []
    for part in text.strip(" ,").split(","):
        match = re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", part)
        rows = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not rows:
            raise InputError(f"--events: {part!r} is not a row or a rising range; write them as 3,17,40-45")
        if len(chosen) + len(rows) > _MAX_EVENTS:
            raise InputError(f"--events: one figure holds at most {_MAX_EVENTS} events; choose fewer")
        chosen += rows
    return chosen
