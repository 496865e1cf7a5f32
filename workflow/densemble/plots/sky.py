"""Pictures of the sky, with north up and east to the left. Each takes and returns axes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from densemble.plots.angles import mark_compass
from densemble.plots.style import COLOURS, legend_above, new_axes
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sky import IMAGE_CELL, IMAGE_SIDE, pixel_arcsec

if TYPE_CHECKING:
    from densemble.polarimetry.observation.maps import PolarizationMap
    from densemble.polarimetry.observation.point_source import Profile

_OUTLINE_POINTS = 500
# The brightest gray is not black, so that lines show against it.
_GRAYS = LinearSegmentedColormap.from_list("counts", ["white", "0.25"])
_KEY_DEGREES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_BARS: dict[str, Any] = {
    "angles": "xy",
    "scale_units": "xy",
    "pivot": "middle",
    "headwidth": 1,
    "headlength": 0,
    "headaxislength": 0,
    "color": COLOURS[1],
    "edgecolor": "white",
    "linewidth": 0.3,
}


def has_image(measurement: Measurement) -> bool:
    return any(
        exposure.sky and exposure.sky.image.sum() > exposure.sky.image.max()
        for exposure in measurement.exposures
    )


def plot_sky(measurement: Measurement, axes: Axes | None = None) -> Axes:
    """The field at all energies, with the regions and the direction of a detected polarization.

    Args:
        measurement: One that `has_image`. Only the files that have the first one's pointing are shown.
        axes: To draw on; by default new ones.
    """
    axes = axes or new_axes()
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

    # Level 2's X runs west and its Y north.
    def east(x: Any) -> np.ndarray:
        return (origin[0] - x) * arcmin

    def north(y: Any) -> np.ndarray:
        return (y - origin[1]) * arcmin

    edges = IMAGE_CELL * np.arange(IMAGE_SIDE + 1.0)
    rows, columns = np.nonzero(image)
    x, y = (np.linspace(edges[v.min()] - 4, edges[v.max() + 1] + 4, _OUTLINE_POINTS) for v in (columns, rows))
    extent = (*east(edges[[0, -1]]), *north(edges[[0, -1]]))
    _show_counts(axes, image, extent, "Events in a cell")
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
    if measurement.point_source:
        pixel = measurement.point_source.pixels[next(e.path for e in measurement.exposures if e.sky is view)]
        style: Any = {"marker": "o", "ms": 12, "mfc": "none", "ls": "", "color": COLOURS[5]}
        handles += axes.plot(east(pixel.real), north(pixel.imag), label="Point source", **style)
    if measurement.estimate.detected and measurement.frame == "sky":
        centre = [np.median(values[:100_000]) for values in _source_positions(measurement, sky_axes)]
        angle, ends = (
            np.radians(measurement.estimate.angle_deg),
            np.array([-1, 1]) * np.ptp(x) * arcmin / 8,
        )
        line = east(centre[0]) + ends * np.sin(angle), north(centre[1]) + ends * np.cos(angle)
        handles += axes.plot(
            *line,
            color=COLOURS[1],
            label=f"Polarization, {measurement.estimate.angle_deg:.0f}°".replace("-", "−"),
        )
    axes.set(xlim=east(x[[0, -1]]), ylim=north(y[[0, -1]]))
    axes.set(xlabel="East of the pointing (′)", ylabel="North of the pointing (′)")
    mark_compass(axes, (0.96, 0.04), "black")
    if handles:
        legend_above(axes, 3, handles=handles)
    return axes


def _source_positions(measurement: Measurement, sky_axes: dict) -> list[np.ndarray]:
    own = (exposure.events for exposure in measurement.exposures if exposure.sky_axes == sky_axes)
    events = max(own, key=lambda columns: len(columns["factor"]))
    chosen = (events["factor"] > 0) & np.isfinite(events["sky_x"] + events["sky_y"])
    return [events[name][chosen] for name in ("sky_x", "sky_y")]


def plot_map(polarization: "PolarizationMap", axes: Axes | None = None) -> Axes:
    """The map's net counts, and a bar along the electric vector in each pixel that is detected after trials.

    Args:
        polarization: `measurement.map`.
        axes: To draw on; by default new ones.
    """
    axes, grid = axes or new_axes(), polarization.grid
    step = grid.pixel_arcsec / 60
    east, north = (
        sign * step * (first + np.arange(count + 1) - 0.5)
        for sign, first, count in ((-1, grid.first.real, grid.shape[1]), (1, grid.first.imag, grid.shape[0]))
    )
    label = f"Net counts in a pixel of {grid.pixel_arcsec:g}″"
    _show_counts(axes, polarization.intensity, (*east[[0, -1]], *north[[0, -1]]), label)
    rows, columns = np.nonzero(polarization.detected)
    if len(rows):
        degree, angle = polarization.degree[rows, columns], np.radians(polarization.angle_deg[rows, columns])
        # A bar of the key's degree spans one pixel. It is a round value that few bars exceed.
        key = min((d for d in _KEY_DEGREES if d >= np.quantile(degree, 0.8)), default=1)
        bars = axes.quiver(
            east[columns] - step / 2,
            north[rows] + step / 2,
            degree * np.sin(angle),
            degree * np.cos(angle),
            scale=key / step,
            width=min(0.007, 0.15 / max(grid.shape)),
            **_BARS,
        )
        axes.quiverkey(bars, 0.08, 1.03, key, f"Degree of {key:.0%}", labelpos="E")
    title = f"{len(rows):,} of {polarization.trials:,} pixels pass {polarization.threshold:.1f} σ"
    axes.set_title(title, loc="right", fontsize="medium")
    axes.set_xlabel(f"East of RA {grid.plane.ra_deg:.4f}° (′)")
    axes.set_ylabel(f"North of Dec {grid.plane.dec_deg:.4f}° (′)".replace("-", "−"))
    mark_compass(axes, (0.96, 0.04), "black")
    return axes


def plot_radial_profile(profile: "Profile", axes: Axes | None = None) -> Axes:
    """The surface brightness round a point source. An even background should be level, even under the source.

    Args:
        profile: `measurement.point_source.profile`.
        axes: To draw on; by default new ones.
    """
    axes, radius = axes or new_axes(), profile.radius_arcsec
    axes.plot(radius, profile.observed, "o", markersize=3, color="black", label="All events")
    axes.plot(radius, profile.source, color=COLOURS[0], label="Source")
    axes.plot(radius, profile.background, color=COLOURS[2], label="Background")
    axes.set_xscale("log")
    axes.set_yscale("log", nonpositive="mask")
    axes.set(xlabel="Distance from the source (″)", ylabel="Events in a square second of arc")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], profile.observed[profile.observed > 0].min() / 100))
    legend_above(axes)
    return axes


def _show_counts(axes: Axes, image: np.ndarray, extent: Any, label: str) -> None:
    positive = image[image > 0]
    norm = AsinhNorm(max(float(np.median(positive)), 1) if positive.size else 1, vmin=0)
    shown = axes.imshow(image, _GRAYS, norm, origin="lower", extent=extent, interpolation="nearest")
    ticks = [0, *(10**n for n in range(9) if norm.linear_width / 3 < 10**n <= image.max())]
    bar = axes.figure.colorbar(
        shown, label=label, shrink=0.8, ticks=ticks if len(ticks) > 2 else MaxNLocator(4)
    )
    bar.ax.yaxis.set_major_formatter("{x:,.0f}")
    bar.ax.yaxis.set_minor_locator(NullLocator())
