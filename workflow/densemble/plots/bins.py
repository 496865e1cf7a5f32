"""Pictures of polarization in bins. Each takes and returns axes.

A run of bins is `measurement.bins`, or with two axes a value of `measurement.binned.along(axis)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from densemble.plots.angles import (
    angle_centre,
    label_degree_and_angle,
    percent_label,
    set_sector,
    unbroken,
    wrapped,
)
from densemble.plots.style import COLOURS, new_axes
from densemble.polarimetry.observation.binned import Binned
from densemble.polarimetry.observation.estimate_text import AXIS_NAMES
from densemble.polarimetry.observation.exposure import Frame
from densemble.polarimetry.observation.intervals import ONE_SIGMA, radius
from densemble.polarimetry.observation.light_curve import LightCurve
from densemble.polarimetry.observation.sample import Bin
from densemble.polarimetry.observation.stokes import Estimate

_POINTS: dict[str, Any] = {"fmt": "o", "markersize": 3, "linewidth": 1}
_MOST_NUMBERED = 24
_LONG_TIME, _DAY = 1e5, 86400


@dataclass(frozen=True)
class Scale:
    """How values along an axis are shown. Mission times are long, so they count from a start."""

    label: str
    start: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, axis: str, low: float, high: float) -> "Scale":
        """For values from `low` to `high`. An `axis` that is not energy, time or phase is its own label."""
        if axis != "time" or high < _LONG_TIME:
            return cls(AXIS_NAMES.get(axis, axis))
        name, unit = ("Days", _DAY) if high - low > _DAY else ("Seconds", 1)
        return cls(f"{name} after TIME {np.floor(low):.0f}", np.floor(low), unit)

    def __call__(self, values: Any) -> np.ndarray:
        return (np.asarray(values, float) - self.start) / self.unit


def scale_of(bins: Sequence[Bin], axis: str) -> Scale:
    return Scale.of(axis, bins[0].low, bins[-1].high)


def plot_bins(
    bins: Sequence[Bin],
    axis: str,
    frame: Frame = "sky",
    axes: Sequence[Axes] | None = None,
    colour: Any = COLOURS[0],
    centre: float | None = None,
) -> Sequence[Axes]:
    """Degree and angle in each bin. A bin with no detection has a triangle at its 99% upper limit instead.

    Args:
        bins: A run of bins.
        axis: What they run along: "energy", "time", "phase", or any label.
        frame: The measurement's, for the label.
        axes: Two, for the degree and the angle; by default new ones.
        colour: Of the points.
        centre: Angles are shown within 90° of this; by default 0, or 90 if they gather there.
    """
    upper, lower = axes = new_axes(2) if axes is None else axes
    scale = scale_of(bins, axis)
    centre = angle_centre(part.estimate for part in bins) if centre is None else centre
    names = ("detected", "upper_limit", "degree", "degree_error", "angle_deg", "angle_error_deg")
    x, width, (detected, limit, degree, error, angle, angle_error) = _columns(bins, scale, names)
    seen, weak = detected == 1, detected == 0
    style = _POINTS | {"color": colour}
    upper.errorbar(x[weak], limit[weak], xerr=width[weak], fmt="v", color=colour, mfc="white", linewidth=0.6)
    upper.errorbar(x[seen], degree[seen], error[seen], width[seen], **style)
    lower.errorbar(x[seen], wrapped(angle[seen], centre), angle_error[seen], width[seen], **style)
    upper.update_datalim([(x[0], 0)])
    upper.set_ylim(0, 1.05 * upper.dataLim.y1 or 1)
    lower.autoscale(axis="y")
    if not np.isfinite(lower.dataLim.y1):
        lower.set_ylim(centre - 90, centre + 90)
    lower.set_xlim(*scale([bins[0].low, bins[-1].high]))
    label_degree_and_angle(axes, scale.label, frame)
    return axes


def plot_stokes(
    bins: Sequence[Bin], axis: str, axes: Sequence[Axes] | None = None, colour: Any = COLOURS[0]
) -> Sequence[Axes]:
    """q and u in each bin, detected or not.

    Args:
        bins: A run of bins.
        axis: What they run along: "energy", "time", "phase", or any label.
        axes: Two, for q and u; by default new ones.
        colour: Of the points.
    """
    axes, scale = new_axes(2) if axes is None else axes, scale_of(bins, axis)
    for own, name in zip(axes, "qu", strict=True):
        x, width, (value, error) = _columns(bins, scale, (name, f"{name}_error"))
        own.axhline(0, color="0.8", linewidth=0.6, zorder=0)
        own.errorbar(x, value, error, width, color=colour, **_POINTS)
        own.set(ylabel=name, xlim=scale([bins[0].low, bins[-1].high]))
        own.yaxis.set_major_formatter(percent_label)
    axes[1].set_xlabel(scale.label)
    return axes


def _columns(bins: Sequence[Bin], scale: Scale, names: Sequence[str]) -> tuple[np.ndarray, ...]:
    """The bins' middles and half widths, and these fields of their estimates, NaN where there is none."""
    low, high = scale([[part.low, part.high] for part in bins]).T
    values = [[getattr(part.estimate, name, None) for part in bins] for name in names]
    return (low + high) / 2, (high - low) / 2, np.array(values, float)


