"""What an IXPE event file of either level says about its observation."""

import json
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.storage.formats import Format
from densemble.tracks.fits_stream import Layout, Table, damaged, open_stream, read_layout
from densemble.tracks.info import OBSERVATION_KEYWORDS, TrackInfo
from densemble.tracks.level1.columns import MISSION_COLUMNS, STATUS

# Files that densemble writes carry its stamp, as JSON, under this primary keyword.
STAMP_KEYWORD = "DENSEMBL"
LEVEL1 = Format("Level-1 tracks", 1)


def events_table(path: Path) -> Table:
    table = read_layout(path).tables.get("EVENTS")
    if table is None:
        raise InputError(f"{path}: this FITS file has no EVENTS table; name an IXPE event file")
    return table


def mission_values(table: Table, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The status bits and the mission's own track parameters, if the table has them, for raw `rows`."""
    values = {
        name: table.column(rows, column).astype(np.float32)
        for name, column in MISSION_COLUMNS.items()
        if column in table.fields
    }
    return values | ({STATUS: table.bits(rows, "STATUS2")} if "STATUS2" in table.fields else {})


def fits_info(path: Path) -> TrackInfo:
    layout, events = read_layout(path), events_table(path)
    header = layout.primary | events.header
    threshold, unit = header.get("ZSUPTHR"), header.get("DETNAM")
    try:
        stamp = dict(json.loads(header.get(STAMP_KEYWORD, "{}")))
    except (ValueError, TypeError):
        raise damaged(path, f"the keyword {STAMP_KEYWORD} is unreadable") from None
    if stamp:
        LEVEL1.check(stamp, path)
    return TrackInfo(
        events.rows,
        threshold=threshold if isinstance(threshold, int | float) else None,
        good_times=_good_times(path, layout),
        detector_unit=str(unit).strip() if unit else None,
        keywords={name: header[name] for name in OBSERVATION_KEYWORDS if name in header},
        simulated="MONTE_CARLO" in layout.tables or bool(stamp.get("simulated")),
        simulation=stamp.get("simulation"),
        equalized="PIX_PHAS_EQ" in events.fields or bool(stamp.get("equalized")),
    )


def _good_times(path: Path, layout: Layout) -> list[list[float]] | None:
    table = layout.tables.get("GTI")
    if table is None:
        return None
    with open_stream(path) as stream:
        rows = table.read_rows(stream, 0, table.rows)
    times = np.stack([table.column(rows, "START"), table.column(rows, "STOP")], axis=1).astype(float)
    if not np.isfinite(times).all():
        raise damaged(path, "a good time is not a number")
    return times.tolist()
