"""What the pictures of polarization share: axes for a degree and an angle, and the compass."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from densemble.polarimetry.observation.exposure import Frame
from densemble.polarimetry.observation.stokes import Estimate


def wrapped(angle_deg: Any, centre: float = 0.0) -> Any:
    """The same directions, within 90° of `centre`."""
    return (angle_deg - centre + 90) % 180 - 90 + centre


def unbroken(angle_deg: np.ndarray) -> np.ndarray:
    """NaN where a curve jumps between the ends of the range of angles, so that no line joins them."""
    return np.where(np.abs(np.diff(angle_deg, prepend=angle_deg[:1])) < 90, angle_deg, np.nan)


def angle_centre(estimates: Iterable[Estimate | None]) -> float:
    """0, or 90 where the detected angles gather round ±90°, which would put them at both ends of an axis."""
    cosines = [e.q / e.degree for e in estimates if e and e.detected]
    return 90.0 if len(cosines) > 1 and np.mean(cosines) < -0.5 else 0.0


def label_degree_and_angle(axes: Sequence[Axes], label: str, frame: Frame) -> None:
    upper, lower = axes
    upper.set(ylabel="Degree")
    upper.yaxis.set_major_formatter(percent_label)
    lower.set(xlabel=label, ylabel="Angle, E of N (°)" if frame == "sky" else f"Angle, {frame} (°)")


def percent_label(degree: float, place: float) -> str:
    return f"{round(100 * degree, 6):g}%".replace("-", "−")


def set_sector(
    axes: Any, frame: Frame, centre: float, half: float, degrees: tuple[float, float], stretch: float = 1.0
) -> None:
    """Make polar axes a sector of `half` degrees each side of `centre`, drawn `stretch` times as wide.

    On the sky, north is up and east is to the left. Angles are labelled as in the tables, from −90° to 90°.
    """
    usual: Any = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(centre - half, centre + half)
    ticks = np.arange(-6, 7) * 30.0 if half > 45 else usual
    ticks = ticks[np.abs(ticks - centre) <= half]
    labels = [f"{round(t if abs(t) <= 90 else wrapped(t), 6) + 0:g}°".replace("-", "−") for t in ticks]
    axes.set_theta_zero_location("N" if frame == "sky" else "E")
    axes.set_xticks(np.radians(centre + (ticks - centre) * stretch), labels)
    axes.set_thetalim(*np.radians([centre - half * stretch, centre + half * stretch]))
    axes.set_rlim(*degrees)
    axes.set_rorigin(2 * degrees[0] - degrees[1] if degrees[0] else 0)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(percent_label)
    axes.grid(color="0.85", linewidth=0.6)


def mark_compass(axes: Axes, place: tuple[float, float], colour: str) -> None:
    """North up and east to the left, from a place in fractions of the axes."""
    arrow = {"arrowstyle": "<-", "color": colour, "shrinkB": 0}
    style: Any = {"color": colour, "ha": "center", "va": "center", "arrowprops": arrow}
    for name, offset in (("N", (0, 30)), ("E", (-30, 0))):
        axes.annotate(name, place, offset, xycoords="axes fraction", textcoords="offset points", **style)
