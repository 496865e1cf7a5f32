"""The mission's Level-2 event lists, and those that HEASoft, ixpeobssim and densemble make in their form."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.caldb import SIMULATED_WITH
from densemble.polarimetry.observation.exposure import FRAMES, NETWORK_WEIGHT, Exposure, equal_pieces
from densemble.polarimetry.observation.response_files import CHANNEL_WIDTH, CHANNELS, MODEL_KEYWORD
from densemble.storage.columns import join
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, is_parquet
from densemble.tracks.fits_info import events_table, fits_info, mission_values
from densemble.tracks.fits_stream import Table, open_stream, read_layout

# What densemble's own lists add to the mission's header.
EVENT_LISTS = Format("event lists", 1)
VERSION_KEYWORD, ORIGIN_KEYWORD = "LISTVERS", "EVORIGIN"
FRAME_KEYWORD, BOUND_KEYWORD = "POLFRAME", "SPURBND"
_KEYWORDS = ("MJDREF", "BACKSCAL", "FILTER", "FCW_POS", "CREATOR", BOUND_KEYWORD, MODEL_KEYWORD)
_AXIS_KEYS = ("TCTYP", "TCUNI", "TCRVL", "TCRPX", "TCDLT", "TCROT", "TLMIN", "TLMAX")
_RENAMED = {"X": "sky_x", "Y": "sky_y", "PULSE_PHASE": "phase", "PHASE": "phase", "BG_PROB": "particle"}


def is_list(path: Path) -> bool:
    """Level 1 may have columns Q and U too, but empty ones until HEASoft's chain has filled them."""
    if is_parquet(path):
        return False
    table = events_table(path)
    if not {"Q", "U"} <= table.fields.keys():
        return False
    if not has_pixels(path):
        return True
    if "PI" not in table.fields:
        return False
    with open_stream(path) as stream:
        return any(np.nan_to_num(table.column(rows, "Q")).any() for rows in table.blocks(stream))


def has_pixels(path: Path) -> bool:
    return bool({"PIX_PHAS", "PIX_PHAS_EQ"} & events_table(path).fields.keys())


def read_level2(path: Path, weight_column: str | None = None) -> Exposure:
    """The whole list. Weights keep their upper-case names; the responses decide which are used."""
    return next(list_pieces(path, weight_column, 1))


def list_pieces(path: Path, weight_column: str | None = None, count: int | None = None) -> Iterator[Exposure]:
    """The list in `count` pieces, or in as few as fit in memory."""
    described, table = describe_list(path), events_table(path)
    weights = [
        name for name in ("W_MOM", NETWORK_WEIGHT, (weight_column or "").upper()) if name in table.fields
    ]
    with open_stream(path) as stream:
        for piece in equal_pieces(table.rows, count):
            events = join([_events(table, rows, weights) for rows in table.blocks(stream, piece)])
            known = np.isfinite(events["time"]) & np.isfinite(events["stokes"])
            known &= (events["energy"] > 0) & (events["energy"] < CHANNELS * CHANNEL_WIDTH)
            yield replace(described, events=events).keep(known, "without TIME, PI, Q or U")


def _events(table: Table, rows: np.ndarray, weights: Sequence[str]) -> Columns:
    def single(name: str) -> np.ndarray:
        return table.column(rows, name).astype(np.float32)

    events = {
        "time": table.column(rows, "TIME").astype(float),
        "energy": ((table.column(rows, "PI") + 0.5) * CHANNEL_WIDTH).astype(np.float32),
        "stokes": np.column_stack([single("Q"), single("U")]).view(np.complex64)[:, 0],
        **{name: single(name) for name in weights},
        **{name: single(column) for column, name in _RENAMED.items() if column in table.fields},
        **mission_values(table, rows),
    }
    return events | ({"trg_id": table.column(rows, "TRG_ID")} if "TRG_ID" in table.fields else {})


def describe_list(path: Path) -> Exposure:
    """Without its events."""
    if not is_list(path):
        raise InputError(f"{path}: not a Level-2 file, which has PI, Q and U; see the archive's event_l2")
    info, layout, table = fits_info(path), read_layout(path), events_table(path)
    header = layout.primary | table.header
    EVENT_LISTS.check({"kind": EVENT_LISTS.kind, "format_version": header.get(VERSION_KEYWORD, 1)}, path)
    frame = header.get(FRAME_KEYWORD, "sky")
    if frame not in FRAMES:
        raise InputError(
            f"{path}: {FRAME_KEYWORD} is {frame!r}, not one of {', '.join(FRAMES)}; export it again"
        )
    keywords = info.keywords | {key: header[key] for key in _KEYWORDS if key in header}
    if (truth := layout.tables.get("MONTE_CARLO")) and ":" in str(truth.header.get(SIMULATED_WITH)):
        keywords[SIMULATED_WITH] = truth.header[SIMULATED_WITH]
    simulated = info.simulated or header.get("OBS_MODE") == "OBSERVATION SIMULATION"
    return Exposure(
        path,
        header.get(ORIGIN_KEYWORD, "simulated" if simulated else "flight"),
        frame,
        info.detector_unit,
        keywords,
        None if info.good_times is None else np.reshape(info.good_times, (-1, 2)),
        {},
        sky_axes=_sky_axes(table),
    )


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
