"""Pictures of an observation's polarization as a whole. Each takes and returns axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from densemble.plots.angles import (
    angle_centre,
    label_degree_and_angle,
    mark_compass,
    set_sector,
    unbroken,
    wrapped,
)
from densemble.plots.style import COLOURS, legend_above, new_axes
from densemble.polarimetry.observation.exposure import Frame
from densemble.polarimetry.observation.intervals import radius
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.stokes import Estimate

_LEVELS = {0.5: "#0072B2", 0.9: "#6FB1DA", 0.99: "#CBE3F2"}
_REACH = 8
# Bins of 15° average out the ripple that the hexagonal pixels give a network's angles every 30°.
_ANGLE_BINS = 12


def plot_contours(estimate: Estimate, frame: Frame = "sky", axes: Axes | None = None) -> Axes:
    """Confidence regions, with the degree as radius, over half a turn or a sector round the angle.

    Args:
        estimate: A measurement's, or a bin's.
        frame: The measurement's. On the sky, north is up and east is to the left.
        axes: Polar axes to draw on; by default new ones.
    """
    axes = axes or new_axes(projection="polar")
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
    angles = np.linspace(centre - half, centre + half, 361)
    offset = np.outer(degrees, np.exp(2j * np.radians(angles))) - complex(estimate.q, estimate.u)
    parts = np.stack([offset.real, offset.imag], axis=-1)
    distance = np.sqrt(np.einsum("...i,ij,...j", parts, np.linalg.inv(estimate.covariance), parts))

    # A sector of a few degrees is opened out, so that the contours stay large enough to read.
    stretch = 1.0 if wide else 30 / half
    shown = np.radians(centre + (angles - centre) * stretch)
    axes.contourf(shown, degrees, distance, [0, *map(radius, _LEVELS)], colors=list(_LEVELS.values()))
    axes.plot(np.radians(wrapped(estimate.angle_deg, centre)), estimate.degree, "+", color="white", ms=7)
    handles: list[Any] = [Patch(color=colour, label=f"{level:.0%}") for level, colour in _LEVELS.items()]
    if wide and estimate.mdp99 < degrees[-1]:
        handles += axes.plot(
            shown, np.full(len(shown), estimate.mdp99), "--", color=COLOURS[1], label="MDP99"
        )
    set_sector(axes, frame, centre, half, (degrees[0], degrees[-1]), stretch)
    axes.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.04), ncols=4, frameon=False)
    if frame == "sky":
        mark_compass(axes, (1.2, 0.92), "black")
    title = f"Degree (radius) and angle in the {frame} frame" + ("" if wide else "; sector widened")
    axes.set_title(title, fontsize="medium")
    return axes


def plot_smooth(
    energy: Sequence[float],
    points: Sequence[Estimate],
    frame: Frame = "sky",
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """The degree's interval, which reaches 0 where the signal is weak, and the angle where it is detected.

    Args:
        energy: In keV: `measurement.smooth.energy`.
        points: `measurement.smooth.estimates`.
        frame: The measurement's, for the label.
        axes: Two, for the degree and the angle; by default new ones.
    """
    upper, lower = axes = new_axes(2) if axes is None else axes
    low, high = np.reshape([point.degree_interval for point in points], (-1, 2)).T
    degree, angle, error, mdp, detected = (
        np.array([getattr(point, name) for point in points])
        for name in ("degree", "angle_deg", "angle_error_deg", "mdp99", "detected")
    )
    angle = np.where(detected, unbroken(wrapped(angle, angle_centre(points))), np.nan)
    label_degree_and_angle(axes, "Energy (keV)", frame)
    upper.fill_between(energy, low, high, color=COLOURS[0], alpha=0.25, linewidth=0, label="68% interval")
    upper.plot(energy, np.where(detected, degree, np.nan), color=COLOURS[0], label="Where detected")
    upper.plot(energy, mdp, "--", color=COLOURS[1], label="MDP99")
    upper.set_ylim(0, min(upper.get_ylim()[1], 1.2))
    lower.fill_between(energy, angle - error, angle + error, color=COLOURS[0], alpha=0.25, linewidth=0)
    lower.plot(energy, angle, color=COLOURS[0])
    if not detected.any():
        lower.set_ylim(-90, 90)
    legend_above(upper)
    return axes


def plot_modulation_curve(measurement: Measurement, axes: Axes | None = None) -> Axes:
    """The weighted, background-subtracted distribution of angles, and the measured polarization's curve.

    Args:
        measurement: One of events, not of spectra.
        axes: To draw on; by default new ones.
    """
    axes = axes or new_axes()
    estimate, (sums, squares) = measurement.estimate, np.zeros((2, _ANGLE_BINS))
    centres, fine = (np.arange(_ANGLE_BINS) + 0.5) * 180 / _ANGLE_BINS - 90, np.linspace(-90, 90, 181)
    for _, part in measurement.sample.band(*measurement.band).calibrated():
        stokes, weight = part.events["stokes"], part.events["factor"] * part.events["weight"]
        place = np.minimum((np.angle(stokes) / np.pi + 1) / 2 * _ANGLE_BINS, _ANGLE_BINS - 1).astype(np.intp)
        # Where spurious modulation was subtracted from Q and U, their angle alone has lost only half of it.
        left = (weight @ (stokes - 2 * np.sign(stokes)) * np.exp(-2j * np.radians(centres))).real
        sums += np.bincount(place, weight, _ANGLE_BINS) + left / _ANGLE_BINS
        squares += np.bincount(place, weight**2, _ANGLE_BINS)
    amplitude, mean = estimate.degree * estimate.modulation_factor, sums.mean()
    style: Any = {"fmt": "o", "markersize": 3, "linewidth": 1, "color": COLOURS[0]}
    axes.errorbar(centres, sums / mean, np.sqrt(squares) / mean, label="Events", **style)
    curve = 1 + amplitude * np.cos(2 * np.radians(fine - estimate.angle_deg))
    axes.plot(fine, curve, color=COLOURS[1], label=f"Modulation of {amplitude:.1%}")
    axes.set(xlabel=f"Emission angle, {measurement.frame} frame (°)", ylabel="Weight over its mean")
    axes.set(xlim=(-90, 90), xticks=range(-90, 91, 30))
    legend_above(axes)
    return axes
