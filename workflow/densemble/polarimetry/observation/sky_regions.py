"""Source and background regions from ds9 files, on Level 2's X and Y."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.wcs import WCS
from regions import PixCoord, PixelRegion, Regions

from densemble.errors import InputError

_GRID = 1200
_DIRECTIONS = np.exp(2j * np.pi * np.arange(32) / 32)


@dataclass(frozen=True)
class SkyRegion:
    """The union of the `included` shapes, less the `excluded` ones."""

    included: list[PixelRegion]
    excluded: list[PixelRegion]

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        # FITS counts pixels from 1, and the regions package from 0.
        points, inside = PixCoord(x - 1.0, y - 1.0), np.zeros(len(x), bool)
        for shape in self.included:
            inside |= shape.contains(points)
        for shape in self.excluded:
            inside &= ~shape.contains(points)
        return inside

    def points(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Points that fill the region evenly, and the area of each in square pixels."""
        boxes = np.array([shape.bounding_box.extent for shape in self.included]) + 1
        low, high = boxes[:, ::2].min(axis=0), boxes[:, 1::2].max(axis=0)
        # A Fibonacci lattice has no rows to line up with a box's sides.
        steps = np.arange(_GRID**2) + 0.5
        x, y = low[:, None] + (high - low)[:, None] * [steps / _GRID**2, steps * (5**0.5 - 1) / 2 % 1]
        inside = self.contains(x, y)
        return x[inside], y[inside], float(np.prod(high - low)) / _GRID**2


def share_off_field(points: tuple[np.ndarray, np.ndarray], x: np.ndarray, y: np.ndarray) -> float:
    """The share of a region's points that lie outside the convex outline of all the events."""
    near = [values[:: len(values) // 20_000 + 1] for values in points]
    outside = np.zeros(len(near[0]), bool)
    for direction in _DIRECTIONS:
        reach = np.max(x * direction.real + y * direction.imag)
        outside |= near[0] * direction.real + near[1] * direction.imag > reach
    return float(outside.mean())


def read_region(path: Path, axes: Mapping[str, Mapping[str, Any]]) -> SkyRegion:
    # In an event file ds9's physical coordinates are X and Y themselves, which the parser calls image.
    text = re.sub(r"(?im)^\s*physical\b", "image", path.read_text(encoding="utf-8-sig", errors="replace"))
    try:
        with warnings.catch_warnings():
            # The parser skips a shape that it cannot read, with only a warning.
            warnings.simplefilter("error")
            shapes = list(Regions.parse(text, format="ds9"))
    except (Warning, ValueError, TypeError, IndexError, KeyError) as error:
        raise InputError(
            f"{path}: not a ds9 region that can be read; save it again from ds9 ({error})"
        ) from None
    region = SkyRegion([], [])
    for shape in shapes:
        included = shape.meta.pop("include", True)
        pixels = shape if isinstance(shape, PixelRegion) else shape.to_pixel(_projection(axes, path))
        if pixels.area > 0:
            (region.included if included else region.excluded).append(pixels)
    if not region.included:
        raise InputError(f"{path}: holds no shape with an area, such as a circle or an annulus; add one")
    return region


def _projection(axes: Mapping[str, Mapping[str, Any]], path: Path) -> WCS:
    keys = {"CTYPE": "TCTYP", "CRVAL": "TCRVL", "CRPIX": "TCRPX", "CDELT": "TCDLT"}
    if not all(key in axes[axis] for axis in "XY" for key in keys.values()):
        raise InputError(f"{path}: in sky coordinates, but the events' X and Y have none; use physical ones")
    cards = {f"{name}{n}": axes[axis][key] for n, axis in enumerate("XY", 1) for name, key in keys.items()}
    return WCS(cards | {"CROTA2": axes["Y"].get("TCROT", 0.0)})