def plot_stokes_plane(bins: Sequence[Bin], axes: Axes | None = None) -> Axes:
    """The bins in the plane of q and u, joined in order from dark to light, each in its 68% contour.

    Args:
        bins: A run of bins. Up to 24 are numbered.
        axes: To draw on; by default new ones.
    """
    axes, measured = axes or new_axes(), _measured(bins)
    axes.grid(color="0.9", linewidth=0.6)
    axes.set_axisbelow(True)
    q, u = ([getattr(estimate, name) for _, estimate, _ in measured] for name in "qu")
    axes.plot(q, u, color="0.4", linewidth=0.7)
    for number, estimate, colour in measured:
        outline = _contour(estimate, ONE_SIGMA)
        axes.add_patch(Polygon(np.column_stack([outline.real, outline.imag]), color=colour, alpha=0.2, lw=0))
        _mark(axes, (estimate.q, estimate.u), colour, number if len(bins) <= _MOST_NUMBERED else None)
    axes.set(xlabel="q", ylabel="u")
    axes.set_aspect("equal", "datalim")
    axes.autoscale()
    axes.xaxis.set_major_formatter(percent_label)
    axes.yaxis.set_major_formatter(percent_label)
    return axes


def plot_bin_contours(
    bins: Sequence[Bin], frame: Frame = "sky", axes: Axes | None = None, level: float = ONE_SIGMA
) -> Axes:
    """Each bin's confidence contour, with the degree as radius, in order from dark to light.

    Args:
        bins: A run of bins. Up to 24 are numbered.
        frame: The measurement's. On the sky, north is up and east is to the left.
        axes: Polar axes to draw on; by default new ones.
        level: The chance that a contour holds both the true degree and the true angle.
    """
    axes, measured = axes or new_axes(projection="polar"), _measured(bins)
    outlines = [_contour(estimate, level) for _, estimate, _ in measured]
    points = np.concatenate(outlines) if outlines else np.array([1, -1])
    # Contours that gather at one angle get a sector of their own.
    centre = 5.0 * round(np.angle(np.sign(points).sum(), deg=True) / 10)
    half = max(1.3 * np.abs(wrapped(np.angle(points, deg=True) / 2 - centre)).max(), 15)
    if half > 60:
        centre, half = angle_centre(part.estimate for part in bins), 90
    for (number, estimate, colour), outline in zip(measured, outlines, strict=True):
        angle = unbroken(wrapped(np.angle(outline, deg=True) / 2, centre))
        axes.plot(np.radians(angle), np.abs(outline), color=colour, linewidth=1)
        place = np.radians(wrapped(estimate.angle_deg, centre)), estimate.degree
        _mark(axes, place, colour, number if len(bins) <= _MOST_NUMBERED else None)
    least, most = np.abs(points).min(), np.abs(points).max()
    set_sector(axes, frame, centre, half, (0.8 * least if half < 20 else 0, 1.1 * most))
    return axes


