"""Bring every exposure's angles into one frame, or refuse to add them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import Exposure, Frame

_TO_THE_SKY = "give each one's Level-2 file with --level2, or measure them one at a time"


def with_fixed_rotations(exposures: Sequence[Exposure], degrees: Sequence[float]) -> list[Exposure]:
    """One rotation for all exposures, or one for each."""
    if len(degrees) not in (1, len(exposures)):
        raise InputError(
            f"--rotation: {len(degrees)} angles for {len(exposures)} files; give one, or one each"
        )
    rotated = []
    for exposure, angle in zip(exposures, np.broadcast_to(degrees, len(exposures)), strict=True):
        if exposure.origin == "flight" or exposure.frame != "detector":
            raise InputError(
                f"{exposure.path}: no fixed rotation turns flight data into sky angles; leave out "
                "--rotation, and give the Level-2 file with --level2 or use HEASoft's chain "
                "(--export-level1)"
            )
        turn = np.full(len(exposure), np.exp(2j * np.radians(angle)))
        rotated.append(replace(exposure.with_columns(turn=turn), frame="laboratory"))
    return rotated


def turned(exposure: Exposure) -> Exposure:
    """Apply the exposure's `turn`. Spurious modulation is the detector's, and must have been subtracted."""
    events = exposure.events
    if "turn" not in events:
        return exposure.with_columns(turn=np.ones(len(exposure), np.complex64))
    stokes = np.where(events.get("mirrored", False), events["stokes"].conj(), events["stokes"])
    return exposure.with_columns(stokes=stokes * events["turn"])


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
