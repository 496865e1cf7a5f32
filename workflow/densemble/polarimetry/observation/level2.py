"""Level 2 lends Level 1 its selection, its energies, its clock and its place on the sky."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.attitude import measure_attitude, sky_shift
from densemble.polarimetry.observation.ephemeris import is_barycentred
from densemble.polarimetry.observation.exposure import NETWORK_WEIGHT, Exposure
from densemble.polarimetry.observation.good_times import common_times
from densemble.polarimetry.observation.mission_files import describe_list, read_level2
from densemble.polarimetry.observation.response_files import MODEL_KEYWORD
from densemble.polarimetry.observation.selection import observing
from densemble.polarimetry.observation.sky import pixel_arcsec
from densemble.storage.columns import take

# Far below the dead time, and above the rounding of a mission time.
_SAME_TIME = 2e-6
_MOST_AT_ONE_TIME = 4
_LEAST_MATCHED = 0.5
_LENT = ("energy", "sky_x", "sky_y", "phase", "particle")
# In mm. Two moment analyses of the same tracks agree far better than this.
_SAME_POSITION = 0.05
NOT_LISTED = "not in Level 2"
FOREIGN_ANGLES = "FOREIGN"


class Level2Lists:
    """The lists that tracks are looked up in. Only those of one detector unit are in memory at a time."""

    def __init__(self, paths: Sequence[Path], barycentred: Sequence[Path] = ()) -> None:
        self.described = [describe_list(path) for path in paths]
        self._barycentred = barycentred
        self._loaded: dict[Path, Exposure] = {}
        self._found: dict[Path, np.ndarray] = {}

    def join(self, exposure: Exposure) -> Exposure:
        """Keep the events that one list has, with what it says of them. Its Q + iU becomes `listed`."""
        if "time" not in exposure.events:
            raise InputError(f"{exposure.path}: has no TIME, so its events cannot be found in Level 2")
        match = self._best_match(exposure) if len(exposure) else None
        if match is None:
            return exposure.keep(np.zeros(len(exposure), bool), NOT_LISTED)
        level2, rows = match
        exposure, rows = exposure.keep(rows >= 0, NOT_LISTED), rows[rows >= 0]
        self._found[level2.path][rows] = True
        listed, own = take(level2.events, rows), exposure.events
        time = listed.get("barycentred", listed["time"])
        lent = {name: v for name, v in listed.items() if name in _LENT or name.startswith("mission_")}
        span = np.array([[time.min(), time.max()]])
        return replace(
            exposure.with_columns(**lent, listed=listed["stokes"], time=time, own_time=own["time"]),
            origin="simulated" if exposure.origin == "simulated" else "flight",
            unit=exposure.unit or level2.unit,
            keywords=exposure.keywords | level2.keywords,
            good_times=span if level2.good_times is None else common_times(level2.good_times, span),
            sky_axes=level2.sky_axes,
            level2=level2.path,
        )

    def unmatched(self) -> dict[Path, float]:
        """For each list that was joined, the share of its events that no track file had."""
        return {path: 1 - found.mean() for path, found in self._found.items() if found.any()}

    def is_in_sky_frame(self, path: Path | None) -> bool:
        return any(level2.path == path and level2.frame == "sky" for level2 in self.described)

    def _best_match(self, exposure: Exposure) -> tuple[Exposure, np.ndarray] | None:
        """The list that holds most of these events, and the row there of each event, or −1."""
        suitable = [e for e in self.described if e.unit == exposure.unit or None in (e.unit, exposure.unit)]
        for level2 in suitable:
            if is_barycentred(level2.keywords) != is_barycentred(exposure.keywords):
                raise InputError(
                    f"{level2.path}: of this file and {exposure.path}, only one is barycentred, so their "
                    "times cannot be joined; give the uncorrected files, and the corrected Level 2 with "
                    "--barycentred, or measure Level 2 alone (--no-tracks)"
                )
        self._loaded = {e.path: self._loaded[e.path] for e in suitable if e.path in self._loaded}
        self._loaded |= {e.path: self._load(e.path) for e in suitable if e.path not in self._loaded}
        time = exposure.events["time"]
        matches = [(level2, _rows(exposure, level2)) for level2 in self._loaded.values() if len(level2)]
        for level2, rows in sorted(matches, key=lambda match: -np.count_nonzero(match[1] >= 0)):
            expected = np.diff(np.searchsorted(level2.events["time"], [time.min(), time.max()]))[0]
            if np.count_nonzero(rows >= 0) >= max(_LEAST_MATCHED * min(expected, len(time)), 1):
                return level2, rows
        return None

    def _load(self, path: Path) -> Exposure:
        """Its good events, in order of time."""
        level2 = clock = read_level2(path)
        if self._barycentred:
            clock = self._twin(level2)
            phase = {name: values for name, values in clock.events.items() if name == "phase"}
            level2 = level2.with_columns(barycentred=clock.events["time"], **phase)
        events = observing(level2).events
        if (events["time"][1:] < events["time"][:-1]).any():
            events = take(events, np.argsort(events["time"], kind="stable"))
        self._found.setdefault(path, np.zeros(len(events["time"]), bool))
        # Another network's list has had that network's spurious modulation subtracted, not the moments'.
        foreign = NETWORK_WEIGHT in events and MODEL_KEYWORD not in level2.keywords
        keywords = level2.keywords | clock.keywords | ({FOREIGN_ANGLES: True} if foreign else {})
        return replace(level2, events=events, keywords=keywords, good_times=clock.good_times)

    def _twin(self, level2: Exposure) -> Exposure:
        for twin in (read_level2(p) for p in self._barycentred if describe_list(p).unit == level2.unit):
            if all(np.array_equal(twin.events[name], level2.events[name]) for name in ("energy", "stokes")):
                if not is_barycentred(twin.keywords):
                    raise InputError(
                        f"{twin.path}: TIMEREF is not SOLARSYSTEM; give barycorr's output for {level2.path}"
                    )
                return twin
        raise InputError(
            f"{level2.path}: no --barycentred file has the same events in the same order; correct this "
            "file's times with barycorr, and give both"
        )


def _rows(exposure: Exposure, level2: Exposure) -> np.ndarray:
    """Events may share a time. Then TRG_ID tells them apart, and without it they are left out."""
    times, time = level2.events["time"], exposure.events["time"]
    first, rows = np.searchsorted(times, time - _SAME_TIME), np.full(len(time), -1)
    if not ("trg_id" in exposure.events and "trg_id" in level2.events):
        alone = np.searchsorted(times, time + _SAME_TIME, "right") == first + 1
        claims = np.bincount(first[alone], minlength=len(times) + 1)
        return np.where(alone & (claims[first] == 1), first, -1)
    for step in range(_MOST_AT_ONE_TIME):
        place = np.minimum(first + step, len(times) - 1)
        same = np.abs(times[place] - time) <= _SAME_TIME
        same &= exposure.events["trg_id"] == level2.events["trg_id"][place]
        rows[same] = place[same]
    return rows


def on_the_sky(exposure: Exposure, in_sky_frame: bool, notes: list[str]) -> Exposure:
    """Give joined tracks the turn from the detector to the sky, and the network's position there."""
    own = exposure.events
    # A list holds the moments' angles, or the network's if HEASoft's chain was run on those.
    angles = (np.exp(2j * own["phi_moments"]), own["stokes"])
    found = (measure_attitude(own["time"], z, own["listed"], own["weight_moments"]) for z in angles)
    attitude = next(filter(None, found), None) if in_sky_frame else None
    if attitude is None:
        notes.append(
            f"The Q and U of {exposure.level2} do not give the attitude of {exposure.path.name}, so angles "
            "stay in the detector's frame."
        )
        return exposure
    exposure = _at_network_position(exposure, notes)
    turn, mirrored = attitude.turn.astype(np.complex64), np.full(len(exposure), attitude.mirrored)
    turned = replace(exposure.with_columns(turn=turn, mirrored=mirrored), frame="sky")
    return turned.keep(turn != 0, "without an attitude")


def _at_network_position(exposure: Exposure, notes: list[str]) -> Exposure:
    own = exposure.events
    if exposure.sky_axes is None or "x_moments" not in own:
        return exposure
    moments = own["x_moments"] + 1j * own["y_moments"]
    if "mission_x" in own and "mission_y" in own:
        # Level 2 was placed by the mission's own moment analysis, which had equalized pixels.
        missions = own["mission_x"] + 1j * own["mission_y"]
        missions = np.where(np.isfinite(missions), missions, moments)
        moments = missions if np.median(np.abs(missions - moments)) < _SAME_POSITION else moments
    sky, step = own["sky_x"] + 1j * own["sky_y"], (own["x"] + 1j * own["y"] - moments) * own["answered"]
    shift = sky_shift(own["time"], moments, sky, step, pixel_arcsec(exposure.sky_axes))
    if shift is None:
        notes.append(
            f"The X and Y of {exposure.level2} do not follow the positions in {exposure.path.name}, so "
            "events stay where Level 2 has them."
        )
        return exposure
    moved = (sky + shift).astype(np.complex64)
    return replace(
        exposure.with_columns(sky_x=moved.real, sky_y=moved.imag, listed_sky=sky), positions="network"
    )
