"""Maps of I, q and u: the likelihood's constant in each pixel, and which pixels pass for polarized."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits

from densemble import __version__
from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import within
from densemble.polarimetry.observation.intervals import DETECTION_LEVEL, radius, significance
from densemble.polarimetry.observation.leakage import leakage_of
from densemble.polarimetry.observation.map_grid import Grid, Plane, background_shares
from densemble.polarimetry.observation.sample import Sample
from densemble.storage.atomic import atomic_path, refuse_overwrite

if TYPE_CHECKING:
    from densemble.polarimetry.observation.result import Measurement

# In seconds of arc. The default is the smallest that gives the median event's pixel this MDP99.
_USUAL_PIXELS, _WANTED_MDP = (15.0, 30.0, 60.0, 120.0), 0.2
_UNKNOWN_ANGLE_ERROR = 90 / 3**0.5
_FORMAT_VERSION = 1
# The name, unit and meaning of each image in the file. The names are those of xpbin's maps, where it has one.
_EXTENSIONS = {
    "intensity": ("I", "count", "net counts, not corrected for exposure"),
    "intensity_error": ("I_ERR", "count", "error of I"),
    "q": ("QN", "", "Q/I, positive along north"),
    "q_error": ("QN_ERR", "", "error of QN"),
    "u": ("UN", "", "U/I, positive along north-east"),
    "u_error": ("UN_ERR", "", "error of UN"),
    "covariance": ("QUN_COV", "", "covariance of QN and UN"),
    "degree": ("PD", "", "degree, biased upwards unless DETECTED"),
    "degree_error": ("PD_ERR", "", "error of PD"),
    "angle_deg": ("PA", "deg", "angle, east of north"),
    "angle_error_deg": ("PA_ERR", "deg", "error of PA"),
    "mdp99": ("MDP_99", "", "MDP99 of this pixel alone"),
    "leakage_q": ("QN_LEAK", "", "QN expected of leakage, not subtracted"),
    "leakage_u": ("UN_LEAK", "", "UN expected of leakage, not subtracted"),
    "significance": ("SIGNIF", "", "sigmas, for this pixel alone"),
    "significance_after_trials": ("SIGNIF_ALL", "", "sigmas, allowing for all pixels"),
    "detected": ("DETECTED", "", "1 if significant at 99% after trials"),
}


@dataclass(frozen=True)
class PolarizationMap:
    """Images on `grid`, with north up and east to the left; NaN where there is too little signal.

    A pixel is `detected` if 1% of unpolarized skies would have any pixel so significant. The significance
    counts only what exceeds the spurious floor and up to twice the expected leakage.
    """

    grid: Grid
    keywords: dict[str, Any]
    command: str
    intensity: np.ndarray
    intensity_error: np.ndarray
    q: np.ndarray
    q_error: np.ndarray
    u: np.ndarray
    u_error: np.ndarray
    covariance: np.ndarray
    degree: np.ndarray
    degree_error: np.ndarray
    angle_deg: np.ndarray
    angle_error_deg: np.ndarray
    mdp99: np.ndarray
    leakage_q: np.ndarray
    leakage_u: np.ndarray
    significance: np.ndarray
    significance_after_trials: np.ndarray
    detected: np.ndarray

    @property
    def trials(self) -> int:
        """The number of pixels that could be measured."""
        return int(np.isfinite(self.q).sum())

    @property
    def threshold(self) -> float:
        """The significance, in σ, that a single pixel needs."""
        return significance(radius(DETECTION_LEVEL ** (1 / max(self.trials, 1))))

    def as_dict(self) -> dict[str, Any]:
        """A summary for the JSON. `best` is the most significant pixel."""
        best = None
        if self.trials:
            row, column = np.unravel_index(np.nanargmax(self.significance), self.grid.shape)
            ra, dec = self.grid.wcs.wcs_pix2world(column, row, 0)
            names = ("q", "q_error", "u", "u_error", "significance", "significance_after_trials")
            values = {name: getattr(self, name)[row, column].item() for name in names}
            best = {"ra_deg": float(ra), "dec_deg": float(dec), **values}
        return {
            "pixel_arcsec": self.grid.pixel_arcsec,
            "shape": list(self.grid.shape),
            "pixels_measured": self.trials,
            "pixels_detected": int(self.detected.sum()),
            "threshold": self.threshold,
            "best": best,
        }

    def rows(self) -> list[tuple[str, str]]:
        """Labels and values, for the summary and the page."""
        size = f"pixels of {self.grid.pixel_arcsec:g}″"
        if not self.trials:
            return [("Map", f"no {size} have enough signal; give a larger --map-pixel")]
        needed = f"each needs {self.threshold:.1f} σ, for a chance of 1% that any is false"
        return [("Map", f"{self.detected.sum():,} of {self.trials:,} {size} are polarized; {needed}")]

    def __repr__(self) -> str:
        return ": ".join(self.rows()[0])


def polarization_map(measurement: "Measurement") -> PolarizationMap:
    """Of the source region's events in the measurement's band, with pixels of `analysis.map_pixel`.

    A background region is subtracted evenly. All pixels are calibrated for the spectrum of the whole.
    """
    exposures, whole = measurement.exposures, measurement.estimate
    grid, pixels = _pixels(measurement)
    sample, shares = _by_pixel(measurement, pixels), np.append(background_shares(exposures, grid), 0)
    cells = sample.cells(lambda events: events["pixel"], grid.size + 1)
    net = cells.less(cells[grid.size], shares)
    stokes, covariance, null_error = net.constants()
    response = np.where(np.isfinite(stokes), net.response, np.nan)

    counts, squares, leaked = _other_sums(sample, grid.size + 1)
    leakage = leaked * (1 / response)
    # Spurious modulation goes with all of a pixel's events, the background's too.
    gross = cells.weight + shares * cells.weight[-1]
    floor = whole.spurious_floor * net.response[:-1].sum() / cells.weight.sum() * gross / response
    covariance = covariance + whole.spurious_error**2 * np.eye(2)
    null_error = np.hypot(null_error, whole.spurious_error)
    excess = np.abs(stokes - leakage) - np.abs(leakage) - floor

    images = {
        "intensity": counts - shares * counts[-1],
        "intensity_error": np.sqrt(squares + shares**2 * squares[-1]),
        "mdp99": radius(DETECTION_LEVEL) * null_error,
        "leakage_q": leakage.real,
        "leakage_u": leakage.imag,
        **_polarization(stokes, covariance),
    }
    images = {name: values[:-1] for name, values in images.items()}
    images |= _significances((np.maximum(excess, 0) / null_error)[:-1])
    shaped = {name: values.reshape(grid.shape) for name, values in images.items()}
    return PolarizationMap(grid, _keywords(measurement), measurement.command(), **shaped)


def _pixels(measurement: "Measurement") -> tuple[Grid, list[np.ndarray]]:
    """The grid, and each event's pixel. The background region's events are in one more, the last."""
    exposures, plane = measurement.exposures, Plane.of(measurement.exposures[0])
    if measurement.frame != "sky":
        raise InputError(
            f"{exposures[0].path}: its angles are in the {measurement.frame} frame, and a map needs "
            "them on the sky; leave out --map"
        )
    places = [
        plane.places(e, *(e.events.get(name, np.zeros(0)) for name in ("sky_x", "sky_y"))) for e in exposures
    ]
    mapped = [
        own[(e.events["factor"] > 0) & within(e.events["energy"], *measurement.band)]
        for e, own in zip(exposures, places, strict=True)
    ]
    grid = Grid.around(
        plane, mapped, measurement.analysis.map_pixel or _usual_pixel(measurement, plane, mapped)
    )
    pairs = zip(exposures, places, strict=True)
    return grid, [np.where(e.events["factor"] < 0, grid.size, grid.pixels(own)) for e, own in pairs]


def _usual_pixel(measurement: "Measurement", plane: Plane, places: Sequence[np.ndarray]) -> float:
    """The choice rests on counts alone, never on angles, so it adds no trials."""
    some = np.concatenate(places)
    for size in _USUAL_PIXELS:
        pixels = Grid.around(plane, [some], size).pixels(some) + 1
        share = np.median(np.bincount(pixels)[pixels]) / len(pixels)
        if measurement.estimate.mdp99 < _WANTED_MDP * np.sqrt(share):
            break
    return size


def _by_pixel(measurement: "Measurement", pixels: Sequence[np.ndarray]) -> Sample:
    """With `pixel`, `leakage` and a positive `factor`."""
    sample, exposures, parts = measurement.sample, measurement.exposures, []
    for part, exposure, pixel in zip(sample.parts, exposures, pixels, strict=True):
        own = {
            "pixel": pixel,
            "factor": np.abs(part.events["factor"]),
            "leakage": leakage_of(exposure, exposures),
        }
        parts.append(part._replace(events=part.events | own))
    return replace(sample, parts=parts).band(*measurement.band)


def _other_sums(sample: Sample, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By pixel: the counts, their variance, and the signal that leakage gives."""
    sums = np.zeros((4, count + 1))
    for _, part in sample.calibrated():
        factor, leaked = part.events["factor"], part.events["sensitivity"] * part.events["leakage"]
        for total, values in zip(sums, (factor, factor**2, leaked.real, leaked.imag), strict=True):
            total += np.bincount(part.events["pixel"] + 1, values, count + 1)
    return sums[0, 1:], sums[1, 1:], sums[2, 1:] + 1j * sums[3, 1:]


