"""The rings round the source in one file, and how much of each was seen.

An error of position lies along the track, which fakes a radial polarization. Weights that depend on the
radius alone let it cancel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.field import Field
from densemble.polarimetry.observation.psf import Psf
from densemble.polarimetry.observation.sky import IMAGE_CELL, SkyView, pixel_arcsec
from densemble.polarimetry.observation.weighting.position import AROUND, CORE
from densemble.storage.parquet import Columns

# In seconds of arc. Rings are 1.7″ wide at the middle, and a ninth of their radius far out.
_SCALE, _GROWTH = 15.0, 0.11
# They end at 173″, where the dithering never takes a centred source off the detector, or else at 690″.
_USUAL_RINGS, _MOST_RINGS = 23, 35
_POINTS_IN_RING = 1500
# The events' outline is known to about an image's cell.
_MARGIN = 10.0
_MOST_FOR_FIELD = 100_000
_CLEAR_NEIGHBOUR = 5.5
# The sky is left out where other sources add more than this share to what would be there without them.
_MOST_FROM_NEIGHBOURS = 0.25


@dataclass(frozen=True)
class Neighbours:
    """Other point sources, at `offsets`, with the events at their `peaks` in a cell of the files' images.

    `level` is the brightness without them, at each of `radii`.
    """

    offsets: np.ndarray
    peaks: np.ndarray
    psf: Psf
    radii: np.ndarray
    level: np.ndarray

    @classmethod
    def find(cls, files: Sequence[Sequence[Exposure]], centres: Sequence[complex], psf: Psf) -> "Neighbours":
        """Compact spots that are at least twice as bright as the rest of their circle round the source."""
        cell, half = IMAGE_CELL * pixel_arcsec(files[0][0].sky_axes or {"Y": {}}), 100
        steps = np.arange(-half, half + 1)
        grid, image = steps + 1j * steps[:, None], np.zeros((len(steps), len(steps)))
        for pieces, centre in zip(files, centres, strict=True):
            cells = grid + centre / IMAGE_CELL - (0.5 + 0.5j)
            image += ndimage.map_coordinates(_image(pieces), [cells.imag, cells.real], float, order=1)
        circle, circles = np.rint(np.abs(grid)).astype(int), np.arange(half)
        smooth = ndimage.gaussian_filter(image, CORE / cell)
        level = np.asarray(ndimage.median(smooth, circle, circles))
        usual = np.interp(np.abs(grid), circles, level)
        excess, noise = smooth - usual, np.sqrt(smooth / (4 * np.pi)) * cell / CORE
        found = (excess == ndimage.maximum_filter(excess, 7)) & (np.abs(grid) * cell > AROUND)
        found &= excess > np.maximum(usual, _CLEAR_NEIGHBOUR * noise)
        wide = ndimage.gaussian_filter(excess, AROUND / cell)
        found &= (excess > 2 * wide) & (excess - wide > _CLEAR_NEIGHBOUR * noise)
        kernel = np.exp(-((np.abs(grid) * cell / CORE) ** 2) / 2)
        blurred = np.average(psf(np.abs(grid) * cell), weights=kernel)
        return cls(grid[found] * cell, excess[found] / blurred, psf, circles * cell, level)

    def light(self, offsets: np.ndarray) -> np.ndarray:
        each = (
            peak * self.psf(np.abs(offsets - at)) for at, peak in zip(self.offsets, self.peaks, strict=True)
        )
        return sum(each, np.zeros(offsets.shape))

    def share(self, offsets: np.ndarray) -> np.ndarray:
        """Their light over the rest."""
        return self.light(offsets) / np.maximum(np.interp(np.abs(offsets), self.radii, self.level), 1e-3)


@dataclass(frozen=True)
class Rings:
    """`centre` is the source's X + iY, and offsets from it are in seconds of arc."""

    centre: complex
    pixel: float
    view: SkyView
    field: Field
    psf: Psf
    neighbours: Neighbours | None

    @classmethod
    def of(cls, pieces: Sequence[Exposure], centre: complex, psf: Psf, others: Neighbours | None) -> "Rings":
        view, axes = pieces[0].sky, pieces[0].sky_axes
        assert view is not None and axes is not None
        pixel = pixel_arcsec(axes)
        field = view.field or _field(_within_background(_image(pieces), centre, pixel, psf), pixel)
        return cls(centre, pixel, view, field, psf, others)

    @cached_property
    def edges(self) -> np.ndarray:
        return _SCALE * np.expm1(
            _GROWTH * np.arange(1 + (_MOST_RINGS if self.view.background else _USUAL_RINGS))
        )

    @property
    def middles(self) -> np.ndarray:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def ring_of(self, events: Columns) -> np.ndarray:
        """Or −1, for an event that is not used."""
        offsets = (events["sky_x"] + 1j * events["sky_y"] - self.centre) * self.pixel
        radius = np.abs(offsets)
        used = radius < self.edges[-1]
        if not self._clear.all():
            used[used] = self._is_clear(offsets[used])
        ring = np.minimum(np.log1p(radius / _SCALE) / _GROWTH, len(self.middles) - 1)
        ring = np.where(used, ring, -1).astype(np.int8)
        return np.where(self.area[ring] > 0, ring, np.int8(-1))

    @cached_property
    def area(self) -> np.ndarray:
        """The exposed part of each ring, in square seconds of arc."""
        return np.pi * np.diff(self.edges**2) * self._exposure.mean(axis=1)

    @cached_property
    def brightness(self) -> np.ndarray:
        """Of the PSF, in each ring."""
        return np.diff(self.psf.enclosed(self.edges)) / (np.pi * np.diff(self.edges**2))

    @cached_property
    def background(self) -> np.ndarray:
        """Its brightness in each ring: 1, and the wings of other sources."""
        if self.neighbours is None:
            return np.ones(len(self.area))
        even = np.interp(self.middles[_USUAL_RINGS - 1], self.neighbours.radii, self.neighbours.level)
        return 1 + self._mean(self.neighbours.light(self._points)) / max(even, 1e-3)

    @property
    def from_neighbours(self) -> np.ndarray:
        """The share of each ring's events that other sources give."""
        return self._mean(self.neighbours.share(self._points)) if self.neighbours else 0 * self.area

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return (values * self._exposure).sum(axis=1) / np.maximum(self._exposure.sum(axis=1), 1e-9)

    @cached_property
    def _points(self) -> np.ndarray:
        """Offsets that fill each ring evenly, along a Fibonacci spiral."""
        steps, squares = np.arange(_POINTS_IN_RING) + 0.5, self.edges[:, None] ** 2
        radius = np.sqrt(squares[:-1] + np.diff(squares, axis=0) * steps / _POINTS_IN_RING)
        return radius * np.exp(1j * np.pi * (5**0.5 - 1) * steps)

    @cached_property
    def _clear(self) -> np.ndarray:
        return self._is_clear(self._points)

    def _is_clear(self, offsets: np.ndarray) -> np.ndarray:
        places = self.centre + offsets / self.pixel
        clear = self.field.contains(places.real, places.imag, _MARGIN)
        return clear & (self.neighbours.share(offsets) < _MOST_FROM_NEIGHBOURS) if self.neighbours else clear

    @cached_property
    def _exposure(self) -> np.ndarray:
        places = self.centre + self._points.ravel() / self.pixel
        x, y = places.real, places.imag
        regions = [region.contains(x, y) for region in (self.view.source, self.view.background) if region]
        exposure = self.field.exposure(x, y) * (np.any(regions, axis=0) if regions else 1)
        return exposure.reshape(self._points.shape) * self._clear


