"""The mission's FITS products other than tracks: Level-2 lists, good times and responses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import FRAMES, Exposure
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns
from densemble.tracks.fits_info import events_table, fits_info
from densemble.tracks.fits_stream import Table, open_stream, read_layout

CHANNELS, CHANNEL_WIDTH = 375, 0.04
NETWORK_WEIGHT = "W_NN"
# What densemble's own lists add to the mission's header.
EVENT_LISTS = Format("event lists", 1)
VERSION_KEYWORD, MODEL_KEYWORD, ORIGIN_KEYWORD = "LISTVERS", "NNMODEL", "EVORIGIN"
FRAME_KEYWORD, BOUND_KEYWORD = "POLFRAME", "SPURBND"
_AXIS_KEYS = ("TCTYP", "TCUNI", "TCRVL", "TCRPX", "TCDLT", "TCROT", "TLMIN", "TLMAX")
_WEIGHT_NAMES = {"NONE": "NONE", "UNWEIGHTED": "NONE", "ALPHA075": "W_MOM"}


def holds_stokes(path: Path) -> bool:
    names = events_table(path).fields.keys()
    return {"Q", "U"} <= names and not {"PIX_PHAS", "PIX_PHAS_EQ"} & names


def read_level2(path: Path, weight_column: str | None = None) -> Exposure:
    """Weights keep their upper-case names; the modulation file decides which are used."""
    table = events_table(path)
    if not holds_stokes(path):
        raise InputError(
            f"{path}: not a Level-2 file, which has Q and U and no pixels; see the archive's event_l2"
        )
    info, header = fits_info(path), read_layout(path).primary | table.header
    EVENT_LISTS.check({"kind": EVENT_LISTS.kind, "format_version": header.get(VERSION_KEYWORD, 1)}, path)
    renamed = {"TRG_ID": "trg_id", "X": "sky_x", "Y": "sky_y"}
    weights = ("W_MOM", NETWORK_WEIGHT, (weight_column or "").upper())
    optional = [name for name in dict.fromkeys([*renamed, *weights]) if name in table.fields]
    columns = _columns(table, ["TIME", "PI", "Q", "U", *optional])
    events = {
        "time": columns["TIME"],
        # Rounded, so that a channel's centre equals the same energy as a user types it.
        "energy": np.round((columns["PI"] + 0.5) * CHANNEL_WIDTH, 6),
        "stokes": columns["Q"] + 1j * columns["U"],
        "weight": np.ones(table.rows),
        "factor": np.ones(table.rows),
        **{renamed.get(name, name): columns[name] for name in optional},
    }
    frame = header.get(FRAME_KEYWORD, "sky")
    if frame not in FRAMES:
        raise InputError(
            f"{path}: {FRAME_KEYWORD} is {frame!r}, not one of {', '.join(FRAMES)}; export it again"
        )
    exposure = Exposure(
        path,
        header.get(ORIGIN_KEYWORD, "simulated" if info.simulated else "flight"),
        frame,
        info.detector_unit,
        info.keywords
        | {key: header[key] for key in ("MJDREF", BOUND_KEYWORD, MODEL_KEYWORD) if key in header},
        None if info.good_times is None else np.reshape(info.good_times, (-1, 2)),
        events,
        sky_axes=_sky_axes(table),
    )
    known = np.isfinite(events["time"] + events["stokes"]) & (columns["PI"] >= 0) & (columns["PI"] < CHANNELS)
    return exposure.keep(known, "without TIME, PI, Q or U")


def _sky_axes(table: Table) -> dict[str, dict[str, Any]] | None:
    numbers = {name: number for number, name in enumerate(table.fields, 1)}
    if not {"X", "Y"} <= numbers.keys():
        return None
    return {
        axis: {
            key: table.header[card] for key in _AXIS_KEYS if (card := f"{key}{numbers[axis]}") in table.header
        }
        for axis in "XY"
    }


def read_good_times(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """Rows of start and stop, and the file's keywords. It is FITS with a GTI table, or a table like CSV."""
    if not re.search(r"\.(fits?|gti|evt)(\.gz)?$", path.name, re.IGNORECASE):
        from densemble.storage.tables import read_table

        intervals, keywords = read_table(path).matrix(["START", "STOP"]), {}
    else:
        layout = read_layout(path)
        table = next((table for name, table in layout.tables.items() if "GTI" in name), None)
        if table is None:
            raise InputError(
                f"{path}: has no GTI extension; give a file with one, or a CSV of START and STOP"
            )
        intervals = np.column_stack(list(_columns(table, ["START", "STOP"]).values()))
        keywords = layout.primary | table.header
    if not (ordered := intervals[:, 1] >= intervals[:, 0]).all():
        raise InputError(f"{path}: interval {ordered.argmin() + 1} stops before it starts; correct it")
    return intervals, keywords


@dataclass(frozen=True)
class SpectralFile:
    """A modulation factor or an effective area. `weight_column` is "NONE" if it is for unweighted events."""

    path: Path
    unit: str | None
    weight_column: str | None
    model: str | None
    low: np.ndarray
    high: np.ndarray
    values: np.ndarray

    def __call__(self, energy: np.ndarray) -> np.ndarray:
        """Linear between the bins' centres, and 0 beyond the file's range."""
        inside = (energy >= self.low[0]) & (energy <= self.high[-1])
        return np.interp(energy, (self.low + self.high) / 2, self.values) * inside


def read_spectral_file(path: Path) -> SpectralFile:
    layout = read_layout(path)
    for table in layout.tables.values():
        if name := next((name for name in ("SPECRESP", "MODFRESP") if name in table.fields), None):
            break
    else:
        raise InputError(
            f"{path}: has no SPECRESP column; give a modulation factor or an area from the CALDB"
        )
    low, high, values = _columns(table, ["ENERG_LO", "ENERG_HI", name]).values()
    if not len(low) or not np.isfinite(values).all() or not (np.diff(low) > 0).all():
        raise InputError(f"{path}: its energies do not rise, or it has gaps; copy it again from the CALDB")
    header = layout.primary | table.header
    bounds = " ".join(str(value) for key, value in header.items() if key.startswith("CBD"))
    stated = re.search(r"WEIGHT\((\w+)\)", bounds.upper())
    weights = header.get("POLWCOL") or (stated and _WEIGHT_NAMES.get(stated[1]))
    return SpectralFile(
        path, header.get("DETNAM"), weights and weights.upper(), header.get(MODEL_KEYWORD), low, high, values
    )


def read_area(path: Path) -> SpectralFile:
    area = read_spectral_file(path)
    cards = (card for table in read_layout(path).tables.values() for card in table.header.items())
    if area.values.max() <= 1 and not any(
        key.startswith("TUNIT") and "cm" in str(unit) for key, unit in cards
    ):
        raise InputError(f"{path}: is not in cm², so is no effective area; give an ARF")
    return area


def for_unit(files: Sequence[SpectralFile], unit: str | None, events: Path) -> SpectralFile:
    suitable = [file for file in files if file.unit == unit or None in (file.unit, unit)]
    if len(suitable) != 1:
        given = ", ".join(f"{file.path} ({file.unit or 'any unit'})" for file in files)
        raise InputError(
            f"{events}: from {unit or 'an unnamed detector unit'}, which {len(suitable)} of {given} suit; "
            "give one such file for each unit"
        )
    return suitable[0]


def _columns(table: Table, names: Sequence[str]) -> Columns:
    with open_stream(table.path) as stream:
        rows = table.read_rows(stream, 0, table.rows)
    return {name: table.column(rows, name).astype(float) for name in names}
