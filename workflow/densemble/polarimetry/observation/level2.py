"""The mission's Level-2 event lists: measured by themselves, or lending their selection to Level 1."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.attitude import measure_attitude
from densemble.polarimetry.observation.ephemeris import is_barycentred
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.mission_files import MODEL_KEYWORD, SpectralFile, for_unit
from densemble.polarimetry.observation.selection import common_times

# Far below the dead time, and above the rounding of a mission time.
_SAME_TIME = 2e-6
_LEAST_MATCHED = 0.5


def weigh_level2(
    exposure: Exposure,
    modulations: Sequence[SpectralFile],
    areas: Sequence[SpectralFile],
    weight_column: str | None,
) -> Exposure:
    """Divide each event's Q and U by the modulation factor at its energy, as `xpbin` does."""
    modulation = for_unit(modulations, exposure.unit, exposure.path)
    if modulation.values.max() > 1:
        raise InputError(
            f"{modulation.path}: has values above 1, so is no modulation factor; give a modfact file"
        )
    if exposure.keywords.get(MODEL_KEYWORD, modulation.model) != modulation.model:
        raise InputError(
            f"{modulation.path}: is for another model than the network behind {exposure.path}; give the "
            "modulation factor that --export wrote for it"
        )
    energy = exposure.events["energy"]
    weight, factor = _weights(exposure, modulation, weight_column), modulation(energy)
    usable = (factor > 0) & np.isfinite(weight) & (weight >= 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        if areas:
            area = for_unit(areas, exposure.unit, exposure.path)(energy)
            weight, usable = weight / area, usable & (area > 0)
        weighed = exposure.with_columns(weight=weight / factor, sensitivity=weight)
    return weighed.keep(usable, "outside the responses' energies, or without a weight")


def _weights(exposure: Exposure, modulation: SpectralFile, asked: str | None) -> np.ndarray:
    """A modulation factor holds for one kind of weight; with another the degree would be silently wrong."""
    name = (asked or modulation.weight_column or "").upper()
    if not name:
        raise InputError(
            f"{modulation.path}: does not say which weights it is for; give --weight-column W_MOM or NONE"
        )
    if modulation.weight_column not in (None, name):
        raise InputError(
            f"{modulation.path}: holds for the weights {modulation.weight_column}, not {name}; "
            "give the modulation file that belongs to them"
        )
    if name == "NONE":
        return np.ones(len(exposure))
    if name not in exposure.events:
        raise InputError(
            f"{exposure.path}: has no column {name}, the weights that {modulation.path} is for; "
            "give the modulation file that belongs to these events"
        )
    return exposure.events[name]


def join_level2(
    exposure: Exposure, lists: Sequence[Exposure], barycentred: Sequence[Exposure], notes: list[str]
) -> Exposure:
    """Keep the events that survive in Level 2, with its PI, sky position and attitude correction."""
    if "time" not in exposure.events:
        raise InputError(f"{exposure.path}: has no TIME, so its events cannot be found in Level 2")
    level2, rows = _best_match(exposure, lists)
    exposure = exposure.keep(rows >= 0, "not in Level 2")
    rows, own = rows[rows >= 0], exposure.events
    taken = {
        name: level2.events[name][rows] for name in ("energy", "sky_x", "sky_y") if name in level2.events
    }
    clock = _barycentred_twin(level2, barycentred) if barycentred else level2
    time = clock.events["time"][rows]
    span = np.array([[time.min(), time.max()]])
    joined = replace(
        exposure.with_columns(**taken, time=time, own_time=own["time"]),
        origin="simulated" if exposure.origin == "simulated" else "flight",
        unit=exposure.unit or level2.unit,
        keywords=exposure.keywords | level2.keywords | clock.keywords,
        good_times=span if clock.good_times is None else common_times(clock.good_times, span),
        sky_axes=level2.sky_axes,
    )
    moments = np.exp(2j * own["phi_moments"].astype(float))
    attitude = measure_attitude(time, moments, level2.events["stokes"][rows], own["weight_moments"])
    if attitude is None or level2.frame != "sky":
        notes.append(
            f"The Q and U of {level2.path.name} do not give the attitude of {exposure.path.name}, so angles "
            "stay in the detector's frame."
        )
        return joined
    turned = joined.with_columns(turn=attitude.turn, mirrored=np.full(len(joined), attitude.mirrored))
    return replace(turned, frame="sky").keep(attitude.turn != 0, "without an attitude")


def _best_match(exposure: Exposure, lists: Sequence[Exposure]) -> tuple[Exposure, np.ndarray]:
    """The list that holds most of these events, and the row there of each event, or −1."""
    for level2 in lists:
        if is_barycentred(level2.keywords) != is_barycentred(exposure.keywords):
            raise InputError(
                f"{level2.path}: of this file and {exposure.path}, only one is barycentred, so their times "
                "cannot be joined; give the uncorrected files, and the corrected Level 2 with --barycentred"
            )
    time = exposure.events["time"]
    suitable = [e for e in lists if len(e) and (e.unit == exposure.unit or None in (e.unit, exposure.unit))]
    matches = [(level2, _rows(exposure, level2)) for level2 in suitable]
    for level2, rows in sorted(matches, key=lambda match: -np.count_nonzero(match[1] >= 0)):
        if (rows >= 0).any():
            expected = (level2.events["time"] >= time.min()) & (level2.events["time"] <= time.max())
            if np.count_nonzero(rows >= 0) >= _LEAST_MATCHED * min(expected.sum(), len(time)):
                return level2, rows
    raise InputError(
        f"{exposure.path}: its events are not in {', '.join(str(e.path) for e in lists)}; give the Level-2 "
        f"file of the same observation and detector unit ({exposure.unit or 'unnamed'})"
    )


def _rows(exposure: Exposure, level2: Exposure) -> np.ndarray:
    order = np.argsort(level2.events["time"], kind="stable")
    times, time = level2.events["time"][order], exposure.events["time"]
    place = np.minimum(np.searchsorted(times, time - _SAME_TIME), len(times) - 1)
    same, rows = np.abs(times[place] - time) <= _SAME_TIME, order[place]
    if "trg_id" in exposure.events and "trg_id" in level2.events:
        same &= exposure.events["trg_id"] == level2.events["trg_id"][rows]
    return np.where(same, rows, -1)


def _barycentred_twin(level2: Exposure, candidates: Sequence[Exposure]) -> Exposure:
    for twin in candidates:
        if all(np.array_equal(twin.events[name], level2.events[name]) for name in ("energy", "stokes")):
            return _checked(twin, level2.path)
    raise InputError(
        f"{level2.path}: no --barycentred file has the same events in the same order; correct this file's "
        "times with barycorr, and give both"
    )


def _checked(twin: Exposure, original: Path) -> Exposure:
    if not is_barycentred(twin.keywords):
        raise InputError(f"{twin.path}: TIMEREF is not SOLARSYSTEM; give barycorr's output for {original}")
    return twin
