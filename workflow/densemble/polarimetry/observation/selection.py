"""Cuts on time, on the detector and on the sky. The cut on energy comes last, after the spectrum is known."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.ephemeris import is_barycentred
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.mission_files import read_good_times
from densemble.tracks.gas_cell import in_gas
from densemble.tracks.lattice import FIDUCIAL_X, FIDUCIAL_Y

FIDUCIAL = (-FIDUCIAL_X, FIDUCIAL_X, -FIDUCIAL_Y, FIDUCIAL_Y)
_MOST_OFF_FIELD = 0.05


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


def usable(exposure: Exposure, gas_only: bool, region: tuple[float, ...] | None = None) -> Exposure:
    """Tracks within a box (x, x, y, y) or a circle (x, y, radius), in mm; by default the fiducial area."""
    if gas_only and exposure.origin == "flight":
        raise InputError(
            f"{exposure.path}: flight data include conversions in the window and the GEM; leave out "
            "--gas-only"
        )
    if gas_only and "true_z" in exposure.events:
        exposure = exposure.keep(in_gas(exposure.events["true_z"]), "converted outside the gas")
    x, y = exposure.events["x"], exposure.events["y"]
    shape = region or FIDUCIAL
    if len(shape) == 3:
        inside = np.hypot(x - shape[0], y - shape[1]) <= shape[2]
    else:
        inside = (x >= shape[0]) & (x <= shape[1]) & (y >= shape[2]) & (y <= shape[3])
    return exposure.keep(inside, "outside the detector region" if region else "outside the fiducial area")


def on_sky(exposure: Exposure, source: Path, background: Path | None, notes: list[str]) -> Exposure:
    """Keep both regions; events of the background's count against the source's, by the ratio of areas."""
    from densemble.polarimetry.observation.sky_regions import read_region, share_off_field

    if exposure.sky_axes is None:
        raise InputError(
            f"{exposure.path}: has no sky positions for {source}; give the matching Level-2 file with "
            "--level2"
        )
    x, y = exposure.events["sky_x"], exposure.events["sky_y"]
    source_region = read_region(source, exposure.sky_axes)
    factor = source_region.contains(x, y).astype(float)
    if background and len(exposure):
        region = read_region(background, exposure.sky_axes)
        *points, cell = region.points()
        apart = ~source_region.contains(*points)
        if not apart.any():
            raise InputError(f"{background}: lies wholly in the source region; choose an area beside it")
        source_x, _, source_cell = source_region.points()
        factor[region.contains(x, y) & (factor == 0)] = -len(source_x) * source_cell / (apart.sum() * cell)
        if not (factor < 0).any():
            raise InputError(f"{background}: holds no event of {exposure.path}; check its coordinates")
        if (share := share_off_field((points[0][apart], points[1][apart]), x, y)) > _MOST_OFF_FIELD:
            notes.append(
                f"{share:.0%} of {background.name} lies beyond the outermost events of {exposure.path.name}. "
                "If it is off the detector, too little background is subtracted."
            )
    return exposure.with_columns(factor=factor).keep(factor != 0, "outside the sky regions")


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
