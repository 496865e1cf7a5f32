"""Events from event files, or from track files by reconstructing the rows that will be used."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.polarimetry.calibration.domain import SHAPE_COLUMNS
from densemble.polarimetry.calibration.state import DetectorState
from densemble.polarimetry.calibration.stored import (
    Calibration,
    read_calibration,
    read_known_tracks,
    released_folder,
)
from densemble.polarimetry.events import EVENTS
from densemble.polarimetry.model_folder import ModelFolder, open_model_folder
from densemble.polarimetry.observation.exposure import Exposure, Origin, equal_pieces
from densemble.polarimetry.observation.level2 import Level2Lists
from densemble.polarimetry.observation.screening import findings_of
from densemble.polarimetry.observation.selection import (
    from_source_on_board,
    lines_on_board,
    observing,
    without_particles,
)
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.parquet import Columns, is_parquet, iter_columns, open_parquet, read_stamp, stamp_of
from densemble.tracks.files import track_chunks, track_columns, track_info, write_tracks
from densemble.tracks.fits_stream import is_gzipped
from densemble.tracks.flags import NO_ANSWER, STRAY

if TYPE_CHECKING:
    from densemble.polarimetry.model import Model

Choice = Callable[[Exposure], Exposure]
_NEEDED = (
    "flag",
    "phi",
    "weight",
    "energy",
    "x",
    "y",
    "p_gas",
    "phi_moments",
    "weight_moments",
    *SHAPE_COLUMNS,
)
_OPTIONAL = ("time", "trg_id", "true_z", "x_moments", "y_moments", "halo_q", "halo_u")
_EVEN_PIXELS = 0.05
_POINTING = {"OBS_ID", "RA_OBJ", "RA_PNT"}


class _Method(NamedTuple):
    model: str
    thresholds: Thresholds

    def __str__(self) -> str:
        return f"model {self.model} and thresholds {self.thresholds.cluster} and {self.thresholds.moments}"


def is_events(path: Path) -> bool:
    return is_parquet(path) and read_stamp(path).get("kind") == EVENTS.kind


def of_the_sky(exposure: Exposure, lists: Level2Lists | None, particle_cuts: bool) -> Exposure:
    """The events that looked at the sky: the cuts on status, Level 2 and particles, which need no tracks."""
    exposure = observing(exposure)
    if lists is None:
        return exposure
    exposure = lists.join(exposure)
    return without_particles(exposure) if particle_cuts and len(exposure) else exposure


def scan(path: Path) -> Exposure:
    """The columns that the first cuts need, of a file of tracks or events, and the row numbers as `row`."""
    if is_events(path):
        with open_parquet(path) as file:
            stamp, count = stamp_of(file), file.metadata.num_rows
    else:
        info = track_info(path)
        stamp, count = info.provenance(), info.events
    return _exposure(path, stamp, {"row": np.arange(count), **track_columns(path)})


def listed_rows(tracks: Path, level2: Sequence[Path], particle_cuts: bool = True) -> Exposure:
    """The rows of a track file that survive in these Level-2 files. One part of several may have none."""
    return of_the_sky(scan(tracks), Level2Lists(level2), particle_cuts)


def selected_rows(tracks: Path, level2: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the `listed_rows`, of which there must be some, and their energies in Level 2 in keV."""
    chosen = listed_rows(tracks, level2)
    if not len(chosen):
        raise not_in_level2(chosen, level2)
    return chosen.events["row"], chosen.events["energy"]


def rows_on_board(tracks: Path) -> Exposure:
    """The rows of the unpolarized calibration sources, each with its source's line as its energy."""
    rows = scan(tracks)
    energy = np.zeros(len(rows), np.float32)
    for line in lines_on_board(rows):
        energy[from_source_on_board(rows, line).events["row"]] = line
    return rows.with_columns(energy=energy).keep(energy > 0, "of no source on board")


def not_in_level2(exposure: Exposure, level2: Sequence[Path]) -> InputError:
    return InputError(
        f"{exposure.path}: its events are not in {', '.join(map(str, level2))}; give the Level-2 file of the "
        f"same observation and detector unit ({exposure.unit or 'unnamed'})"
    )


