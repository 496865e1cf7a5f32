"""An observation's image, with its regions and the direction of its polarization."""

from pathlib import Path

import numpy as np
from matplotlib.colors import AsinhNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from densemble.plots.polarization import mark_compass
from densemble.plots.style import COLOURS, figure
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sky import IMAGE_CELL, IMAGE_SIDE, pixel_arcsec

_OUTLINE_POINTS = 500


def has_image(measurement: Measurement) -> bool:
    return any(
        exposure.sky and exposure.sky.image.sum() > exposure.sky.image.max()
        for exposure in measurement.exposures
    )


def plot_sky(path: Path, measurement: Measurement) -> None:
    """Of the exposures that have the first one's pointing. Level 2's X runs west and its Y north."""
    views = [
        (exposure.sky, exposure.sky_axes)
        for exposure in measurement.exposures
        if exposure.sky and exposure.sky_axes
    ]
    view, sky_axes = views[0]
    image = np.sum([other.image for other, others_axes in views if others_axes == sky_axes], axis=0)
    origin, arcmin = (
        np.array([sky_axes[name].get("TCRPX", 300.5) for name in "XY"]),
        pixel_arcsec(sky_axes) / 60,
    )

    def east(x: np.ndarray) -> np.ndarray:
        return (origin[0] - x) * arcmin

    def north(y: np.ndarray) -> np.ndarray:
        return (y - origin[1]) * arcmin

    edges = IMAGE_CELL * np.arange(IMAGE_SIDE + 1.0)
    rows, columns = np.nonzero(image)
    x, y = (np.linspace(edges[v.min()] - 4, edges[v.max() + 1] + 4, _OUTLINE_POINTS) for v in (columns, rows))
    with figure(path, 5.4, 4.6) as drawing:
        axes = drawing.subplots()
        extent = (*east(edges[[0, -1]]), *north(edges[[0, -1]]))
        norm = AsinhNorm(max(float(np.median(image[image > 0])), 1), vmin=0)
        shown = axes.imshow(image, "gray_r", norm, origin="lower", extent=extent)
        ticks = [0, *(10**n for n in range(9) if norm.linear_width / 3 < 10**n <= image.max())]
        bar = drawing.colorbar(shown, label="Events in a cell", shrink=0.8, ticks=ticks, format="{x:g}")
        bar.ax.yaxis.set_minor_locator(NullLocator())
        handles = []
        for name, region, colour in (
            ("Source", view.source, COLOURS[0]),
            ("Background", view.background, COLOURS[2]),
        ):
            if region:
                inside = region.contains(*(grid.ravel() for grid in np.meshgrid(x, y))).reshape(len(y), -1)
                if inside.any() and not inside.all():
                    axes.contour(east(x), north(y), inside, [0.5], colors=colour, linewidths=1)
                handles.append(Line2D([], [], color=colour, linewidth=1, label=name))
        if measurement.estimate.detected and measurement.frame == "sky":
            centre = [np.median(values[:100_000]) for values in _source_positions(measurement, sky_axes)]
            angle, ends = (
                np.radians(measurement.estimate.angle_deg),
                np.array([-1, 1]) * np.ptp(x) * arcmin / 8,
            )
            line = east(centre[0]) + ends * np.sin(angle), north(centre[1]) + ends * np.cos(angle)
            handles += axes.plot(
                *line, color=COLOURS[1], label=f"Polarization, {measurement.estimate.angle_deg:.0f}°"
            )
        axes.set(xlim=east(x[[0, -1]]), ylim=north(y[[0, -1]]))
        axes.set(xlabel="East of the pointing (′)", ylabel="North of the pointing (′)")
        mark_compass(axes, (0.96, 0.04), "black")
        if handles:
            drawing.legend(handles=handles, loc="outside upper center", ncols=3)


def _source_positions(measurement: Measurement, sky_axes: dict) -> list[np.ndarray]:
    own = (exposure.events for exposure in measurement.exposures if exposure.sky_axes == sky_axes)
    events = max(own, key=lambda columns: len(columns["factor"]))
    chosen = (events["factor"] > 0) & np.isfinite(events["sky_x"] + events["sky_y"])
    return [events[name][chosen] for name in ("sky_x", "sky_y")]
