"""Bring every exposure's angles into one frame, and refuse those that do not add."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from numbers import Real
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import Exposure, Frame

_TO_THE_SKY = "give each one's Level-2 file with --level2, or measure them one at a time"

_WIDEST_MOSAIC_DEG = 2


def with_fixed_rotation(exposure: Exposure, degrees: float) -> Exposure:
    if exposure.origin == "flight" or exposure.frame != "detector":
        raise InputError(
            f"{exposure.path}: no fixed rotation turns flight data into sky angles; leave out --rotation, "
            "and give the Level-2 file with --level2 or use HEASoft's chain (--export-level1)"
        )
    turn = np.full(len(exposure), np.exp(2j * np.radians(degrees)), np.complex64)
    return replace(exposure.with_columns(turn=turn), frame="laboratory")


def turned(exposure: Exposure) -> Exposure:
    """Apply the exposure's `turn`. A map of spurious modulation is the detector's, and comes before this."""
    events = exposure.events
    if "turn" not in events:
        return exposure
    mirrored = events.get("mirrored", False)
    own = {name: events[name] for name in ("stokes", "subtracted", "halo") if name in events}
    return exposure.with_columns(
        **{n: np.where(mirrored, z.conj(), z) * events["turn"] for n, z in own.items()}
    )


def common_frame(exposures: Sequence[Exposure]) -> Frame:
    filled = [exposure for exposure in exposures if len(exposure)] or exposures
    first = filled[0]
    for other in filled[1:]:
        if other.frame != first.frame:
            raise InputError(
                f"{other.path}: its angles are in the {other.frame} frame and those of {first.path} in the "
                f"{first.frame} frame; measure them one at a time"
            )
    if first.frame == "detector":
        flight = [exposure for exposure in filled if exposure.origin == "flight"]
        if len(units := {exposure.unit for exposure in filled} - {None}) > 1:
            raise InputError(
                f"{first.path} and others: {', '.join(sorted(map(str, units)))} are turned against each "
                "other, so their detector angles do not add; "
                f"{_TO_THE_SKY if flight else 'give each file its --rotation'}"
            )
        if len({exposure.keywords.get("OBS_ID") for exposure in flight}) > 1:
            raise InputError(
                f"{first.path} and others: different observations have different rolls, so their detector "
                f"angles do not add; {_TO_THE_SKY}"
            )
    return first.frame


def check_one_target(exposures: Sequence[Exposure]) -> None:
    """Refuse flight files of targets that are too far apart to be one source, or a mosaic of one."""
    targets: dict[tuple[float, float], Path] = {}
    for exposure in exposures:
        ra, dec = (exposure.keywords.get(name) for name in ("RA_OBJ", "DEC_OBJ"))
        # Some programs write 0, 0 for an unknown target.
        if exposure.origin == "flight" and isinstance(ra, Real) and isinstance(dec, Real) and (ra or dec):
            targets.setdefault((math.radians(ra), math.radians(dec)), exposure.path)
    for (one, first), (other, second) in combinations(targets.items(), 2):
        # Slow to import, and the files of one observation never get here.
        from astropy.coordinates import angular_separation

        if (apart := math.degrees(angular_separation(*one, *other))) > _WIDEST_MOSAIC_DEG:
            raise InputError(
                f"{first} and {second}: their targets (RA_OBJ, DEC_OBJ) are {apart:.0f}° apart, so they are "
                "not one source; measure them apart"
            )
