"""One grid of pixels on the sky for all units and pointings, with north up and east to the left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from astropy.wcs import WCS

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.sky import IMAGE_CELL, IMAGE_SIDE
from densemble.polarimetry.observation.sky_regions import projection

_MOST_PIXELS_A_SIDE = 600
_LATTICE_POINTS = 100_000


@dataclass(frozen=True)
class Plane:
    """The tangent plane at the first exposure's pointing. Places are west + i north, in seconds of arc."""

    ra_deg: float
    dec_deg: float

    @classmethod
    def of(cls, exposure: Exposure) -> "Plane":
        return cls(*map(float, _projection(exposure).wcs.crval))

    def wcs(self, pixel_arcsec: float, first: complex = 0j) -> WCS:
        """Of an image whose first pixel has its centre at the place `first` × `pixel_arcsec`."""
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.cunit, wcs.wcs.radesys = ["RA---TAN", "DEC--TAN"], ["deg", "deg"], "ICRS"
        wcs.wcs.crval, wcs.wcs.crpix = [self.ra_deg, self.dec_deg], [1 - first.real, 1 - first.imag]
        wcs.wcs.cdelt = [-pixel_arcsec / 3600, pixel_arcsec / 3600]
        return wcs

    def places(self, exposure: Exposure, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of an exposure's X and Y. NaN for those beyond Level 2's range, which are no real positions."""
        real = (np.minimum(x, y) >= 0) & (np.maximum(x, y) <= IMAGE_CELL * IMAGE_SIDE + 1)
        west, north = self.wcs(1).wcs_world2pix(*_projection(exposure).wcs_pix2world(x, y, 1), 0)
        if np.isnan(west[real]).any():
            raise InputError(f"{exposure.path}: points too far from the first file for one map; map it apart")
        return np.where(real, west + 1j * north, np.nan)


def _projection(exposure: Exposure) -> WCS:
    try:
        return projection(exposure.sky_axes or {"X": {}, "Y": {}}, exposure.path)
    except InputError:
        raise InputError(
            f"{exposure.path}: has no X and Y with sky coordinates, which a map needs; give the "
            "observation's folder, or its Level-2 file with --level2"
        ) from None


@dataclass(frozen=True)
class Grid:
    """One pixel's centre is the pointing. `first` is the south-eastern pixel, in pixels from that one."""

    plane: Plane
    pixel_arcsec: float
    first: complex
    shape: tuple[int, int]

    @classmethod
    def around(cls, plane: Plane, places: Sequence[np.ndarray], pixel_arcsec: float) -> "Grid":
        """The smallest that holds these places."""
        known = np.concatenate(places)
        known = np.round(known[np.isfinite(known)] / pixel_arcsec)
        if not known.size:
            raise InputError("--map: no selected event has an X and a Y; leave the option out")
        first = complex(known.real.min(), known.imag.min())
        rows, columns = (int(np.ptp(values)) + 1 for values in (known.imag, known.real))
        if max(rows, columns) > _MOST_PIXELS_A_SIDE:
            raise InputError(
                f"--map: the events span {columns} by {rows} pixels of {pixel_arcsec:g}″, and a map "
                f"has at most {_MOST_PIXELS_A_SIDE} a side; give a larger --map-pixel, or map pointings apart"
            )
        return cls(plane, pixel_arcsec, first, (rows, columns))

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def wcs(self) -> WCS:
        return self.plane.wcs(self.pixel_arcsec, self.first)

    @cached_property
    def lattice(self) -> list[np.ndarray]:
        """The RA and Dec of points that fill each pixel evenly, one pixel after another."""
        side = math.ceil(math.sqrt(_LATTICE_POINTS / self.size))
        row, column, up, across = np.indices((*self.shape, side, side)).reshape(4, -1)
        return list(
            self.wcs.wcs_pix2world(column + (across + 0.5) / side - 0.5, row + (up + 0.5) / side - 0.5, 0)
        )

    def pixels(self, places: np.ndarray) -> np.ndarray:
        """Each place's index in the flattened image, or −1."""
        own = np.round(places / self.pixel_arcsec) - self.first
        inside = (own.real >= 0) & (own.real < self.shape[1]) & (own.imag >= 0) & (own.imag < self.shape[0])
        return np.where(inside, own.imag * self.shape[1] + own.real, -1).astype(np.int32)


def background_shares(exposures: Sequence[Exposure], grid: Grid) -> np.ndarray:
    """Each pixel's share of the background in the source's region, by its exposed area inside that region."""
    shares, total = np.zeros(grid.size), 0.0
    for exposure in exposures:
        factor, view = exposure.events["factor"], exposure.sky
        if expected := -factor[factor < 0].sum(dtype=float):
            assert view and view.source and view.field
            x, y = _projection(exposure).wcs_world2pix(*grid.lattice, 1)
            areas = (
                (view.source.contains(x, y) * view.field.exposure(x, y)).reshape(grid.size, -1).sum(axis=1)
            )
            shares, total = shares + expected * areas / (areas.sum() or 1), total + expected
    return shares / (total or 1)
