"""Where the source is in each file. Places are X + iY in pixels, and offsets are in seconds of arc."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from astropy.wcs import WCS
from scipy import ndimage

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import Exposure, within
from densemble.polarimetry.observation.sky import has_projection, pixel_arcsec
from densemble.polarimetry.observation.sky_regions import projection
from densemble.storage.columns import join, take
from densemble.storage.parquet import Columns

# In seconds of arc: about the PSF's core, and a width over which a point source stands out.
CORE, AROUND = 8.0, 25.0
# How far a unit's astrometry may be off, how far a pulsar may be from its nebula's peak, and the whole field.
_ASTROMETRY, _NEBULA, _FIELD = 15.0, 40.0, 900.0
_CLEAR_PEAK = 6.0
# Of each file. They fix its peak to well under a second of arc.
_MOST_EVENTS = 400_000
_PHASE_BINS = 20


@dataclass(frozen=True)
class Positions:
    """`sky` is RA and Dec in degrees, where the files say how X and Y lie on the sky."""

    pixels: list[complex]
    sky: tuple[float, float] | None


def locate(
    files: Sequence[Sequence[Exposure]],
    given: tuple[float, float] | None,
    band: tuple[float, float],
    pulsed: bool,
) -> Positions:
    """At the peak of all files together, or near the given position. A file's own peak, if clear, refines it.

    With `pulsed`, the peak is that of the pulsed light.
    """
    firsts, samples = [pieces[0] for pieces in files], [_sample(pieces, band) for pieces in files]
    first, pixel = firsts[0], _pixel(firsts[0])
    whole = join(
        [s | {"place": _moved(s["place"], own, first)} for own, s in zip(firsts, samples, strict=True)]
    )
    if not len(places := whole["place"]):
        raise InputError(f"{first.path}: no events are left in which to find a source; widen the cuts")
    ones = np.ones(len(places))
    if given:
        centre = complex(*_projection(first).wcs_world2pix([given], 1)[0])
    else:
        centre = complex(np.median(places.real), np.median(places.imag))
        centre += _peak((places - centre) * pixel, ones, _FIELD, CORE / 2)[0] / pixel
    if not np.isfinite(centre) or np.abs(places - centre).min() * pixel > _NEBULA:
        raise InputError(
            f"{first.path}: has no events near --position; give RA and Dec in degrees, inside the field and "
            "any source region"
        )
    weigh = _pulse_weights(whole, np.abs(places - centre) * pixel) if pulsed else None

    def refined(events: Columns, start: complex, scale: float, reach: float) -> complex:
        weights = weigh(events) if weigh else np.ones(len(events["place"]))
        offset, sigmas = _peak((events["place"] - start) * scale, weights, reach, 1.0)
        return start + offset / scale if sigmas > _CLEAR_PEAK and abs(offset) < reach - 1.5 else start

    centre = refined(whole, centre, pixel, _NEBULA if pulsed and not given else _ASTROMETRY)
    pixels = [
        refined(sample, complex(_moved(np.array([centre]), first, own)[0]), _pixel(own), _ASTROMETRY)
        for own, sample in zip(firsts, samples, strict=True)
    ]
    if not (first.sky_axes and has_projection(first.sky_axes)):
        return Positions(pixels, None)
    ra, dec = _projection(first).wcs_pix2world([[centre.real, centre.imag]], 1)[0]
    return Positions(pixels, (float(ra), float(dec)))


def _sample(pieces: Sequence[Exposure], band: tuple[float, float]) -> Columns:
    step, parts = sum(map(len, pieces)) // _MOST_EVENTS + 1, []
    for piece in pieces:
        events = take(piece.events, slice(None, None, step))
        place = events["sky_x"].astype(float) + 1j * events["sky_y"]
        chosen = within(events["energy"], *band) & (events["factor"] > 0) & np.isfinite(place)
        parts.append(take({"place": place, "phase": events.get("phase", place.real * 0)}, chosen))
    return join(parts)


def _pixel(exposure: Exposure) -> float:
    assert exposure.sky_axes is not None
    return pixel_arcsec(exposure.sky_axes)


def _projection(exposure: Exposure) -> WCS:
    assert exposure.sky_axes is not None
    if not has_projection(exposure.sky_axes):
        raise InputError(
            f"{exposure.path}: does not say how X and Y lie on the sky (TCTYP, TCRVL, TCRPX and TCDLT); "
            "restore the header, or measure this file alone and without --position"
        )
    return projection(exposure.sky_axes, exposure.path)


def _moved(places: np.ndarray, origin: Exposure, target: Exposure) -> np.ndarray:
    """From one file's pixels to another's."""
    if origin.sky_axes == target.sky_axes or not len(places):
        return places
    sky = _projection(origin).wcs_pix2world(places.real, places.imag, 1)
    x, y = _projection(target).wcs_world2pix(*sky, 1)
    # The far side of the sky has no place in a tangent plane.
    return np.nan_to_num(x + 1j * y, nan=1e9)


def _peak(offsets: np.ndarray, weights: np.ndarray, reach: float, cell: float) -> tuple[complex, float]:
    """The most point-like spot within `reach`, and by how many standard deviations it stands out."""
    half = int((reach + 3 * AROUND) / cell)
    middles = cell * np.arange(-half, half + 1)
    inside = np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) < half * cell
    row, column = (np.rint(part[inside] / cell).astype(int) + half for part in (offsets.imag, offsets.real))
    image, squares = (
        np.bincount(row * len(middles) + column, values[inside], len(middles) ** 2).reshape(len(middles), -1)
        for values in (weights, weights**2)
    )
    sharp, wide = (ndimage.gaussian_filter(image.astype(float), width / cell) for width in (CORE, AROUND))
    grid = middles + 1j * middles[:, None]
    # The rim of a bright background stands out from `wide` too, but an opening keeps edges.
    around = np.maximum(wide, ndimage.grey_opening(sharp, int(3 * AROUND / cell)))
    best = np.where(np.abs(grid) <= reach, sharp - around, -np.inf).argmax()
    kernel = np.exp(-(np.abs(grid - grid.flat[best]) ** 2) / (2 * CORE**2)) * cell**2 / (2 * np.pi * CORE**2)
    noise = np.sqrt(np.sum(kernel**2 * squares))
    return complex(grid.flat[best]), float((sharp - wide).flat[best] / noise) if noise else 0.0


def _pulse_weights(events: Columns, radius: np.ndarray) -> Callable[[Columns], np.ndarray]:
    """They follow the pulse profile and average 0 over phase, so that steady light cancels."""

    def bins(some: Columns) -> np.ndarray:
        return (some["phase"] % 1 * _PHASE_BINS).astype(int) % _PHASE_BINS

    profile = np.bincount(bins(events)[radius < _NEBULA], minlength=_PHASE_BINS)
    return lambda some: (profile - profile.mean())[bins(some)]
