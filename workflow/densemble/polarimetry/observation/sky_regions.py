"""Source and background regions from ds9 or CIAO files, on Level 2's X and Y."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.wcs import WCS
from regions import PixCoord, PixelRegion, RectangleSkyRegion, Regions

from densemble.errors import InputError
from densemble.polarimetry.observation.sky import WCS_KEYS, has_projection

_GRID = 1200
_SECTOR = "sector"
_FRAMES = re.compile(r"image|fk[45]|[jb]\d{4}|icrs|galactic|ecliptic|linear|amplifier|detector|wcs\w?")


@dataclass(frozen=True)
class Sector:
    """The part of a circle or an annulus from `start` to `stop`, in degrees anticlockwise from +X."""

    ring: PixelRegion
    start: float
    stop: float

    @property
    def area(self) -> float:
        return self.ring.area * self._width / 360

    @property
    def bounding_box(self) -> Any:
        return self.ring.bounding_box

    def contains(self, points: PixCoord) -> np.ndarray:
        angle = np.degrees(np.arctan2(points.y - self.ring.center.y, points.x - self.ring.center.x))
        return self.ring.contains(points) & ((angle - self.start) % 360 <= self._width)

    @property
    def _width(self) -> float:
        return round(self.stop - self.start, 2) % 360 or 360


@dataclass(frozen=True)
class SkyRegion:
    """The union of the `included` shapes, less the `excluded` ones."""

    included: list[PixelRegion | Sector]
    excluded: list[PixelRegion | Sector]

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


def read_region(path: Path, axes: Mapping[str, Mapping[str, Any]]) -> SkyRegion:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        with warnings.catch_warnings():
            # The parser skips a shape that it cannot read, with only a warning.
            warnings.simplefilter("error")
            shapes = list(Regions.parse(_as_plain_ds9(text), format="ds9"))
    except (Warning, ValueError, TypeError, IndexError, KeyError) as error:
        raise InputError(
            f"{path}: not a ds9 region that can be read; save it again from ds9, as circles, ellipses, "
            f"boxes, polygons, annuli or pandas ({error})"
        ) from None
    region = SkyRegion([], [])
    for shape in shapes:
        included, turn = shape.meta.pop("include", True), 0.0
        pixels: Any = shape if isinstance(shape, PixelRegion) else shape.to_pixel(projection(axes, path))
        if sector := re.fullmatch(rf"{_SECTOR} (\S+) (\S+)", shape.meta.get("text", "")):
            if not isinstance(shape, PixelRegion):
                # Angles count from the axes of the region's own frame.
                upright = RectangleSkyRegion(shape.center, 1 * units.arcsec, 1 * units.arcsec)
                turn = upright.to_pixel(projection(axes, path)).angle.to_value(units.deg)
            pixels = Sector(pixels, float(sector[1]) + turn, float(sector[2]) + turn)
        if pixels.area > 0:
            (region.included if included else region.excluded).append(pixels)
    if not region.included:
        raise InputError(f"{path}: holds no shape with an area, such as a circle or an annulus; add one")
    return region


def _as_plain_ds9(text: str) -> str:
    """Restate what CIAO and ds9 write, and the parser does not know, in shapes and frames that it does."""
    lines, frame = [], None
    for line in text.splitlines():
        # CIAO joins shapes on one line. What follows a # is a shape's colour, label or the like.
        statements = re.sub(r"(?<=\))\s*(?:[*&]\s*!|-)(?=\s*[A-Za-z])", ";-", line.partition("#")[0])
        for statement in re.split(r";|(?<=\))\s*[+|](?=\s*[A-Za-z])", statements):
            # In an event file ds9's physical coordinates are X and Y, which the parser calls image.
            statement = re.sub(r"^physical\b", "image", statement.strip().lower())
            if _FRAMES.fullmatch(statement):
                frame = statement
            elif shape := re.fullmatch(r"([-+!]?)\s*([a-z]+)\s*\(([^()]*)\)\s*(\S*)", statement):
                sign, name, words = (
                    "-" * (shape[1] in ("-", "!")),
                    shape[2],
                    re.split(r"[\s,]+", shape[3].strip()),
                )
                # Without a frame, bare numbers are pixels to both programs.
                own = frame or ("fk5" if re.search("[:'\"dh]", shape[3]) else "image")
                lines += [own, sign + _plain_shape(name, words) if not shape[4] else statement]
            elif statement and not statement.startswith("global"):
                lines += [frame or "image", statement]
    return "\n".join(lines)


def _plain_shape(name: str, words: list[str]) -> str:
    if (name, len(words)) in (("panda", 8), ("pie", 6)):
        start, stop, inner, outer = (words[n] for n in ((2, 3, 5, 6) if name == "panda" else (4, 5, 2, 3)))
        ring = f"annulus({words[0]},{words[1]},{inner},{outer})"
        if not float(inner.rstrip("'\"d")):
            ring = f"circle({words[0]},{words[1]},{outer})"
        return f"{ring} # text={{{_SECTOR} {float(start)} {float(stop)}}}"
    if name in ("box", "rotbox"):
        name, words = "box", words + ["0"] * (len(words) == 4)
    return f"{name}({','.join(words)})"


def projection(axes: Mapping[str, Mapping[str, Any]], path: Path) -> WCS:
    if not has_projection(axes):
        raise InputError(f"{path}: in sky coordinates, but the events' X and Y have none; use physical ones")
    cards = {
        f"{name}{n}": axes[axis][key] for n, axis in enumerate("XY", 1) for name, key in WCS_KEYS.items()
    }
    return WCS(cards | {"CROTA2": axes["Y"].get("TCROT", 0.0)})
