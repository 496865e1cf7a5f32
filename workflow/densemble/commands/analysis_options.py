"""The options that choose how tracks are reconstructed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click

from densemble.errors import InputError
from densemble.polarimetry.event_stream import TrackModel
from densemble.polarimetry.reconstruct import usual_thresholds
from densemble.polarimetry.thresholds import Thresholds

_ADC = click.IntRange(0, 2**15 - 1)
_OPTIONS = (
    click.option(
        "--model", "folder", type=click.Path(path_type=Path), help="A model folder.  [default: bundled]"
    ),
    click.option("--moments-only", is_flag=True, help="Run no network."),
    click.option(
        "--threshold", type=_ADC, help="A cluster's pixels lie above this.  [default: the model's, 20]"
    ),
    click.option(
        "--moment-threshold", type=_ADC, help="Moments use pixels above this.  [default: the model's, 36]"
    ),
)


def analysis_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def chosen_analysis(
    folder: Path | None,
    moments_only: bool,
    threshold: int | None,
    moment_threshold: int | None,
    device: Literal["auto", "cpu", "cuda"],
) -> tuple[TrackModel | None, Thresholds]:
    if moments_only and folder:
        raise InputError("--model and --moments-only contradict each other; give one")
    model = None
    if not moments_only:
        from densemble.polarimetry.model import load_model  # torch takes a second to import

        model = load_model(folder, device)
    given = {"cluster": threshold, "moments": moment_threshold}
    changes = {key: adc for key, adc in given.items() if adc is not None}
    return model, usual_thresholds(model).model_copy(update=changes)
