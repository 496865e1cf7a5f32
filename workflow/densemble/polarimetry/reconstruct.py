"""Reconstruction as users call it, in memory or from file to file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.domain import Domain
from densemble.polarimetry.calibration.state import DetectorState, Findings
from densemble.polarimetry.calibration.stored import read_atlas, read_domain
from densemble.polarimetry.detector.correction import Correction
from densemble.polarimetry.detector.survey import Survey, Unlabelled, survey_detector
from densemble.polarimetry.event_stream import TrackModel, event_columns, write_events
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.columns import take
from densemble.storage.parquet import Columns
from densemble.tracks.batch import Tracks
from densemble.tracks.flags import STRAY


@dataclass(frozen=True)
class Reconstructed:
    events: int
    flagged: int
    unlike_training: list[str]
    """How the file's tracks differ from those that the model knows. If so, distrust its columns."""
    detector: DetectorState | None = None


def reconstruct(
    tracks: Tracks,
    model: TrackModel | None = None,
    thresholds: Thresholds | None = None,
    correction: Correction | None = None,
) -> Columns:
    """One row an event, in order. Without a model only the moment analysis runs, on the charges as they are.

    The thresholds default to those that the model was trained with. The `correction` of the charges is
    measured from these tracks, unless one is given, such as `survey_file`'s for the file that they are from.
    """
    thresholds = thresholds or usual_thresholds(model)
    correction = correction or _survey(lambda: Unlabelled.of_tracks(tracks), model, thresholds).correction
    return _flag_strays(event_columns(correction(tracks), model, thresholds), _domain(model, thresholds))


def reconstruct_file(
    path: Path | str,
    output: Path | str,
    model: TrackModel | None = None,
    thresholds: Thresholds | None = None,
    threads: int | None = None,
    *,
    rows: np.ndarray | None = None,
    energies: np.ndarray | None = None,
    line: float | None = None,
) -> Reconstructed:
    """Stream a Level-1 or Parquet track file to a Parquet file of events, by default on every core.

    `rows`, in rising order, selects the events to reconstruct. The energy scale comes from Level 2's
    `energies` for those rows, or from a known `line`, both in keV, or else from the tracks' shapes.
    """
    path, output, thresholds = Path(path), Path(output), thresholds or usual_thresholds(model)
    refuse_overwrite(output, [path])
    survey = survey_file(path, model, thresholds, threads, rows=rows, energies=energies, line=line)
    findings, domain = survey.findings, _domain(model, thresholds)
    written = write_events(
        [path],
        output,
        model,
        thresholds,
        threads,
        finish=lambda columns: _flag_strays(columns, domain),
        rows=rows,
        correct=survey.correction,
        stamp={"detector": findings.model_dump(mode="json")} if findings != Findings() else {},
    )
    return Reconstructed(written.events, written.flagged, list(findings.differences), findings.state)


def survey_file(
    path: Path,
    model: TrackModel | None,
    thresholds: Thresholds | None = None,
    threads: int | None = None,
    *,
    rows: np.ndarray | None = None,
    energies: np.ndarray | None = None,
    line: float | None = None,
) -> Survey:
    """Measure the detector behind a file, from tracks spread all through it."""
    thresholds = thresholds or usual_thresholds(model)
    if line is not None:
        atlas = model and read_atlas(model.folder, model.hash)
        if not atlas:
            raise InputError("--line needs a model whose calibration can measure the detector; leave it out")
        if not atlas.energies[0] <= line <= atlas.energies[1]:
            raise InputError("--line: give an energy from {:g} to {:g} keV".format(*atlas.energies))
    return _survey(lambda: Unlabelled.of_file(path, rows, energies, line), model, thresholds, threads)


def usual_thresholds(model: TrackModel | None) -> Thresholds:
    return model.thresholds if model else Thresholds()


def _survey(
    read: Callable[[], Unlabelled],
    model: TrackModel | None,
    thresholds: Thresholds,
    threads: int | None = None,
) -> Survey:
    if model and thresholds != (trained := model.thresholds):
        difference = f"it was trained with the thresholds {trained.cluster} and {trained.moments}"
        return Survey(Findings(differences=(difference,)))
    if model and (atlas := read_atlas(model.folder, model.hash)):
        return survey_detector(read(), atlas, thresholds.cluster, threads)
    if domain := _domain(model, thresholds):
        # A calibration of format 1 has no atlas, and can only compare.
        events = event_columns(read().sample, None, thresholds)
        good = take(events, events["flag"] == 0)
        return Survey(
            Findings(differences=tuple((domain.compare(good) + domain.compare_roundness(good)).differences))
        )
    return Survey()


def _domain(model: TrackModel | None, thresholds: Thresholds) -> Domain | None:
    # A domain describes shapes as measured with the model's own thresholds.
    return read_domain(model.folder, model.hash) if model and thresholds == model.thresholds else None


def _flag_strays(columns: Columns, domain: Domain | None) -> Columns:
    if domain:
        np.putmask(columns["flag"], (columns["flag"] == 0) & domain.strays(columns), STRAY)
    return columns
