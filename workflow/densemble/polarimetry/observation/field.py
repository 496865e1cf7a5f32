"""The share of the time for which each point of the sky was on the detector, from the events alone.

Nothing beyond the events' convex outline was exposed. Within it, the dithering softens the edges of the
detector's rectangle, which the background shows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize, spatial, special

_DIRECTIONS = np.exp(2j * np.pi * np.arange(180) / 180)
_MOST_POINTS = 40_000
# In seconds of arc. The detector's half sides are 340 to 360, and the dithering's deviation is 48.
_CELL, _HALF_SIDES, _SOFTNESS = 16.0, (300.0, 480.0), (10.0, 60.0)
# Nearer to the middle than this, exposure is full and sources are common.
_MIDDLE = 190.0
_DIAGONAL = 1200.0
_LEAST_GAIN_IN_LOG_LIKELIHOOD = 15


@dataclass(frozen=True)
class Field:
    """Places are x + iy in pixels. `outline` has the corners of the events' convex hull, anticlockwise.

    `edges` are those of `_soft_rectangle`, in seconds of arc, or None where the events show no soft edge.
    """

    outline: np.ndarray
    pixel_arcsec: float
    edges: np.ndarray | None

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, pixel_arcsec: float) -> "Field":
        places = (x + 1j * y.astype(float))[np.isfinite(x + y)]
        # A simulation may scatter a few events far beyond any detector.
        middle = complex(np.median(places.real), np.median(places.imag))
        distance = np.abs(places - middle) * pixel_arcsec
        places = places[distance <= max(_DIAGONAL, distance.min())]
        # A hundredth of a pixel gives even a single event an outline.
        points = np.concatenate([places, places[0] + np.array([0.01, 0.01j])])
        outline = points[spatial.ConvexHull(np.column_stack([points.real, points.imag])).vertices]
        return cls(outline, pixel_arcsec, _fit_edges(places * pixel_arcsec, outline * pixel_arcsec))

    def contains(self, x: np.ndarray, y: np.ndarray, margin_arcsec: float = 0.0) -> np.ndarray:
        return _within(x + 1j * y, self.outline, margin_arcsec / self.pixel_arcsec)

    def exposure(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The share of the time for which each point was on the detector."""
        soft = 1.0 if self.edges is None else _soft_rectangle((x + 1j * y) * self.pixel_arcsec, self.edges)
        return soft * self.contains(x, y)

    def mean_exposure(self, x: np.ndarray, y: np.ndarray) -> float:
        step = len(x) // _MOST_POINTS + 1
        return float(self.exposure(x[::step], y[::step]).mean())


def _within(places: np.ndarray, outline: np.ndarray, margin: float = 0.0) -> np.ndarray:
    inside = np.ones(places.shape, bool)
    for corner, along in zip(outline, np.sign(np.roll(outline, -1) - outline), strict=True):
        inside &= ((places - corner) * along.conj()).imag >= margin
    return inside


def _soft_rectangle(places: np.ndarray, edges: np.ndarray) -> np.ndarray:
    x, y, angle, half_width, half_height, softness = edges
    own = (places - complex(x, y)) * np.exp(-1j * angle)
    across, along = half_width - np.abs(own.real), half_height - np.abs(own.imag)
    return special.ndtr(across / softness) * special.ndtr(along / softness)


def _fit_edges(places: np.ndarray, outline: np.ndarray) -> np.ndarray | None:
    """Fit the outer field as an even background and the brightest source's wings, times the exposure."""
    reach = (outline[:, None] * _DIRECTIONS.conj()).real.max(axis=0)
    half = len(reach) // 2
    widths = reach[:half] + reach[half:]
    if widths.min() < 2 * _HALF_SIDES[0]:
        return None  # the list was cut to less than the detector
    centre = 2 * np.mean(reach * _DIRECTIONS)
    angle = np.angle(_DIRECTIONS[np.argmin(widths[: half // 2] * widths[half // 2 :])])
    sides = _CELL * np.arange(-42, 43)
    counts = np.histogram2d(places.real, places.imag, [centre.real + sides, centre.imag + sides])[0]
    middles = sides[:-1] + _CELL / 2
    cells = centre + middles[:, None] + 1j * middles
    peak = cells.flat[ndimage.gaussian_filter(counts, 1).argmax()]
    own = (cells - centre) * np.exp(-1j * angle)
    used = np.maximum(np.abs(own.real), np.abs(own.imag)) > _MIDDLE
    used &= _within(cells, outline, _CELL / 2**0.5) & (np.abs(cells - peak) > _MIDDLE / 2)
    cells, counts = cells[used], counts[used]
    if not counts.any():
        return None
    distance, level = np.abs(cells - peak) / _HALF_SIDES[0], counts.mean()

    def residuals(values: np.ndarray) -> np.ndarray:
        exposure = _soft_rectangle(cells, values[3:]) if len(values) > 3 else 1
        expected = level * ((values[0] + values[1] * distance ** -values[2]) * exposure + 1e-3)
        return np.sign(counts - expected) * np.sqrt(2 * np.maximum(special.kl_div(counts, expected), 0))

    # Each row has a start and two limits. The robust loss keeps other sources from pulling at the edges.
    light = [(1.0, 0, np.inf), (0.05, 0, np.inf), (2.8, 2, 3.5)]
    place = [
        (value, value - room, value + room)
        for value, room in ((centre.real, 90), (centre.imag, 90), (angle, 0.4))
    ]
    shape = [(350.0, *_HALF_SIDES), (350.0, *_HALF_SIDES), (45.0, *_SOFTNESS)]
    even, soft = (
        optimize.least_squares(residuals, start, bounds=limits, x_scale="jac", loss="huber", f_scale=3)
        for start, *limits in (np.transpose(light), np.transpose(light + place + shape))
    )
    return soft.x[3:] if even.cost - soft.cost > _LEAST_GAIN_IN_LOG_LIKELIHOOD else None
