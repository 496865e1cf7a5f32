"""From tracks to events, chunk by chunk: the moment analysis and, with a model, the network's answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tqdm import tqdm

from densemble.parallel import ordered_map
from densemble.polarimetry.events import EVENTS, UNITS
from densemble.polarimetry.halo import measure_halos
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, table_writer
from densemble.tracks.batch import Tracks
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import track_chunks, track_info
from densemble.tracks.flags import NO_ANSWER
from densemble.tracks.moments import analyse_moments


class TrackModel(Protocol):
    """What `load_model` returns. Moments alone need neither it nor torch."""

    @property
    def folder(self) -> Path: ...

    @property
    def hash(self) -> str: ...

    @property
    def thresholds(self) -> Thresholds: ...

    def predict(self, clusters: Tracks) -> Columns: ...


@dataclass(frozen=True)
class Written:
    events: int
    flagged: int


def event_columns(tracks: Tracks, model: TrackModel | None, thresholds: Thresholds) -> Columns:
    """One row an event, in order, all finite. An event that cannot be reconstructed has no weight."""
    clusters = main_clusters(tracks, thresholds.cluster)
    moments = analyse_moments(clusters, thresholds.moments)
    known = tracks.events
    columns: Columns = {
        "flag": moments.flag,
        **{name: known[name] for name in ("time", "trg_id") if name in known},
        "pixels": moments.pixels,
        "pha": moments.pha,
        "phi_first": moments.phi_first,
        "phi_moments": moments.phi,
        "weight_moments": moments.weight,
        "x_moments": moments.x,
        "y_moments": moments.y,
        "m2l": moments.m2l,
        "m2t": moments.m2t,
    }
    if model:
        good = moments.flag == 0
        answers = model.predict(clusters if good.all() else clusters.take(good))
        answered = np.isfinite([*answers.values()]).all(axis=0)
        columns["flag"][np.flatnonzero(good)[~answered]] = NO_ANSWER
        for name, values in answers.items():
            columns[name] = np.zeros(len(tracks), np.float32)
            columns[name][good] = np.where(answered, values, 0)
        halos = measure_halos(clusters, thresholds.cluster)
        columns |= {"halo_q": halos.real.copy(), "halo_u": halos.imag.copy()}
    return columns | {
        name: values for name, values in known.items() if name.startswith(("true_", "mission_"))
    }


def write_events(
    paths: Sequence[Path],
    output: Path,
    model: TrackModel | None,
    thresholds: Thresholds,
    threads: int | None = None,
    form: Format = EVENTS,
    finish: Callable[[Columns], Columns] = dict,
    rows: np.ndarray | None = None,
    correct: Callable[[Tracks], Tracks] = lambda tracks: tracks,
    stamp: Mapping[str, Any] = {},
) -> Written:
    """Reconstruct the shards of one data set, end to end. `finish` turns a chunk into what is stored.

    `rows`, in rising order, selects events of a single file. `correct` changes their charges first, and
    `stamp` is added to the metadata.
    """
    infos = [track_info(path) for path in paths]
    provenance = {
        **infos[0].provenance(),
        "good_times": infos[0].good_times and [span for info in infos for span in info.good_times or []],
        "sources": [path.name for path in paths],
        "model": model.hash if model else None,
        "thresholds": thresholds.model_dump(),
        **stamp,
    }
    chunks = (chunk for path in paths for chunk in track_chunks(path, rows=rows))
    total = sum(info.events for info in infos) if rows is None else len(rows)
    events = flagged = 0
    with (
        table_writer(output, form, provenance, UNITS, compression="lz4", write_statistics=False) as append,
        tqdm(total=total, unit=" tracks", unit_scale=True, delay=3, mininterval=1) as progress,
    ):
        for columns in ordered_map(
            lambda decode: event_columns(correct(decode()), model, thresholds), chunks, threads
        ):
            count = len(columns["flag"])
            numbers = np.arange(events, events + count)
            stored = finish({"event": numbers if rows is None else rows[numbers], **columns})
            append(stored)
            events, flagged = events + count, flagged + int(np.count_nonzero(stored["flag"]))
            progress.update(count)
    return Written(events, flagged)
