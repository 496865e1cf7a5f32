"""Reconstruction as users call it, in memory or from file to file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from densemble.polarimetry.calibration.stored import read_domain
from densemble.polarimetry.event_stream import TrackModel, Written, event_columns, write_events
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.parquet import Columns
from densemble.tracks.batch import Tracks
from densemble.tracks.flags import STRAY


def reconstruct(
    tracks: Tracks, model: TrackModel | None = None, thresholds: Thresholds | None = None
) -> Columns:
    """One row an event, in order. Without a model only the moment analysis runs.

    The thresholds default to those that the model was trained with.
    """
    thresholds = thresholds or usual_thresholds(model)
    return _stray_marker(model, thresholds)(event_columns(tracks, model, thresholds))


def reconstruct_file(
    path: Path | str,
    output: Path | str,
    model: TrackModel | None = None,
    thresholds: Thresholds | None = None,
    threads: int | None = None,
) -> Written:
    """Stream a Level-1 or Parquet track file to a Parquet file of events, by default on every core."""
    thresholds = thresholds or usual_thresholds(model)
    return write_events(
        [Path(path)], Path(output), model, thresholds, threads, finish=_stray_marker(model, thresholds)
    )


def usual_thresholds(model: TrackModel | None) -> Thresholds:
    return model.thresholds if model else Thresholds()


def _stray_marker(model: TrackModel | None, thresholds: Thresholds) -> Callable[[Columns], Columns]:
    # A domain describes shapes as measured with the model's own thresholds.
    domain = read_domain(model.folder, model.hash) if model and thresholds == model.thresholds else None

    def mark(columns: Columns) -> Columns:
        if domain:
            flag = columns["flag"]
            np.putmask(flag, (flag == 0) & domain.strays(columns), STRAY)
        return columns

    return mark
