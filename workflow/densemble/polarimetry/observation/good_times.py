"""Intervals of time, as rows of start and stop: reading them, joining them and cutting events by them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.ephemeris import is_barycentred
from densemble.polarimetry.observation.exposure import Exposure
from densemble.storage.streams import read_bytes
from densemble.tracks.fits_stream import open_stream, read_layout


def read_good_times(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """The intervals and keywords of FITS with a GTI table, of a table, or of two numbers a line."""
    with open_stream(path) as stream:
        if is_fits := stream.read(9) == b"SIMPLE  =":
            layout = read_layout(path)
            table = next((table for name, table in layout.tables.items() if "GTI" in name), None)
            if table is None:
                raise InputError(f"{path}: has no GTI extension; give a file with one, or START and STOP")
            rows = table.read_rows(stream, 0, table.rows)
            intervals = np.column_stack([table.column(rows, name) for name in ("START", "STOP")])
            keywords = layout.primary | table.header
    if not is_fits:
        intervals, keywords = _read_text(path), {}
    if not (ordered := intervals[:, 1] >= intervals[:, 0]).all():
        raise InputError(f"{path}: interval {ordered.argmin() + 1} stops before it starts; correct it")
    return intervals.astype(float), keywords


def _read_text(path: Path) -> np.ndarray:
    """XSELECT's and ftmgtime's text files have no names for their two columns."""
    text = re.sub(r"[#!].*", "", read_bytes(path).decode("utf-8-sig", errors="replace"))
    lines = [re.split(r"\s*[\s,;]\s*", line.strip()) for line in text.splitlines() if line.strip()]
    try:
        bare = np.array(lines, float)
    except ValueError:
        from densemble.storage.tables import read_table

        return read_table(path).matrix(["START", "STOP"])
    if bare.shape[1:] != (2,):
        raise InputError(f"{path}: needs a start and a stop on each line, or columns named START and STOP")
    return bare


def in_own_good_times(exposure: Exposure) -> Exposure:
    if exposure.good_times is None or "time" not in exposure.events:
        return exposure
    return exposure.keep(_during(exposure.events["time"], exposure.good_times), "outside the good times")


def in_given_good_times(exposure: Exposure, path: Path) -> Exposure:
    intervals, keywords = read_good_times(path)
    if "time" not in exposure.events:
        raise InputError(f"{exposure.path}: has no TIME, so the intervals of {path} cannot be applied")
    if "own_time" in exposure.events and not is_barycentred(keywords) and len(exposure):
        # Level 2 has lent its clock, but the intervals are on that of the Level-1 file.
        order = np.argsort(own_time := exposure.events["own_time"])
        intervals = intervals + np.interp(
            intervals, own_time[order], (exposure.events["time"] - own_time)[order]
        )
    elif "TIMEREF" in keywords and is_barycentred(keywords) != is_barycentred(exposure.keywords):
        raise InputError(
            f"{path}: of these intervals and the times of {exposure.path}, only one is barycentred; "
            "make the intervals on the same clock"
        )
    exposure = exposure.keep(_during(exposure.events["time"], intervals), "outside the given good times")
    own = exposure.good_times
    return replace(
        exposure, good_times=merged_times(intervals) if own is None else common_times(own, intervals)
    )


def file_times(pieces: Sequence[Exposure]) -> np.ndarray | None:
    """The good times of one file's exposures, or the span of their events; None if they have no times."""
    if stated := [piece.good_times for piece in pieces if piece.good_times is not None]:
        return merged_times(np.concatenate(stated))
    times = [piece.events["time"] for piece in pieces if len(piece.events.get("time", ()))]
    return np.array([[min(t.min() for t in times), max(t.max() for t in times)]]) if times else None


def live_time(pieces: Sequence[Exposure]) -> float | None:
    """Of one file's exposures, in seconds."""
    times = file_times(pieces)
    return None if times is None else float(np.diff(times).sum()) * pieces[0].live_share


def common_times(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intervals that lie in both lists."""
    edges = np.unique([*first.ravel(), *second.ravel()])
    middles = (edges[:-1] + edges[1:]) / 2
    return merged_times(
        np.column_stack([edges[:-1], edges[1:]])[_during(middles, first) & _during(middles, second)]
    )


def merged_times(intervals: np.ndarray) -> np.ndarray:
    """In order, with overlaps joined."""
    if not len(intervals):
        return intervals
    starts, stops = intervals[np.argsort(intervals[:, 0])].T
    reach = np.maximum.accumulate(stops)
    gap = starts[1:] > reach[:-1]
    return np.column_stack([starts[np.append(True, gap)], reach[np.append(gap, True)]])


def _during(time: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    starts, stops = merged_times(intervals).T
    return np.searchsorted(starts, time, "right") > np.searchsorted(stops, time, "left")