class Reader:
    """Reads files of tracks or events, and refuses events that were reconstructed in different ways.

    `model` reconstructs tracks; None is the bundled one. If `simulation` is to calibrate the events, they
    must come from that model too.
    """

    def __init__(self, model: Path | None, simulation: bool, notes: list[str]) -> None:
        self._folder, self._simulation, self._notes = model, simulation, notes
        self._first: tuple[Path, _Method] | None = None

    def read(self, path: Path, choose: Choice, line: float | None = None) -> Iterator[Exposure]:
        """The events that pass `choose` and have a track, in pieces. No other track is reconstructed.

        Level 2 sets their energy scale if `choose` joins one; otherwise a known `line` in keV may.
        """
        if is_events(path):
            yield from (_with_track(choose(piece)) for piece in self._pieces(path, path))
            return
        # Torch and numba take seconds to import, and event files need neither.
        from densemble.polarimetry.reconstruct import reconstruct_file

        chosen = choose(scan(path))
        removed, rows, energies = chosen.removed, chosen.events["row"], chosen.events.get("energy")
        del chosen
        with TemporaryDirectory(prefix="densemble-") as folder:
            tracks, events = path, Path(folder, "events.parquet")
            if removed and is_gzipped(path):
                # Reconstruction passes over its file three times, and each pass would unzip all of this one.
                decoded = ordered_map(operator.call, track_chunks(path, rows=rows))
                write_tracks(tracks := Path(folder, "tracks.parquet"), decoded, track_info(path).provenance())
            chosen_rows = rows if removed and tracks == path else None
            reconstruct_file(
                tracks, events, self._model, rows=chosen_rows, energies=energies, line=line, removed=removed
            )
            yield from (_with_track(choose(piece)) for piece in self._pieces(events, path))

    def can_use(self, line: float) -> bool:
        """Whether the model can measure a detector's gain from this line."""
        atlas = read_known_tracks(self._model_folder.folder, self._model_folder.hash).atlas
        return atlas is not None and atlas.energies[0] <= line <= atlas.energies[1]

    @property
    def model_hash(self) -> str | None:
        """Of the model behind the files read so far."""
        return self._first[1].model if self._first else None

    @cached_property
    def calibration(self) -> Calibration:
        model = self.model_hash or self._model_folder.hash
        return read_calibration(self._released(model) or self._model_folder.folder, model)

    def _released(self, model: str) -> Path | None:
        """Events of a model that was once bundled keep that model's calibration."""
        return None if self._folder or model == self._model_folder.hash else released_folder(model)

    @cached_property
    def _model_folder(self) -> ModelFolder:
        return open_model_folder(self._folder)

    @cached_property
    def _model(self) -> "Model":
        from densemble.polarimetry.model import load_model

        return load_model(self._folder)

    def _pieces(self, stored: Path, path: Path) -> Iterator[Exposure]:
        with open_parquet(stored, EVENTS) as file:
            stamp, present, count = stamp_of(file), file.schema_arrow.names, file.metadata.num_rows
            nothing = {
                name: np.asarray(v)
                for name, v in zip(present, file.schema_arrow.empty_table().columns, strict=True)
            }
        if not stamp.get("model"):
            raise InputError(
                f"{path}: holds only the moment analysis, which has no calibration here; give the tracks, or "
                "reconstruct them without --moments-only"
            )
        if missing := [name for name in _NEEDED if name not in present]:
            raise InputError(f"{path}: lacks the columns {', '.join(missing)}; reconstruct its tracks again")
        self._check_method(path, _Method(stamp["model"], Thresholds.parse(stamp["thresholds"], str(path))))
        names = [name for name in present if name in (*_NEEDED, *_OPTIONAL) or name.startswith("mission_")]
        pieces = (
            iter_columns(stored, names=names, rows=-(-count // len(equal_pieces(count))))
            if count
            else [nothing]
        )
        # The first piece carries the count of the rows that were cut before reconstruction.
        removed = stamp.get("removed", {})
        for columns in pieces:
            exposure, removed = replace(_exposure(path, stamp, _as_terms(columns, path)), removed=removed), {}
            if exposure.origin == "flight" and not stamp.get("equalized"):
                self._notes.extend(_unequalized(findings_of(exposure).state))
            yield exposure

    def _check_method(self, path: Path, method: _Method) -> None:
        first, expected = self._first = self._first or (path, method)
        whose = f"{first} was"
        if self._simulation and self._released(expected.model):
            expected = expected._replace(thresholds=Thresholds())
        elif self._simulation:
            expected = _Method(self._model_folder.hash, self._model_folder.thresholds)
            whose = "the calibration is for events"
        if method != expected:
            raise InputError(
                f"{path}: reconstructed with {method}, but {whose} made with {expected}; reconstruct it "
                "again, or name its model with --model"
            )


def _unequalized(state: DetectorState | None) -> list[str]:
    if state and ("pixels" in state.corrected or state.values["pixel_gain_spread"] < _EVEN_PIXELS):
        return []
    cause = ", and there were too few tracks to equalize them" if state else ""
    return [
        f"The Level-1 pixels are not gain-equalized{cause}. That costs a little sensitivity and may add "
        "spurious modulation; ixpeevtrecon with writeTracks=True equalizes them."
    ]


def _as_terms(columns: Columns, path: Path) -> Columns:
    for name in _NEEDED:
        if not np.isfinite(columns[name]).all():
            raise InputError(f"{path}: its column {name} has gaps; reconstruct its tracks again")
    columns = {n: v.astype(np.float32) if v.dtype == float and n != "time" else v for n, v in columns.items()}
    if "halo_q" in columns and "halo_u" in columns:
        columns["halo"] = columns.pop("halo_q") + 1j * columns.pop("halo_u")
    twice = 2 * columns.pop("phi")
    return columns | {
        "stokes": 2 * (np.cos(twice) + 1j * np.sin(twice)),
        "factor": np.ones(len(twice), np.float32),
        "answered": columns["flag"] != NO_ANSWER,
    }


def _with_track(exposure: Exposure) -> Exposure:
    # Whether a track is a stray depends on the calibration, which may be the user's own.
    return exposure.keep(np.isin(exposure.events["flag"], (0, STRAY, NO_ANSWER)), "without a track")


def _exposure(path: Path, stamp: dict[str, Any], columns: Columns) -> Exposure:
    good_times = None if stamp.get("good_times") is None else np.reshape(stamp["good_times"], (-1, 2))
    unit, keywords = stamp.get("detector_unit"), stamp.get("keywords", {})
    return Exposure(
        path, _origin(stamp), "detector", unit, keywords, good_times, columns, detector=stamp.get("detector")
    )


def _origin(stamp: dict[str, Any]) -> Origin:
    if stamp.get("simulated"):
        return "simulated"
    return "flight" if _POINTING & stamp.get("keywords", {}).keys() else "laboratory"
