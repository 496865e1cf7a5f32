"""The turn from detector to sky, read back from what the mission's pipeline did to the same events.

Level 2 holds each event's moment angle after the attitude correction. Comparing it with the moment angle in
the detector measures that correction, as it changes with time, and shows whether the two really match.
"""

from typing import NamedTuple

import numpy as np

from densemble.polarimetry.calibration.spurious import complex_sums

_EVENTS_PER_BLOCK = 500
_FEWEST_EVENTS = 100
# Angles that share only the photon's true direction agree to about 0.5 at best.
_LEAST_AGREEMENT = 0.75
_MOST_LOST = 0.1
# For the mirrors' focal length of 3,997 mm.
ARCSEC_PER_MM = 51.6
_LEAST_COHERENCE, _MOST_SCALE_ERROR = 0.5, 0.2
# The dithering moves the image by up to 6″ a second.
_DITHER_TIME = 1.0


class Attitude(NamedTuple):
    """The sky's Q + iU is `turn` × the detector's, conjugated first if `mirrored`. An unknown turn is 0."""

    turn: np.ndarray
    mirrored: bool


def measure_attitude(
    time: np.ndarray, detector: np.ndarray, sky: np.ndarray, weight: np.ndarray
) -> Attitude | None:
    """From each event's Q + iU in both frames. None unless one is a rotation or reflection of the other."""
    if len(time) < _FEWEST_EVENTS:
        return None
    block = _blocks(np.argsort(time, kind="stable"))
    for mirrored in (False, True):
        product = weight * sky * (detector if mirrored else detector.conj())
        sums = complex_sums(block, product)
        agrees = np.abs(sums) > _LEAST_AGREEMENT * np.bincount(block, np.abs(product))
        if agrees.mean() >= 1 - _MOST_LOST:
            return Attitude(np.where(agrees, np.exp(1j * np.angle(sums)), 0)[block], mirrored)
    return None


def sky_shift(
    time: np.ndarray, chip: np.ndarray, sky: np.ndarray, step: np.ndarray, pixel_arcsec: float
) -> np.ndarray | None:
    """Where each `step` on the chip (mm) points on the sky (pixels). All are x + iy.

    The telescope hardly moves between one event and the next, so their separations in the two frames
    differ by the turn alone. Unlike Q and U, these tell a direction from its opposite. None if they do not
    match.
    """
    order = np.argsort(time, kind="stable")
    block = _blocks(order)
    on_chip, on_sky = (np.nan_to_num(np.diff(values[order])) for values in (chip, sky))
    weight = 1 / (1 + (np.diff(time[order]) / _DITHER_TIME) ** 2)
    scale, pairs = ARCSEC_PER_MM / pixel_arcsec, block[order][1:]
    ratio = np.abs(on_sky) / np.maximum(np.abs(on_chip), 1e-6) / scale
    if abs(np.quantile(ratio, 0.5, weights=weight, method="inverted_cdf") - 1) > _MOST_SCALE_ERROR:
        return None
    for mirrored in (False, True):
        product = weight * np.sign(on_sky * (on_chip if mirrored else on_chip.conj()))
        sums = complex_sums(pairs, product)
        agrees = np.abs(sums) > _LEAST_COHERENCE * np.bincount(pairs, np.abs(product))
        if agrees.mean() >= 1 - _MOST_LOST:
            turn = np.where(agrees, np.exp(1j * np.angle(sums)), 0)
            return scale * turn[block] * (step.conj() if mirrored else step)
    return None


def _blocks(order: np.ndarray) -> np.ndarray:
    """The block of each event, given their order in time."""
    block = np.empty(len(order), np.intp)
    block[order] = np.arange(len(order)) * max(len(order) // _EVENTS_PER_BLOCK, 1) // len(order)
    return block