def _polarization(stokes: np.ndarray, covariance: np.ndarray) -> dict[str, np.ndarray]:
    degree, twice_angle = np.abs(stokes), np.angle(stokes)
    along = np.column_stack([np.cos(twice_angle), np.sin(twice_angle)])
    variance = np.einsum("ni,nij,nj->n", along, covariance, along)
    across_error = np.sqrt(np.trace(covariance, axis1=1, axis2=2) - variance)
    return {
        "q": stokes.real,
        "q_error": np.sqrt(covariance[:, 0, 0]),
        "u": stokes.imag,
        "u_error": np.sqrt(covariance[:, 1, 1]),
        "covariance": covariance[:, 0, 1],
        "degree": degree,
        "degree_error": np.sqrt(variance),
        "angle_deg": np.degrees(twice_angle) / 2,
        "angle_error_deg": np.minimum(
            np.degrees(across_error / np.maximum(degree, 1e-12)) / 2, _UNKNOWN_ANGLE_ERROR
        ),
    }


def _significances(distance: np.ndarray) -> dict[str, np.ndarray]:
    """From each pixel's distance from 0, in standard deviations. Pixels are taken to be independent."""
    measured = np.isfinite(distance)
    trials, log_chance = max(int(measured.sum()), 1), -(distance[measured] ** 2) / 2
    # The chance that any pixel lies so far out (Šidák). Where tiny, it is the sum of their chances.
    any_pixel = -np.expm1(trials * np.log1p(-np.exp(log_chance.clip(-30, -1e-12))))
    log_any = np.where(log_chance < -30, log_chance + np.log(trials), np.log(any_pixel))
    alone, after_trials, sigmas = *np.full((2, len(distance)), np.nan), np.vectorize(significance, [float])
    alone[measured], after_trials[measured] = sigmas(distance[measured]), sigmas(np.sqrt(-2 * log_any))
    detected = after_trials > significance(radius(DETECTION_LEVEL))
    return {"significance": alone, "significance_after_trials": after_trials, "detected": detected}


