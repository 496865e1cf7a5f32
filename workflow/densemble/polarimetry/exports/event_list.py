"""Selected events as a Level-2 list, which ixpeobssim and `densemble polarization` read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from densemble import __version__
from densemble.polarimetry.observation.exposure import Exposure, by_file
from densemble.polarimetry.observation.good_times import file_times, merged_times
from densemble.polarimetry.observation.mission_files import (
    BOUND_KEYWORD,
    EVENT_LISTS,
    FRAME_KEYWORD,
    ORIGIN_KEYWORD,
    VERSION_KEYWORD,
)
from densemble.polarimetry.observation.response_files import CHANNEL_WIDTH, CHANNELS
from densemble.storage.atomic import atomic_path
from densemble.storage.columns import join, take
from densemble.tracks.info import OBSERVATION_KEYWORDS, mission_keywords


def weight_column(exposure: Exposure) -> str:
    """An unweighted list gets a column of ones, so that the same commands bin every export."""
    return "WEIGHT" if exposure.weights == "NONE" else exposure.weights


def write_event_list(
    path: Path, exposures: Sequence[Exposure], own: Mapping[str, Any], background: bool
) -> None:
    """The source's or the background's events of one detector unit, of every energy, in order of time."""
    events = join([exposure.events for exposure in exposures])
    side = events["factor"] < 0 if background else events["factor"] > 0
    events = take(events, side & (events["energy"] < CHANNELS * CHANNEL_WIDTH))
    # Laboratory files may have no times, and the format needs some.
    time = events.get("time", np.arange(len(events["weight"]), dtype=float))
    intervals = merged_times(np.concatenate([_good_times(pieces) for pieces in by_file(exposures)]))
    values = {
        "TIME": ("D", time),
        "PI": ("J", np.floor(events["energy"] / CHANNEL_WIDTH)),
        weight_column(exposures[0]): ("E", events["weight"]),
        "Q": ("D", events["stokes"].real),
        "U": ("D", events["stokes"].imag),
    }
    for name, form, column in (
        ("TRG_ID", "J", "trg_id"),
        ("X", "E", "sky_x"),
        ("Y", "E", "sky_y"),
        ("PHASE", "E", "phase"),
    ):
        values |= {name: (form, events[column])} if column in events else {}
    order = np.argsort(time, kind="stable")
    table = fits.BinTableHDU.from_columns(
        [fits.Column(name, form, array=column[order]) for name, (form, column) in values.items()],
        name="EVENTS",
    )
    axes: dict[str, Any] = {"TIME": {"TUNIT": "s"}, "PI": {"TLMIN": 0, "TLMAX": CHANNELS - 1}}
    axes |= exposures[0].sky_axes or {}
    for number, name in enumerate(values, 1):
        table.header.update({f"{key}{number}": value for key, value in axes.get(name, {}).items()})
    times = [
        fits.Column(name, "D", "s", array=ends)
        for name, ends in zip(("START", "STOP"), intervals.T, strict=True)
    ]
    hdus = fits.HDUList([fits.PrimaryHDU(), table, fits.BinTableHDU.from_columns(times, name="GTI")])
    keywords = _keywords(exposures, intervals) | {
        **own,
        "BACKSCAL": (float(1 / np.abs(events["factor"]).mean()), "area over that of the source region"),
        "CREATOR": f"densemble {__version__}",
        VERSION_KEYWORD: EVENT_LISTS.version,
        ORIGIN_KEYWORD: exposures[0].origin,
    }
    for hdu in hdus:
        hdu.header.update(keywords)
    with atomic_path(path) as partial:
        hdus.writeto(partial, checksum=True)


def _good_times(pieces: Sequence[Exposure]) -> np.ndarray:
    times = file_times(pieces)
    return np.array([[0.0, sum(map(len, pieces))]]) if times is None else times


def _keywords(exposures: Sequence[Exposure], intervals: np.ndarray) -> dict[str, Any]:
    """The observation's own, with the exposure that is left after the cuts."""
    own = exposures[0].keywords
    span = mission_keywords(float(intervals.min()), float(intervals.max()))
    files = by_file(exposures)
    on_times = [np.diff(_good_times(pieces)).sum() for pieces in files]
    on_time = float(sum(on_times))
    live_time = float(np.dot(on_times, [pieces[0].live_share for pieces in files]))
    return {
        **span,
        **{key: own[key] for key in OBSERVATION_KEYWORDS if key in own},
        **{key: span[key] for key in ("TSTART", "TSTOP", "TELAPSE", "DATE-OBS", "DATE-END")},
        "ONTIME": on_time,
        "LIVETIME": live_time,
        "EXPOSURE": live_time,
        "DEADC": live_time / on_time,
        FRAME_KEYWORD: (exposures[0].frame, "frame of Q and U"),
        BOUND_KEYWORD: (
            max(exposure.bound for exposure in exposures),
            "spurious modulation left",
        ),
    }
