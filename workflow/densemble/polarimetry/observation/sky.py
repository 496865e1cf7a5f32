"""An exposure on the sky: its image, and the cut to the source's and the background's regions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import Exposure

if TYPE_CHECKING:
    from densemble.polarimetry.observation.field import Field
    from densemble.polarimetry.observation.sky_regions import SkyRegion

# Level 2's X and Y run from 1 to 600. Images have cells of two pixels, from 0.
IMAGE_CELL, IMAGE_SIDE = 2, 300
WCS_KEYS = {"CTYPE": "TCTYP", "CRVAL": "TCRVL", "CRPIX": "TCRPX", "CDELT": "TCDLT"}
_USUAL_PIXEL = 2.6
_LEAST_EXPOSED = 0.95


@dataclass(frozen=True)
class SkyView:
    """`image` counts the events before the cut to the regions; its rows run along Y.

    `sharpened` is the source region's net count over that with the moments' positions. `field` is fitted only
    where a background region needs it.
    """

    image: np.ndarray
    source: "SkyRegion | None" = None
    background: "SkyRegion | None" = None
    area_ratio: float | None = None
    sharpened: float = 1.0
    field: "Field | None" = None


def pixel_arcsec(axes: Mapping[str, Mapping[str, Any]]) -> float:
    return abs(axes["Y"].get("TCDLT", 0)) * 3600 or _USUAL_PIXEL


def has_projection(axes: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether the header says how X and Y lie on the sky."""
    return all(key in axes[axis] for axis in "XY" for key in WCS_KEYS.values())


def sky_image(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    inside = (x >= 0) & (x < IMAGE_CELL * IMAGE_SIDE) & (y >= 0) & (y < IMAGE_CELL * IMAGE_SIDE)
    column, row = ((values[inside] / IMAGE_CELL).astype(np.intp) for values in (x, y))
    counts = np.bincount(row * IMAGE_SIDE + column, minlength=IMAGE_SIDE**2)
    return counts.reshape(IMAGE_SIDE, IMAGE_SIDE).astype(np.int32)


def in_regions(
    exposure: Exposure, source: Path | None, background: Path | None, notes: list[str]
) -> Exposure:
    """Keep both regions. Events of the background's count against the source's, by the exposed areas."""
    if exposure.sky_axes is None:
        if source:
            raise InputError(
                f"{exposure.path}: has no sky positions for {source}; give the matching Level-2 file with "
                "--level2"
            )
        return exposure
    x, y = exposure.events["sky_x"], exposure.events["sky_y"]
    view = SkyView(sky_image(x, y))
    if source is None:
        return replace(exposure, sky=view)
    # The regions package takes half a second to import.
    from densemble.polarimetry.observation.sky_regions import read_region

    region = read_region(source, exposure.sky_axes)
    view, inside = replace(view, source=region), region.contains(x, y)
    factor = inside.astype(np.float32)
    if background:
        around = read_region(background, exposure.sky_axes)
        outside = around.contains(x, y) & ~inside
        ratio, field = _area_ratio(exposure, region, around, background, outside.any(), notes)
        view, factor[outside] = replace(view, background=around, area_ratio=ratio, field=field), -ratio
    if "listed_sky" in exposure.events:
        listed, net = exposure.events["listed_sky"], float(factor.sum(dtype=float))
        before = net - inside.sum() + region.contains(listed.real, listed.imag).sum()
        view = replace(view, sharpened=net / before if min(net, before) > 0 else 1.0)
    cut = replace(exposure.with_columns(factor=factor * exposure.events["factor"]), sky=view)
    return cut.keep(factor != 0, "outside the sky regions")


def _area_ratio(
    exposure: Exposure,
    source: "SkyRegion",
    background: "SkyRegion",
    path: Path,
    filled: bool,
    notes: list[str],
) -> "tuple[float, Field]":
    from densemble.polarimetry.observation.field import Field

    x, y, cell = background.points()
    apart = ~source.contains(x, y)
    if not apart.any():
        raise InputError(f"{path}: lies wholly in the source region; choose an area beside it")
    if not filled:
        raise InputError(f"{path}: holds no event of {exposure.path}; check its coordinates")
    assert exposure.sky_axes is not None
    field = Field.of(exposure.events["sky_x"], exposure.events["sky_y"], pixel_arcsec(exposure.sky_axes))
    exposed, (source_x, source_y, source_cell) = field.mean_exposure(x[apart], y[apart]), source.points()
    if exposed < _LEAST_EXPOSED:
        notes.append(
            f"{path.name} is partly off the detector, and is scaled by the area that was exposed, as the "
            "events show it. A region well inside the field is safer."
        )
    source_area = len(source_x) * source_cell * field.mean_exposure(source_x, source_y)
    return float(source_area / (apart.sum() * cell * max(exposed, 1e-6))), field
