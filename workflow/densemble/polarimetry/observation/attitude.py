"""The turn from detector to sky, read back from what the mission's pipeline did to the same events.

Level 2 holds each event's moment angle after the attitude correction. Comparing it with the moment angle in
the detector measures that correction, as it changes with time, and shows whether the two really match.
"""

from typing import NamedTuple

import numpy as np

_EVENTS_PER_BLOCK = 500
_FEWEST_EVENTS = 100
# Angles that share only the photon's true direction agree to about 0.5 at best.
_LEAST_AGREEMENT = 0.75
_MOST_LOST = 0.1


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
    blocks = max(len(time) // _EVENTS_PER_BLOCK, 1)
    block = np.empty(len(time), np.intp)
    block[np.argsort(time, kind="stable")] = np.arange(len(time)) * blocks // len(time)
    for mirrored in (False, True):
        product = weight * sky * (detector if mirrored else detector.conj())
        sums = np.bincount(block, product.real) + 1j * np.bincount(block, product.imag)
        agrees = np.abs(sums) > _LEAST_AGREEMENT * np.bincount(block, np.abs(product))
        if agrees.mean() >= 1 - _MOST_LOST:
            return Attitude(np.where(agrees, np.exp(1j * np.angle(sums)), 0)[block], mirrored)
    return None
