"""Pictures of an observation's polarization."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from densemble.plots.style import COLOURS, figure
from densemble.polarimetry.observation.exposure import Frame
from densemble.polarimetry.observation.intervals import radius
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sample import Bin
from densemble.polarimetry.observation.stokes import Estimate

_LEVELS = {0.5: "#0072B2", 0.9: "#6FB1DA", 0.99: "#CBE3F2"}
_REACH = 8
# Bins of 15° average out the ripple that the hexagonal pixels give a network's angles every 30°.
_ANGLE_BINS = 12


def plot_contours(path: Path, estimate: Estimate, frame: Frame) -> None:
    """Degree as radius and angle as azimuth, over half a turn, or a sector if the angle is well known.

    On the sky, north is up and east is to the left. Angles are labelled as in the tables, from −90° to 90°.
    """
    spread = max(estimate.q_error, estimate.u_error)
    wide = estimate.degree < 2 * _REACH * spread
    # The half turn is moved only if the contours would otherwise be cut in two.
    whole = (
        estimate.degree < 4 * spread
        or abs(estimate.angle_deg) + np.degrees(2 * spread / estimate.degree) < 90
    )
    centre = 0.0 if whole else 30.0 * round(estimate.angle_deg / 30)
    half = 90.0
    degrees = np.linspace(0, estimate.degree + 5 * spread, 400)
    if not wide:
        centre, half = estimate.angle_deg, np.degrees(_REACH * spread / estimate.degree) / 2
        degrees = estimate.degree + spread * np.linspace(-_REACH, _REACH, 400) / 2
    angles = np.radians(np.linspace(centre - half, centre + half, 361))
    offset = np.outer(degrees, np.exp(2j * angles)) - complex(estimate.q, estimate.u)
    parts = np.stack([offset.real, offset.imag], axis=-1)
    distance = np.sqrt(np.einsum("...i,ij,...j", parts, np.linalg.inv(estimate.covariance), parts))

    with figure(path, 5.4, 4.4) as drawing:
        axes: Any = drawing.add_subplot(projection="polar")
        # A sector of a few degrees is opened out, so that the contours stay large enough to read.
        stretch = 1.0 if wide else 30 / half
        middle = np.radians(centre)
        shown = middle + (angles - middle) * stretch
        axes.set_theta_zero_location("N" if frame == "sky" else "E")
        axes.contourf(shown, degrees, distance, [0, *map(radius, _LEVELS)], colors=list(_LEVELS.values()))
        measured = np.radians((estimate.angle_deg - centre + 90) % 180 - 90)
        axes.plot(middle + measured * stretch, estimate.degree, "+", color="white", markersize=7)
        ticks: Any = (
            np.arange(-6, 7) * 30.0
            if wide
            else MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(centre - half, centre + half)
        )
        ticks = np.array([tick for tick in ticks if abs(tick - centre) <= half])
        axes.set_xticks(np.radians(centre + (ticks - centre) * stretch), [_angle_label(t) for t in ticks])
        axes.set_thetalim(shown[0], shown[-1])
        axes.set_rlim(degrees[0], degrees[-1])
        axes.set_rorigin(0 if wide else 2 * degrees[0] - degrees[-1])
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(_percent)
        axes.grid(color="0.85", linewidth=0.6)
        handles: list[Any] = [Patch(color=colour, label=f"{level:.0%}") for level, colour in _LEVELS.items()]
        if wide and estimate.mdp99 < degrees[-1]:
            handles += axes.plot(
                shown, np.full(len(shown), estimate.mdp99), "--", color=COLOURS[1], label="MDP99"
            )
        drawing.legend(handles=handles, loc="outside lower center", ncols=4)
        if frame == "sky":
            mark_compass(axes, (1.2, 0.92), "black")
        drawing.suptitle(
            f"Degree (radius) and angle in the {frame} frame" + ("" if wide else "; sector widened"),
            fontsize="medium",
        )


def _angle_label(degrees: float) -> str:
    same = degrees if abs(degrees) <= 90 else (degrees + 90) % 180 - 90
    return f"{round(same, 6) + 0:g}°".replace("-", "−")


def mark_compass(axes: Axes, place: tuple[float, float], colour: str) -> None:
    """North up and east to the left, from a place in fractions of the axes."""
    arrow = {"arrowstyle": "<-", "color": colour, "shrinkB": 0}
    style: Any = {"color": colour, "ha": "center", "va": "center", "arrowprops": arrow}
    for name, offset in (("N", (0, 30)), ("E", (-30, 0))):
        axes.annotate(name, place, offset, xycoords="axes fraction", textcoords="offset points", **style)


def plot_bins(path: Path, bins: Sequence[Bin], label: str, frame: Frame) -> None:
    """Degree and angle in each bin; a bin with no detection shows its 99% upper limit and no angle."""
    # Mission times are too long to label an axis.
    start = bins[0].low if bins[0].low > 1e5 else 0.0
    with figure(path, 6.0, 4.4) as drawing:
        upper, lower = _degree_and_angle_axes(
            drawing, f"{label} after {start:.0f}" if start else label, frame
        )
        for part in bins:
            x, width = (part.low + part.high) / 2 - start, (part.high - part.low) / 2
            if (estimate := part.estimate) and estimate.upper_limit is not None:
                upper.errorbar(x, estimate.upper_limit, xerr=width, fmt="v", color=COLOURS[1], linewidth=1)
            elif estimate:
                style: Any = {"xerr": width, "fmt": "o", "markersize": 3, "color": COLOURS[0], "linewidth": 1}
                upper.errorbar(x, estimate.degree, estimate.degree_error, **style)
                lower.errorbar(x, estimate.angle_deg, estimate.angle_error_deg, **style)
        if any(part.estimate and not part.estimate.detected for part in bins):
            upper.plot([], [], "v", color=COLOURS[1], label="99% upper limit")
            drawing.legend(loc="outside upper center")
        if not lower.has_data():
            lower.set_ylim(-90, 90)
        upper.set_ylim(bottom=0)
        lower.set_xlim(bins[0].low - start, bins[-1].high - start)


def plot_smooth(path: Path, energy: Sequence[float], points: Sequence[Estimate], frame: Frame) -> None:
    """The degree's interval, which reaches 0 where the signal is weak, and the angle where it is detected."""
    low, high = np.reshape([point.degree_interval for point in points], (-1, 2)).T
    degree, angle, error, mdp, detected = (
        np.array([getattr(point, name) for point in points])
        for name in ("degree", "angle_deg", "angle_error_deg", "mdp99", "detected")
    )
    # The curve is broken where it passes from one end of the range of angles to the other.
    angle = np.where(detected & (np.abs(np.diff(angle, prepend=angle[:1])) < 90), angle, np.nan)
    with figure(path, 6.0, 4.4) as drawing:
        upper, lower = _degree_and_angle_axes(drawing, "Energy (keV)", frame)
        upper.fill_between(energy, low, high, alpha=0.25, linewidth=0, label="68% interval")
        upper.plot(energy, np.where(detected, degree, np.nan), label="Where detected")
        upper.plot(energy, mdp, "--", label="MDP99")
        upper.set_ylim(0, min(upper.get_ylim()[1], 1.2))
        lower.fill_between(energy, angle - error, angle + error, alpha=0.25, linewidth=0)
        lower.plot(energy, angle)
        if not detected.any():
            lower.set_ylim(-90, 90)
        drawing.legend(loc="outside upper center", ncols=3)


