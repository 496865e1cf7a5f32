"""The selected events' modulation factor, effective areas and response matrix, as OGIP files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from scipy.interpolate import make_interp_spline

from densemble import __version__
from densemble.polarimetry.calibration.response import Response
from densemble.polarimetry.observation.list_modulation import CHANNEL_CENTRES, dispersion, weight_curves
from densemble.polarimetry.observation.response_files import CHANNEL_WIDTH, CHANNELS, Responses
from densemble.storage.atomic import atomic_path
from densemble.storage.parquet import Columns

# The mission's grid, 1 to 12 keV.
EDGES = CHANNEL_WIDTH * np.arange(25, 301)
CENTRES = EDGES[:-1] + CHANNEL_WIDTH / 2
_CHANNEL_EDGES = CHANNEL_WIDTH * np.arange(CHANNELS + 1)
# ixpeobssim divides by a response, and takes its logarithm.
_SMALLEST_RESPONSE, SMALLEST_MODULATION = 1e-9, 0.01
_BAND = 0.2


@dataclass(frozen=True)
class SpectralResponse:
    """For each true energy of `CENTRES`, per detected photon, in the weighting that `xpbin` gives spectra.

    It scales each channel by Σw/Σw², so that the counts of I are the effective number of events.
    """

    intensity: np.ndarray
    modulated: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, response: Response, rows: np.ndarray) -> "SpectralResponse":
        squares = rows @ response.weight_squared
        scale = np.divide(rows @ response.weight, squares, out=np.zeros(len(squares)), where=squares > 0)
        simulated = response.generated > 0

        def at_centres(sums: np.ndarray) -> np.ndarray:
            true, half = response.centres[simulated], response.step / 2
            per_photon = sums[simulated] * scale / response.generated[simulated, None]
            inside = (true[0] - half < CENTRES) & (true[-1] + half > CENTRES)
            return (
                make_interp_spline(true, per_photon, k=1)(CENTRES.clip(true[0], true[-1])) * inside[:, None]
            )

        matrix = at_centres(response.weight)
        below = np.pad(matrix.cumsum(axis=1), ((0, 0), (1, 0)))
        channels = np.diff(make_interp_spline(response.edges, below, k=3, axis=1)(_CHANNEL_EDGES)).clip(0)
        intensity = np.maximum(matrix.sum(axis=1), _SMALLEST_RESPONSE)
        return cls(intensity, at_centres(response.modulation).sum(axis=1), channels / intensity[:, None])

    @classmethod
    def of_list(cls, responses: Responses, events: Columns) -> "SpectralResponse":
        mean, mean_square = weights_at_centres(events)
        true, matrix = dispersion(responses)
        nearest = np.abs(CENTRES[:, None] - true).argmin(axis=1)
        # Each row is moved to its own energy, which matters where the dispersion's grid is coarser.
        moved = [
            np.interp(CHANNEL_CENTRES + true[n] - e, CHANNEL_CENTRES, matrix[n])
            for e, n in zip(CENTRES, nearest, strict=True)
        ]
        intensity = mean**2 / mean_square
        return cls(intensity, intensity * responses.factor(CENTRES), np.array(moved))


def weights_at_centres(events: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The mean weight and the mean squared weight."""
    mean, mean_square = weight_curves(events["energy"], events["weight"])
    return np.interp(CENTRES, CHANNEL_CENTRES, mean), np.interp(CENTRES, CHANNEL_CENTRES, mean_square)


def simulated_curves(response: Response, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The modulation factor and the mean weight against measured energy, for this spectrum."""
    return _curves(
        response.centres, rows @ response.count, rows @ response.weight, rows @ response.modulation
    )


def observed_curves(events: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The same from calibrated events, within the range of energy that they cover."""
    band = (events["energy"] / _BAND).astype(np.intp)
    energy, *sums = (
        np.bincount(band, events["factor"] * values)
        for values in (events["weight"] * events["energy"], 1, events["weight"], events["sensitivity"])
    )
    middles = np.divide(energy, sums[1], out=np.zeros(len(energy)), where=sums[1] > 0)
    return _curves(middles.clip(*(_BAND * (np.arange(len(energy)) + side) for side in (0, 1))), *sums)


def _curves(
    energy: np.ndarray, count: np.ndarray, weight: np.ndarray, modulation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    known = (count > 0) & (weight > 0)
    factor = np.interp(CENTRES, energy[known], modulation[known] / weight[known])
    return factor.clip(SMALLEST_MODULATION, 1), np.interp(
        CENTRES, energy[known], weight[known] / count[known]
    )


def write_curve(path: Path, values: np.ndarray, kind: str, keywords: Mapping[str, Any]) -> None:
    """A modulation factor (`modf`), effective area (`arf`) or their product (`mrf`)."""
    column = fits.Column(
        "SPECRESP", "E", "" if kind == "modf" else "cm**2", array=values.clip(_SMALLEST_RESPONSE)
    )
    table = fits.BinTableHDU.from_columns([*_energy_columns(), column], name="SPECRESP")
    table.header.update({"HDUCLAS2": "SPECRESP", "HDUVERS": "1.1.0"})
    _write(path, [table], kind, keywords)


def write_matrix(path: Path, matrix: np.ndarray, keywords: Mapping[str, Any]) -> None:
    groups = {"N_GRP": 1, "F_CHAN": 0, "N_CHAN": CHANNELS}
    columns = [fits.Column(name, "I", array=np.full(len(matrix), value)) for name, value in groups.items()]
    columns.append(fits.Column("MATRIX", f"{CHANNELS}E", array=matrix))
    table = fits.BinTableHDU.from_columns([*_energy_columns(), *columns], name="MATRIX")
    table.header.update({"HDUCLAS2": "RSP_MATRIX", "HDUVERS": "1.3.0", "TLMIN4": 0, "TLMAX4": CHANNELS - 1})
    channels = [
        fits.Column("CHANNEL", "I", array=np.arange(CHANNELS)),
        fits.Column("E_MIN", "E", "keV", array=_CHANNEL_EDGES[:-1]),
        fits.Column("E_MAX", "E", "keV", array=_CHANNEL_EDGES[1:]),
    ]
    bounds = fits.BinTableHDU.from_columns(channels, name="EBOUNDS")
    bounds.header.update({"HDUCLAS2": "EBOUNDS", "HDUVERS": "1.2.0"})
    for hdu in (table, bounds):
        hdu.header.update({"CHANTYPE": "PI", "DETCHANS": CHANNELS})
    _write(path, [table, bounds], "rmf", keywords)


def _energy_columns() -> list[fits.Column]:
    return [
        fits.Column("ENERG_LO", "E", "keV", array=EDGES[:-1]),
        fits.Column("ENERG_HI", "E", "keV", array=EDGES[1:]),
    ]


def _write(path: Path, tables: list[fits.BinTableHDU], kind: str, keywords: Mapping[str, Any]) -> None:
    hdus = fits.HDUList([fits.PrimaryHDU(), *tables])
    for hdu in hdus:
        hdu.header.update({"TELESCOP": "IXPE", "INSTRUME": "GPD", "IRFTYPE": kind, **keywords})
        hdu.header["CREATOR"] = f"densemble {__version__}"
    for table in tables:
        table.header.update({"HDUCLASS": "OGIP", "HDUCLAS1": "RESPONSE", "FILTER": "NONE"})
    with atomic_path(path) as partial:
        hdus.writeto(partial, checksum=True)