def _measured(bins: Sequence[Bin]) -> list[tuple[int, Estimate, Any]]:
    """The number from 1, the estimate and the colour of each bin that has an estimate."""
    pairs = enumerate(zip(bins, ordered_colours(len(bins)), strict=True), 1)
    return [(number, part.estimate, colour) for number, (part, colour) in pairs if part.estimate]


def ordered_colours(count: int) -> np.ndarray:
    return mpl.colormaps["viridis"](np.linspace(0, 0.85, count))


def _contour(estimate: Estimate, level: float) -> np.ndarray:
    """Points q + iu on the edge of the joint confidence region."""
    turn = np.linspace(0, 2 * np.pi, 121)
    q, u = radius(level) * np.linalg.cholesky(estimate.covariance) @ [np.cos(turn), np.sin(turn)]
    return estimate.q + q + 1j * (estimate.u + u)


def _mark(axes: Axes, place: tuple[float, float], colour: Any, number: int | None) -> None:
    axes.plot(*place, "o", color=colour, markersize=3)
    if number:
        axes.annotate(str(number), place, (3, 3), textcoords="offset points", fontsize="small")


def plot_light_curve(curve: LightCurve, axes: Axes | None = None) -> Axes:
    """The net count rate against time, or the pulse profile.

    Args:
        curve: One of `measurement.binned.light_curves`.
        axes: To draw on; by default new ones.
    """
    axes, scale = axes or new_axes(), Scale.of(curve.axis, curve.edges[0], curve.edges[-1])
    edges = scale(curve.edges)
    axes.stairs(curve.rate, edges, baseline=None, color="0.2")
    axes.errorbar((edges[:-1] + edges[1:]) / 2, curve.rate, curve.rate_error, fmt="none", color="0.2", lw=0.6)
    axes.set(xlabel=scale.label, ylabel="Net counts/s", xlim=edges[[0, -1]])
    axes.set_ylim(min(axes.dataLim.y0, 0), None)
    return axes


def plot_bin_grid(binned: Binned, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """q and u as colours over the two axes of the bins. A dot marks a bin that is detected at 99%.

    Args:
        binned: `measurement.binned`, with two axes.
        axes: Two, for q and u; by default new ones.
    """
    axes = new_axes(2) if axes is None else axes
    up, across = (Scale.of(axis, edges[0], edges[-1]) for axis, edges in binned.edges.items())
    y, x = (scale(edges) for scale, edges in zip((up, across), binned.edges.values(), strict=True))
    q, u, detected = _columns(binned.bins, across, ("q", "u", "detected"))[2].reshape(3, len(y) - 1, -1)
    # A few faint bins must not set the scale for all.
    sizes = np.hypot(q, u)[np.isfinite(q)]
    reach = np.quantile(sizes, 0.9) if sizes.size else 1
    rows, columns = np.nonzero(detected == 1)
    for own, name, values in zip(axes, "qu", (q, u), strict=True):
        colours = mpl.colormaps["RdBu_r"].with_extremes(bad="0.6")
        mesh = own.pcolormesh(x, y, values, cmap=colours, vmin=-reach, vmax=reach)
        own.plot((x[columns] + x[columns + 1]) / 2, (y[rows] + y[rows + 1]) / 2, "o", ms=4, mfc="k", mec="w")
        own.figure.colorbar(mesh, ax=own, label=name, extend="both").ax.yaxis.set_major_formatter(
            percent_label
        )
        own.set_ylabel(up.label)
    axes[1].set_xlabel(across.label)
    return axes
