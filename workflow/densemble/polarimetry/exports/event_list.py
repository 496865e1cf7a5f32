"""Selected events as a Level-2 list, which ixpeobssim and `densemble polarization` read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from densemble import __version__
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.mission_files import (
    BOUND_KEYWORD,
    CHANNEL_WIDTH,
    CHANNELS,
    EVENT_LISTS,
    FRAME_KEYWORD,
    MODEL_KEYWORD,
    NETWORK_WEIGHT,
    ORIGIN_KEYWORD,
    VERSION_KEYWORD,
)
from densemble.polarimetry.observation.selection import merged_times
from densemble.storage.atomic import atomic_path
from densemble.storage.columns import join, take
from densemble.tracks.keywords import OBSERVATION_KEYWORDS, mission_keywords


def write_event_list(
    path: Path, exposures: Sequence[Exposure], unit: str, model: str, background: bool
) -> None:
    """The source's or the background's events of one detector unit, of every energy, in order of time."""
    events = join([exposure.events for exposure in exposures])
    side = events["factor"] < 0 if background else events["factor"] > 0
    events = take(events, side & (events["energy"] < CHANNELS * CHANNEL_WIDTH))
    # Laboratory files may have no times, and the format needs some.
    time = events.get("time", np.arange(len(events["weight"]), dtype=float))
    intervals = merged_times(np.concatenate([_good_times(exposure) for exposure in exposures]))
    values = {
        "TIME": ("D", time),
        "PI": ("J", np.floor(events["energy"] / CHANNEL_WIDTH)),
        NETWORK_WEIGHT: ("E", events["weight"]),
        "Q": ("D", events["stokes"].real),
        "U": ("D", events["stokes"].imag),
    }
    for name, form, column in (("TRG_ID", "J", "trg_id"), ("X", "E", "sky_x"), ("Y", "E", "sky_y")):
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
        "DETNAM": unit,
        "BACKSCAL": (float(1 / np.abs(events["factor"]).mean()), "area over that of the source region"),
        "CREATOR": f"densemble {__version__}",
        MODEL_KEYWORD: (model, "hash of the model"),
        VERSION_KEYWORD: EVENT_LISTS.version,
        ORIGIN_KEYWORD: exposures[0].origin,
    }
    for hdu in hdus:
        hdu.header.update(keywords)
    with atomic_path(path) as partial:
        hdus.writeto(partial, checksum=True)


def _good_times(exposure: Exposure) -> np.ndarray:
    if exposure.good_times is not None:
        return exposure.good_times
    time = exposure.events.get("time", np.array([0.0, len(exposure)]))
    return np.array([[time.min(), time.max()]])


def _keywords(exposures: Sequence[Exposure], intervals: np.ndarray) -> dict[str, Any]:
    """The observation's own, with the exposure that is left after the cuts."""
    own = exposures[0].keywords
    span = mission_keywords(float(intervals.min()), float(intervals.max()))
    on_times = [np.diff(merged_times(_good_times(exposure))).sum() for exposure in exposures]
    on_time = float(sum(on_times))
    live_time = float(np.dot(on_times, [exposure.keywords.get("DEADC", 1.0) for exposure in exposures]))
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
            max(e.keywords.get(BOUND_KEYWORD, 0.0) for e in exposures),
            "spurious modulation left",
        ),
    }
