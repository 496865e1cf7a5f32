"""The share of the time for which each point of the sky was on the detector, from the events alone.

Nothing beyond the events' convex outline was exposed. Within it, the dithering softens the edges of the
detector's rectangle, which the background shows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize, special

_DIRECTIONS = np.exp(2j * np.pi * np.arange(180) / 180)
_MOST_POINTS = 40_000
# In seconds of arc. The detector's half sides are 340 to 360, and the dithering's deviation is 48.
_CELL, _HALF_SIDES, _SOFTNESS = 16.0, (300.0, 480.0), (10.0, 60.0)
# Nearer to the middle than this, exposure is full and sources are common.
_MIDDLE = 190.0
_LEAST_GAIN_IN_LOG_LIKELIHOOD = 15


@dataclass(frozen=True)
class Field:
    """Places are x + iy in pixels. `reach` is the outline's extent along each of `_DIRECTIONS`.

    `edges` are those of `_soft_rectangle`, in seconds of arc, or None where the events show no soft edge.
    """

    reach: np.ndarray
    pixel_arcsec: float
    edges: np.ndarray | None

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, pixel_arcsec: float) -> "Field":
        places = (x + 1j * y.astype(float))[np.isfinite(x + y)]
        # Only the outermost events can be on the outline, however bright the source is.
        distance = np.abs(places - np.median(places.real) - 1j * np.median(places.imag))
        few = np.concatenate([_thinned(places), _thinned(places[distance >= np.quantile(distance, 0.9)])])
        reach = np.array([(few * direction.conj()).real.max() for direction in _DIRECTIONS])
        return cls(reach, pixel_arcsec, _fit_edges(places * pixel_arcsec, reach * pixel_arcsec))

    def mean_exposure(self, x: np.ndarray, y: np.ndarray) -> float:
        places = _thinned(x + 1j * y)
        soft = 1 if self.edges is None else _soft_rectangle(places * self.pixel_arcsec, self.edges)
        return float(np.mean(soft * _within(places, self.reach)))


def _thinned(places: np.ndarray) -> np.ndarray:
    return places[:: len(places) // _MOST_POINTS + 1]


def _within(places: np.ndarray, reach: np.ndarray) -> np.ndarray:
    inside = np.ones(places.shape, bool)
    for direction, extent in zip(_DIRECTIONS, reach, strict=True):
        inside &= (places * direction.conj()).real <= extent
    return inside


def _soft_rectangle(places: np.ndarray, edges: np.ndarray) -> np.ndarray:
    x, y, angle, half_width, half_height, softness = edges
    own = (places - complex(x, y)) * np.exp(-1j * angle)
    across, along = half_width - np.abs(own.real), half_height - np.abs(own.imag)
    return special.ndtr(across / softness) * special.ndtr(along / softness)


def _fit_edges(places: np.ndarray, reach: np.ndarray) -> np.ndarray | None:
    """Fit the outer field as an even background and the brightest source's wings, times the exposure."""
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
    used &= _within(cells, reach - _CELL / 2**0.5) & (np.abs(cells - peak) > _MIDDLE / 2)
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
