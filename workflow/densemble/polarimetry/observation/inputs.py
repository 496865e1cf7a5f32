"""Events from event files, or from track files by reconstructing them."""

from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.domain import SHAPE_COLUMNS
from densemble.polarimetry.calibration.stored import Calibration, read_calibration
from densemble.polarimetry.events import EVENTS
from densemble.polarimetry.model_folder import ModelFolder, open_model_folder
from densemble.polarimetry.observation.duplicates import fingerprints
from densemble.polarimetry.observation.exposure import Exposure, Origin
from densemble.polarimetry.observation.mission_files import holds_stokes
from densemble.polarimetry.thresholds import Thresholds
from densemble.storage.parquet import is_parquet, open_parquet, read_columns, read_stamp, stamp_of
from densemble.tracks.flags import NO_ANSWER, STRAY

if TYPE_CHECKING:
    from densemble.polarimetry.model import Model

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
_OPTIONAL = ("time", "trg_id", "true_z")
_POINTING = {"OBS_ID", "RA_OBJ", "RA_PNT"}


class _Method(NamedTuple):
    model: str
    thresholds: Thresholds

    def __str__(self) -> str:
        return f"model {self.model} and thresholds {self.thresholds.cluster} and {self.thresholds.moments}"


def is_level2(path: Path) -> bool:
    return not is_parquet(path) and holds_stokes(path)


def is_events(path: Path) -> bool:
    return is_parquet(path) and read_stamp(path).get("kind") == EVENTS.kind


def fingerprint(exposure: Exposure) -> np.ndarray:
    """From what no copy, conversion or clock correction changes."""
    events = exposure.events
    if "pha" in events:
        return fingerprints(events[name] for name in (*SHAPE_COLUMNS, "phi_moments"))
    position = (events[name] for name in ("sky_x", "sky_y") if name in events)
    return fingerprints([events["stokes"].real, events["stokes"].imag, events["energy"], *position])


class Reader:
    """Reads files with one model (None is the bundled one), and remembers how each was reconstructed."""

    def __init__(self, model: Path | None, notes: list[str]) -> None:
        self._folder, self._notes = model, notes
        self._methods: dict[Path, _Method] = {}

    def read(self, path: Path) -> Exposure:
        """The events that have a track."""
        if is_events(path):
            return self._read_events(path, path)
        # Torch and numba take seconds to import, and event files need neither.
        from densemble.polarimetry.reconstruct import reconstruct_file
        from densemble.tracks.files import track_info

        track_info(path)
        with TemporaryDirectory(prefix="densemble-") as folder:
            events = Path(folder, "events.parquet")
            reconstruct_file(path, events, self._model)
            return self._read_events(events, path)

    def common_model(self, simulation: bool) -> str:
        """The hash of the one model behind all files, which for `simulation` must be this reader's."""
        (first, expected), *_ = self._methods.items()
        whose = f"{first} was"
        if simulation:
            expected = _Method(self._model_folder.hash, self._model_folder.thresholds)
            whose = "the calibration is for events"
        for path, method in self._methods.items():
            if method != expected:
                raise InputError(
                    f"{path}: reconstructed with {method}, but {whose} made with {expected}; reconstruct "
                    "it again, or name its model with --model"
                )
        return expected.model

    def calibration(self) -> Calibration:
        return read_calibration(self._model_folder.folder, self._model_folder.hash)

    @cached_property
    def _model_folder(self) -> ModelFolder:
        return open_model_folder(self._folder)

    @cached_property
    def _model(self) -> "Model":
        from densemble.polarimetry.model import load_model

        return load_model(self._folder)

    def _read_events(self, stored: Path, path: Path) -> Exposure:
        with open_parquet(stored, EVENTS) as file:
            stamp, present = stamp_of(file), file.schema_arrow.names
        if not stamp.get("model"):
            raise InputError(
                f"{path}: holds only the moment analysis, which has no calibration here; give the tracks, or "
                "reconstruct them without --moments-only"
            )
        if missing := [name for name in _NEEDED if name not in present]:
            raise InputError(f"{path}: lacks the columns {', '.join(missing)}; reconstruct its tracks again")
        self._methods[path] = _Method(stamp["model"], Thresholds.parse(stamp["thresholds"], str(path)))
        columns = read_columns(stored, names=[name for name in (*_NEEDED, *_OPTIONAL) if name in present])
        for name in _NEEDED:
            if not np.isfinite(columns[name]).all():
                raise InputError(f"{path}: its column {name} has gaps; reconstruct its tracks again")
        flag, twice = columns.pop("flag"), 2 * columns.pop("phi")
        columns |= {
            "stokes": 2 * (np.cos(twice) + 1j * np.sin(twice)),
            "weight": columns["weight"].astype(float),
            "factor": np.ones(len(flag)),
            "answered": flag != NO_ANSWER,
        }
        good_times = None if stamp.get("good_times") is None else np.reshape(stamp["good_times"], (-1, 2))
        keywords = stamp.get("keywords", {})
        exposure = Exposure(
            path,
            _origin(stamp),
            "detector",
            stamp.get("detector_unit"),
            keywords,
            good_times,
            columns,
            detector=stamp.get("detector"),
        )
        if exposure.origin == "flight" and not stamp.get("equalized"):
            self._notes.append(
                f"The pixels of {path.name} are not gain-equalized, which adds spurious modulation; run "
                "ixpeevtrecon with writeTracks=True first."
            )
        # Whether a track is a stray depends on the calibration, which may be the user's own.
        return exposure.keep(np.isin(flag, (0, STRAY, NO_ANSWER)), "without a track")


def _origin(stamp: dict[str, Any]) -> Origin:
    if stamp.get("simulated"):
        return "simulated"
    return "flight" if _POINTING & stamp.get("keywords", {}).keys() else "laboratory"
