"""The false polarization that an image's own edges give.

Errors of the impact point lie along a track's measured direction, so more events are displaced across an edge
with that direction than along it (Bucciantini and others, arXiv:2302.00346). To first order an image I has

    q + iu = S/4 × (∂x + i∂y)² I / I

in the image's axes, where S is the mean squared error along the direction, less that across it, over the
modulation factor.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from densemble.polarimetry.observation.exposure import NETWORK_WEIGHT, Exposure
from densemble.polarimetry.observation.sky import IMAGE_CELL, IMAGE_SIDE, pixel_arcsec

# S in square seconds of arc, at these measured energies in keV; from benchmarks/polarization_maps.py.
ENERGIES = (1.5, 2.0, 2.5, 3.15, 4.0, 5.0, 6.0, 7.25, 9.0)
STRENGTHS = {
    "moments": (660, 230, 135, 90, 53, 42, 48, 70, 96),
    "network's angle": (265, 158, 103, 71, 36, 19, 19, 29, 54),
    "network's angle and position": (46, 30, 32, 28, 18, 11, 10, 8, 8),
}
_SMOOTHING_CELLS = 0.7


def leakage_of(exposure: Exposure, all_exposures: Sequence[Exposure]) -> np.ndarray:
    """The q + iu expected of each event of an unpolarized sky. Exposures of one pointing share an image."""
    if exposure.responses and exposure.origin == "simulated":
        return np.zeros(len(exposure), np.complex64)  # such a list was made without tracks
    assert exposure.sky_axes is not None
    image = sum(
        other.sky.image for other in all_exposures if other.sky and other.sky_axes == exposure.sky_axes
    )
    shape = _curvature(np.asarray(image, float)) / (IMAGE_CELL * pixel_arcsec(exposure.sky_axes)) ** 2
    column, row = (
        np.nan_to_num(exposure.events[name] / IMAGE_CELL).clip(0, IMAGE_SIDE - 1).astype(np.intp)
        for name in ("sky_x", "sky_y")
    )
    strength = np.interp(exposure.events["energy"], ENERGIES, STRENGTHS[_method(exposure)])
    # A position angle counts from +Y, a quarter turn from +X, which changes the sign of q + iu.
    return (-strength / 4 * shape[row, column]).astype(np.complex64)


def _method(exposure: Exposure) -> str:
    if exposure.weights != NETWORK_WEIGHT:
        return "moments"
    return "network's angle" + " and position" * (exposure.positions == "network")


def _curvature(image: np.ndarray) -> np.ndarray:
    """(∂x + i∂y)² I / I, by differences between neighbouring cells."""
    smooth = ndimage.gaussian_filter(image, _SMOOTHING_CELLS)
    straight = ndimage.correlate(smooth, [[0, -1, 0], [1, 0, 1], [0, -1, 0]])
    diagonal = ndimage.correlate(smooth, [[0.5, 0, -0.5], [0, 0, 0], [-0.5, 0, 0.5]])
    return (straight + 1j * diagonal) / np.where(smooth > 0, smooth, np.inf)