def _degree_and_angle_axes(drawing: Any, label: str, frame: Frame) -> tuple[Axes, Axes]:
    upper, lower = drawing.subplots(2, sharex=True)
    upper.set(ylabel="Degree")
    upper.yaxis.set_major_formatter(_percent)
    lower.set(
        xlabel=label, ylabel="Angle east of north (°)" if frame == "sky" else f"Angle, {frame} frame (°)"
    )
    return upper, lower


def _percent(degree: float, place: int) -> str:
    return f"{round(100 * degree, 6):g}%"


def plot_modulation_curve(path: Path, measurement: Measurement) -> None:
    """The weighted, background-subtracted distribution of angles, and the measured polarization's curve."""
    estimate, (sums, squares) = measurement.estimate, np.zeros((2, _ANGLE_BINS))
    centres, fine = (np.arange(_ANGLE_BINS) + 0.5) * 180 / _ANGLE_BINS - 90, np.linspace(-90, 90, 181)
    for _, part in measurement.sample.band(*measurement.band).calibrated():
        stokes, weight = part.events["stokes"], part.events["factor"] * part.events["weight"]
        place = np.minimum((np.angle(stokes) / np.pi + 1) / 2 * _ANGLE_BINS, _ANGLE_BINS - 1).astype(np.intp)
        # Where spurious modulation was subtracted from Q and U, their angle alone has lost only half of it.
        left = (weight @ (stokes - 2 * np.sign(stokes)) * np.exp(-2j * np.radians(centres))).real
        sums += np.bincount(place, weight, _ANGLE_BINS) + left / _ANGLE_BINS
        squares += np.bincount(place, weight**2, _ANGLE_BINS)
    amplitude = estimate.degree * estimate.modulation_factor
    with figure(path, 5.4, 3.4) as drawing:
        axes = drawing.subplots()
        mean = sums.mean()
        axes.errorbar(
            centres, sums / mean, np.sqrt(squares) / mean, fmt="o", markersize=3, linewidth=1, label="Events"
        )
        curve = 1 + amplitude * np.cos(2 * np.radians(fine - estimate.angle_deg))
        axes.plot(fine, curve, label=f"Modulation of {amplitude:.1%}")
        axes.set(xlabel=f"Emission angle, {measurement.frame} frame (°)", ylabel="Weight over its mean")
        axes.set(xlim=(-90, 90), xticks=range(-90, 91, 30))
        drawing.legend(loc="outside upper center", ncols=2)