def _image(pieces: Sequence[Exposure]) -> np.ndarray:
    return np.sum([piece.sky.image for piece in pieces if piece.sky], axis=0)


def _within_background(image: np.ndarray, centre: complex, pixel: float, psf: Psf) -> np.ndarray:
    """Empty the cells beyond where the background ends. In a simulation, the source's wings may go on."""
    row, column = np.indices(image.shape) + 0.5
    radius = pixel * np.abs(IMAGE_CELL * (column + 1j * row) - centre)
    smooth = ndimage.gaussian_filter(image.astype(float), CORE / (IMAGE_CELL * pixel))
    around, core = (radius > 60) & (radius < 120), radius < AROUND
    if not core.any():
        return image
    # Three times the PSF's, so that a bright source's own wings are never taken for the background.
    wings = 3 * image[core].sum() / psf(radius[core]).sum() * psf(radius[around])
    return image * (smooth >= 0.45 * np.median(smooth[around] - wings))


def _field(image: np.ndarray, pixel: float) -> Field:
    """The events may have been cut to a region, so the field is fitted to points drawn from their image."""
    rng = np.random.default_rng(0)
    # A bright source's core says nothing of the field, and would crowd out the events that do.
    counts = np.minimum(image, 10 * np.median(image[image > 0]).astype(int))
    counts = rng.binomial(counts, min(_MOST_FOR_FIELD / counts.sum(), 1))
    rows, columns = (
        IMAGE_CELL * np.repeat(index.ravel(), counts.ravel()) for index in np.indices(image.shape)
    )
    x, y = (values + IMAGE_CELL * rng.random(len(values)) for values in (columns, rows))
    return Field.of(x, y, pixel)
