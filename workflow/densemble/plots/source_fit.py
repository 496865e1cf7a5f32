"""Pictures of a model that was fitted to a source's polarization. Each takes and returns axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from densemble.plots.angles import label_degree_and_angle, percent_label, unbroken, wrapped
from densemble.plots.bins import Scale
from densemble.plots.style import COLOURS, legend_above, new_axes
from densemble.polarimetry.observation.estimate_text import AXIS_NAMES
from densemble.polarimetry.observation.exposure import Frame
from densemble.polarimetry.observation.intervals import DETECTION_LEVEL, degree_interval, radius

if TYPE_CHECKING:
    from densemble.polarimetry.fitting.residuals import Curve
    from densemble.polarimetry.fitting.result import Scan

_DATA: dict[str, Any] = {"fmt": "o", "markersize": 3, "linewidth": 1, "color": COLOURS[0], "label": "Data"}
_MODEL: dict[str, Any] = {"color": COLOURS[1], "linewidth": 1.2, "label": "Model", "zorder": 1}
_EXPECTED: dict[str, Any] = {"ls": "", "marker": "x", "ms": 4, "color": "black", "label": "Its mean in a bin"}


def plot_model(curve: "Curve", frame: Frame = "sky", axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """The model over binned data, which are for the eye alone. An undetected bin has a 99% upper limit.

    Args:
        curve: `measurement.fit.curve`.
        frame: The measurement's, for the label.
        axes: Four, for the degree, the angle, q and u; by default new ones.
    """
    degree, angle, *stokes = axes = new_axes(4) if axes is None else axes
    scale = Scale.of("time" if curve.label == AXIS_NAMES["time"] else curve.label, curve.at[0], curve.at[-1])
    x, at, error = scale(curve.centre), scale(curve.at), curve.error
    widths = np.abs([x - scale(curve.low), scale(curve.high) - x])
    for own, name, part in zip(stokes, "qu", (np.real, np.imag), strict=True):
        own.errorbar(x, part(curve.stokes), error, widths, **_DATA)
        own.plot(at, part(curve.model), **_MODEL)
        own.plot(x, part(curve.expected), **_EXPECTED)
        own.set_ylabel(name)
        own.yaxis.set_major_formatter(percent_label)
    stokes[1].set_xlabel(scale.label)

    size = np.abs(curve.stokes)
    seen = size > radius(DETECTION_LEVEL) * error
    limits = [min(degree_interval(p, e, DETECTION_LEVEL)[1], 1) for p, e in np.c_[size, error][~seen]]
    degree.errorbar(x[seen], size[seen], error[seen], widths[:, seen], **_DATA)
    degree.errorbar(x[~seen], limits, xerr=widths[:, ~seen], fmt="v", color=COLOURS[0], mfc="white", lw=0.6)
    degree.plot(at, np.abs(curve.model), **_MODEL)
    degree.plot(x, np.abs(curve.expected), **_EXPECTED)
    degree.set_ylim(0, 1.08 * degree.dataLim.y1)

    centre = 90 if np.sign(curve.model).mean().real < -0.5 else 0
    measured, model = (wrapped(np.angle(z, deg=True) / 2, centre) for z in (curve.stokes[seen], curve.model))
    angle.errorbar(x[seen], measured, np.degrees(error[seen] / size[seen]) / 2, widths[:, seen], **_DATA)
    angle.plot(at, unbroken(model), **_MODEL)
    label_degree_and_angle((degree, angle), "", frame)
    legend_above(degree)
    return axes


def plot_scan(scan: "Scan", axes: Axes | None = None) -> Axes:
    """The search over rates of rotation, and the height that noise reaches in 1% of such searches.

    Args:
        scan: `measurement.fit.scan`.
        axes: To draw on; by default new ones.
    """
    axes = axes or new_axes()
    axes.plot(scan.values, scan.chi_squared, color=COLOURS[0], linewidth=0.8)
    axes.axhline(scan.threshold, linestyle="--", color=COLOURS[1], label="99% after trials")
    axes.set(xlabel=scan.label, ylabel="Gain in χ² over no polarization", xlim=scan.values[[0, -1]])
    axes.set_ylim(bottom=0)
    legend_above(axes)
    return axes
