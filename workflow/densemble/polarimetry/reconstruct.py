"""Reconstruction as users call it: to a table, to arrays, or from file to file."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.polarimetry.calibration.state import DetectorState, Findings
from densemble.polarimetry.calibration.stored import KnownTracks, read_known_tracks
from densemble.polarimetry.detector.correction import Correction
from densemble.polarimetry.detector.survey import Survey, Unlabelled, survey_detector
from densemble.polarimetry.event_stream import TrackModel, event_columns, write_events
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.columns import join, take
from densemble.storage.parquet import Columns
from densemble.tracks.batch import Tracks
from densemble.tracks.files import BLOCK, track_chunks
from densemble.tracks.flags import STRAY

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Reconstructed:
    events: int
    flagged: int
    unlike_training: list[str]
    """How the file's tracks differ from those that the model knows. If they do, distrust its columns."""
    detector: DetectorState | None = None


def reconstruct_table(
    tracks: Tracks | Path | str,
    model: TrackModel | Path | str | None = None,
    *,
    moments_only: bool = False,
    line: float | None = None,
) -> "pd.DataFrame":
    """Find each track's direction, weight, energy and impact point.

    Args:
        tracks: A Level-1 FITS or Parquet file, or tracks in memory, as `densemble.simulate` gives them.
        model: A model's folder, or a loaded model. By default the bundled one.
        moments_only: Run the mission's moment analysis alone, with no network.
        line: The source's energy in keV, if it is a single line. This fixes the detector's gain.

    Returns:
        One row a track, in order, with the columns of `densemble reconstruct`. Select `flag == 0`. Angles
        are radians in the detector's frame. `attrs["detector"]` holds what was measured of the detector.
        A warning says if the tracks are unlike any that the model knows.

    Example:
        >>> import densemble
        >>> events = densemble.reconstruct(densemble.simulate(500, energy=6.4))
        >>> good = events[events.flag == 0]
        >>> len(events), round(good.energy.median())
        (500, 6)
    """
    import pandas as pd

    if moments_only and model:
        raise InputError("moments_only runs no network; leave out either it or the model")
    if isinstance(model, Path | str) or (model is None and not moments_only):
        # Torch takes seconds to import, and the moments do not need it.
        from densemble.polarimetry.model import load_model

        model = load_model(model)
    method = _Method(model)
    if isinstance(tracks, Tracks):
        survey = method.survey(lambda: Unlabelled.of_tracks(tracks).of_line(line), line)
        parts = (tracks.take(slice(first, first + BLOCK)) for first in range(0, len(tracks) or 1, BLOCK))
        chunks = ordered_map(lambda part: method.events(survey.correction(part)), parts)
    else:
        survey = method.survey(lambda: Unlabelled.of_file(Path(tracks), line=line), line)
        chunks = ordered_map(lambda decode: method.events(survey.correction(decode())), track_chunks(tracks))
    table = pd.DataFrame(join(list(chunks))).rename_axis("event")
    state, differences = survey.findings.state, survey.findings.differences
    table.attrs["detector"] = state and state.model_dump()
    if differences:
        warnings.warn(
            f"These tracks are unlike the model's: {'; '.join(differences)}. Use the moment analysis's "
            "columns, or make a model for this detector with `densemble.adapt`.",
            stacklevel=2,
        )
    return table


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
    method = _Method(model, thresholds)
    correction = correction or method.survey(lambda: Unlabelled.of_tracks(tracks)).correction
    return method.events(correction(tracks))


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
    removed: Mapping[str, int] | None = None,
) -> Reconstructed:
    """Stream a Level-1 or Parquet track file to a Parquet file of events, by default on every core.

    `rows`, in rising order, selects the events to reconstruct, and `removed` records how many of the others
    each cut took. The energy scale comes from Level 2's `energies` for those rows, or from a known `line`,
    both in keV, or else from the tracks' shapes.
    """
    path, output, method = Path(path), Path(output), _Method(model, thresholds)
    refuse_overwrite(output, [path])
    survey = method.survey(lambda: Unlabelled.of_file(path, rows, energies, line), line, threads)
    findings = survey.findings
    stamp: dict[str, Any] = {"removed": dict(removed)} if removed else {}
    if findings != Findings():
        stamp["detector"] = findings.model_dump(mode="json")
    written = write_events(
        [path],
        output,
        model,
        method.thresholds,
        threads,
        finish=method.flag_strays,
        rows=rows,
        correct=survey.correction,
        stamp=stamp,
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
    method = _Method(model, thresholds)
    return method.survey(lambda: Unlabelled.of_file(path, rows, energies, line), line, threads)


def usual_thresholds(model: TrackModel | None) -> Thresholds:
    return model.thresholds if model else Thresholds()


class _Method:
    """A model, or None for the moments alone, with its thresholds and the tracks that it knows."""

    def __init__(self, model: TrackModel | None, thresholds: Thresholds | None = None) -> None:
        self.model, self.thresholds = model, thresholds or usual_thresholds(model)
        domain, self.atlas = read_known_tracks(model.folder, model.hash) if model else KnownTracks()
        # A domain describes shapes as measured with the model's own thresholds.
        self.domain = domain if self.thresholds == usual_thresholds(model) else None

    def survey(
        self, read: Callable[[], Unlabelled], line: float | None = None, threads: int | None = None
    ) -> Survey:
        """`read` is called only if the model can judge tracks."""
        if line is not None:
            self._check_line(line)
        if self.model and self.thresholds != (trained := self.model.thresholds):
            difference = f"it was trained with the thresholds {trained.cluster} and {trained.moments}"
            return Survey(Findings(differences=(difference,)))
        if self.atlas:
            return survey_detector(read(), self.atlas, self.thresholds.cluster, threads)
        if self.domain:
            # A calibration of format 1 has no atlas, and can only compare.
            events = event_columns(read().sample, None, self.thresholds)
            good = take(events, events["flag"] == 0)
            comparison = self.domain.compare(good) + self.domain.compare_roundness(good)
            return Survey(Findings(differences=tuple(comparison.differences)))
        return Survey()

    def events(self, tracks: Tracks) -> Columns:
        return self.flag_strays(event_columns(tracks, self.model, self.thresholds))

    def flag_strays(self, columns: Columns) -> Columns:
        if self.domain:
            np.putmask(columns["flag"], (columns["flag"] == 0) & self.domain.strays(columns), STRAY)
        return columns

    def _check_line(self, line: float) -> None:
        if not self.atlas:
            raise InputError("--line needs a model whose calibration can measure the detector; leave it out")
        if not self.atlas.energies[0] <= line <= self.atlas.energies[1]:
            raise InputError("--line: give an energy from {:g} to {:g} keV".format(*self.atlas.energies))
