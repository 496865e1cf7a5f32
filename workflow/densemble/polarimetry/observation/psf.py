"""The image of a point source: a Gaussian and a King profile (Fabiani and others, arXiv:1403.7200)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.exposure import Exposure

_COLUMNS = ("W", "SIGMA", "N", "R_C", "ETA")
# For use without a CALDB. They follow ixpeobssim's calibration.
_USUAL = {
    "DU1": (8.07e-4, 10.95, 1.903e-3, 5.03, 1.393),
    "DU2": (7.69e-4, 12.29, 8.93e-4, 5.96, 1.369),
    "DU3": (5.94e-4, 12.92, 1.051e-3, 7.82, 1.546),
}


@dataclass(frozen=True)
class Psf:
    """Radii are in seconds of arc. `path` is None for the unit's usual profile."""

    gaussian: float
    width: float
    king: float
    core: float
    slope: float
    path: Path | None

    @classmethod
    def of(cls, exposure: Exposure, library: Library) -> "Psf":
        """From the user's files, or else the CALDB."""
        file = library.given("psf", exposure) or library.find("psf", exposure)
        if file is None:
            return cls(*_USUAL.get(exposure.unit or "", _USUAL["DU1"]), None)
        columns = file.arrays("R_C")
        gaussian, width, king, core, slope = (
            float(np.ravel(columns[name])[0]) if np.size(columns.get(name, ())) else np.nan
            for name in _COLUMNS
        )
        if not (gaussian >= 0 and width > 0 and king > 0 and core > 0 and slope > 1):
            raise InputError(
                f"{file.path}: needs positive {', '.join(_COLUMNS)}, with ETA above 1; give the mission's PSF"
            )
        return cls(gaussian, width, king, core, slope, file.path)

    def __call__(self, radius: np.ndarray) -> np.ndarray:
        """The brightness, of which only ratios have a meaning."""
        wings = self.king * (1 + (radius / self.core) ** 2) ** -self.slope
        return self.gaussian * np.exp(-((radius / self.width) ** 2) / 2) + wings

    def enclosed(self, radius: np.ndarray) -> np.ndarray:
        """The brightness, integrated out to each radius."""
        middle = 2 * self.gaussian * self.width**2 * (1 - np.exp(-((radius / self.width) ** 2) / 2))
        wings = self.king * self.core**2 / (self.slope - 1)
        return np.pi * (middle + wings * (1 - (1 + (radius / self.core) ** 2) ** (1 - self.slope)))