def _keywords(measurement: "Measurement") -> dict[str, Any]:
    own, (low, high) = measurement.exposures[0].keywords, measurement.band
    band = {"E_MIN": (low, "[keV] measured energy"), "E_MAX": (high, "[keV]")} if np.isfinite(high) else {}
    return {key: own[key] for key in ("TELESCOP", "OBJECT") if key in own} | band


def check_map_name(path: Path) -> None:
    if not path.name.lower().removesuffix(".gz").endswith((".fits", ".fit", ".fts")):
        raise InputError(f"{path}: the map's name must end in .fits; --page and --figures draw its picture")
    refuse_overwrite(path)


def write_map(polarization: PolarizationMap, path: Path | str) -> None:
    """As FITS, with an image and its WCS in each extension. Only a file that densemble wrote is replaced."""
    check_map_name(path := Path(path))
    primary = fits.PrimaryHDU()
    primary.header.update(
        CREATOR=f"densemble {__version__}",
        MAPVERS=_FORMAT_VERSION,
        TRIALS=(polarization.trials, "pixels that could be measured"),
        THRESH=(polarization.threshold, "SIGNIF that DETECTED needs"),
        **polarization.keywords,
    )
    primary.header.add_history(polarization.command.encode("unicode_escape").decode())
    hdus, coordinates = fits.HDUList([primary]), polarization.grid.wcs.to_header()
    for field, (name, unit, meaning) in _EXTENSIONS.items():
        image = getattr(polarization, field)
        hdus.append(fits.ImageHDU(image.astype(np.uint8 if image.dtype == bool else np.float32), coordinates))
        hdus[-1].header.update({"EXTNAME": (name, meaning), "BUNIT": unit} | polarization.keywords)
    with atomic_path(path) as partial:
        hdus.writeto(partial, checksum=True)
