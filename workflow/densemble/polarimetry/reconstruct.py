"""Reconstruction as users call it, in memory or from file to file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from densemble.polarimetry.calibration.domain import Domain
from densemble.polarimetry.calibration.stored import read_domain
from densemble.polarimetry.event_stream import TrackModel, event_columns, write_events
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.columns import take
from densemble.storage.parquet import Columns
from densemble.tracks.batch import Tracks
from densemble.tracks.flags import STRAY


@dataclass(frozen=True)
class Reconstructed:
    events: int
    flagged: int
    unlike_training: list[str]
    """How the file's first tracks differ from those that the model knows. If so, distrust its columns."""


def reconstruct(
    tracks: Tracks, model: TrackModel | None = None, thresholds: Thresholds | None = None
) -> Columns:
    """One row an event, in order. Without a model only the moment analysis runs.

    The thresholds default to those that the model was trained with.
    """
    thresholds = thresholds or usual_thresholds(model)
    return _flag_strays(event_columns(tracks, model, thresholds), _domain(model, thresholds))


def reconstruct_file(
    path: Path | str,
    output: Path | str,
    model: TrackModel | None = None,
    thresholds: Thresholds | None = None,
    threads: int | None = None,
    *,
    rows: np.ndarray | None = None,
) -> Reconstructed:
    """Stream a Level-1 or Parquet track file to a Parquet file of events, by default on every core.

    `rows`, in rising order, selects the events to reconstruct.
    """
    thresholds = thresholds or usual_thresholds(model)
    domain, differences = _domain(model, thresholds), []
    if model and thresholds != model.thresholds:
        trained = model.thresholds
        differences.append(f"it was trained with the thresholds {trained.cluster} and {trained.moments}")

    def finish(columns: Columns) -> Columns:
        if domain and 0 in columns["event"][:1]:
            good = take(columns, columns["flag"] == 0)
            differences.extend((domain.compare(good) + domain.compare_roundness(good)).differences)
        return _flag_strays(columns, domain)

    written = write_events([Path(path)], Path(output), model, thresholds, threads, finish=finish, rows=rows)
    return Reconstructed(written.events, written.flagged, differences)


def usual_thresholds(model: TrackModel | None) -> Thresholds:
    return model.thresholds if model else Thresholds()


def _domain(model: TrackModel | None, thresholds: Thresholds) -> Domain | None:
    # A domain describes shapes as measured with the model's own thresholds.
    return read_domain(model.folder, model.hash) if model and thresholds == model.thresholds else None


def _flag_strays(columns: Columns, domain: Domain | None) -> Columns:
    if domain:
        np.putmask(columns["flag"], (columns["flag"] == 0) & domain.strays(columns), STRAY)
    return columns
