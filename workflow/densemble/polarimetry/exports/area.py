"""The area with which a source's selected events were collected: the mission's, less what the optics lose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.interpolate import RegularGridInterpolator

from densemble.errors import InputError
from densemble.polarimetry.exports.responses import CENTRES, weights_at_centres
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.psf import Psf
from densemble.polarimetry.observation.response_files import ResponseFile
from densemble.polarimetry.observation.sky import IMAGE_CELL, pixel_arcsec

# Without a CALDB: at each energy in keV, the angle in minutes of arc at which vignetting halves the area.
# It follows ixpeobssim's calibration.
_HALVING = {4.0: 10.3, 6.0: 9.2, 7.0: 6.65, 8.0: 5.4, 10.0: 4.5}
_DITHER_ARCMIN, _DITHER_PERIODS = 1.6, (907, 101, 449)
_POINTS = 20_000


class Area(NamedTuple):
    """In cm² at `CENTRES`, for unweighted events. It includes the `aperture`'s share of the source."""

    values: np.ndarray
    aperture: float


def collecting_area(
    pieces: Sequence[Exposure], given: Sequence[ResponseFile], library: Library, extended: bool
) -> Area | None:
    """The area for one file's exposures. None where neither the user nor a CALDB has an area."""
    first = pieces[0]
    file = library.among(given, first) if given else _in_caldb(first, library)
    if file is None:
        return None
    values = _unweighted(file, first)
    if first.sky is None or _is_corrected(file):
        return Area(values, 1.0)
    centre = _source_position(pieces)
    aperture = 1.0 if extended else _aperture(pieces, centre, library)
    return Area(values * aperture * _vignetting(first, centre, library), aperture)


def _in_caldb(exposure: Exposure, library: Library) -> ResponseFile | None:
    if exposure.sky is None and exposure.responses is None:
        return None  # these tracks did not come through a mirror, as far as is known
    weights = "W_MOM" if exposure.weights == "W_MOM" else "NONE"
    return library.find("arf", exposure, weights=weights, is_gray=library.is_gray(exposure), is_simple=False)


def _unweighted(file: ResponseFile, exposure: Exposure) -> np.ndarray:
    if file.weights in (None, "NONE"):
        return file(CENTRES)
    if exposure.responses is None or file.weights != exposure.weights:
        raise InputError(f"{file.path}: is for the weights {file.weights}; give the unweighted area")
    mean, mean_square = weights_at_centres(exposure.events)
    return file(CENTRES) / (mean if file.is_simple else mean**2 / mean_square)


def _is_corrected(file: ResponseFile) -> bool:
    """Whether HEASoft's ixpecalcarf made it, and so has allowed for the aperture and vignetting."""
    return file.mentions(b"ixpecalcarf")


def _source_position(pieces: Sequence[Exposure]) -> complex:
    """The image's peak, within the box round the source region, as X + iY."""
    view = pieces[0].sky
    assert view is not None
    image = np.sum([piece.sky.image for piece in pieces if piece.sky], axis=0).astype(float)
    y, x = IMAGE_CELL * (np.indices(image.shape) + 0.5)
    smooth = ndimage.gaussian_filter(image, 2)
    if view.source:
        inside_x, inside_y, _ = view.source.points()
        for values, inside in ((x, inside_x), (y, inside_y)):
            smooth *= (values > inside.min() - IMAGE_CELL) & (values < inside.max() + IMAGE_CELL)
    places = x + 1j * y
    centre = places.flat[smooth.argmax()]
    for _ in range(10):
        weights = image * np.exp(-((np.abs(places - centre) / (3 * IMAGE_CELL)) ** 2) / 2)
        centre = np.average(places, weights=weights) if weights.any() else centre
    return complex(centre)


def _aperture(pieces: Sequence[Exposure], centre: complex, library: Library) -> float:
    """The share of a point source in the source region, less what the background region takes away."""
    first, view = pieces[0], pieces[0].sky
    assert view is not None and first.sky_axes is not None
    radii = np.geomspace(0.01, 3000, 2000)
    enclosed = Psf.of(first, library).enclosed(radii)
    steps = np.arange(_POINTS) + 0.5
    radius = np.interp(steps / _POINTS, enclosed / enclosed[-1], radii)
    if view.source is None:
        # xpselect states the area of its circle in square seconds of arc.
        area = first.keywords.get("BACKSCAL", 0)
        return float(np.mean(np.pi * radius**2 < area)) if area > 1 else 1.0
    photons = centre + radius / pixel_arcsec(first.sky_axes) * np.exp(1j * np.pi * (5**0.5 - 1) * steps)
    inside = view.source.contains(photons.real, photons.imag)
    share = inside.mean() * np.mean([piece.sky.sharpened for piece in pieces if piece.sky])
    if view.background and view.area_ratio:
        share -= view.area_ratio * np.mean(view.background.contains(photons.real, photons.imag) & ~inside)
    return float(np.clip(share, 1e-3, 1))


def _vignetting(exposure: Exposure, centre: complex, library: Library) -> np.ndarray:
    """The mean over the dithering. The optical axis is taken to point at the reference pixel."""
    axes = exposure.sky_axes
    assert axes is not None
    axis = complex(*(axes[name].get("TCRPX", 300.5) for name in "XY"))
    slow, along_x, along_y = (2 * np.pi * np.arange(0, 40_000, 37.3) / period for period in _DITHER_PERIODS)
    dither = _DITHER_ARCMIN * (np.cos(slow) * np.cos(along_x) + 1j * np.sin(slow) * np.sin(along_y))
    off_axis = np.abs((centre - axis) * pixel_arcsec(axes) / 60 + dither)[:, None]
    file = library.find("vign", exposure)
    table = {name: values[0] for name, values in file.arrays("VIGNETTING").items()} if file else {}
    if not {"THETA", "ENERG_LO", "ENERG_HI"} <= table.keys():
        return np.mean(
            1 / (1 + (off_axis / np.interp(CENTRES, [*_HALVING], [*_HALVING.values()])) ** 2), axis=0
        )
    angles, energies = table["THETA"].astype(float), (table["ENERG_LO"] + table["ENERG_HI"]).astype(float) / 2
    curve = RegularGridInterpolator(
        (angles, energies), table["VIGNETTING"].reshape(len(angles), -1).astype(float)
    )
    return curve((off_axis.clip(angles[0], angles[-1]), CENTRES.clip(energies[0], energies[-1]))).mean(axis=0)
