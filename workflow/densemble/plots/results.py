"""`densemble.plot`: the usual picture of any result."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.text import Text

from densemble.errors import InputError
from densemble.general.ensemble_fit import EnsembleFit
from densemble.kde.density import ClaraKDE
from densemble.kde.harmonics import AzimuthalMoments
from densemble.plots.fit import plot_fit
from densemble.plots.general import plot_label_density
from densemble.plots.harmonics import plot_moments
from densemble.plots.kde import plot_density
from densemble.plots.polarization import plot_contours
from densemble.plots.sky import plot_map
from densemble.plots.style import new_axes
from densemble.plots.unfolding import plot_unfolding
from densemble.polarimetry.observation.maps import PolarizationMap
from densemble.polarimetry.observation.result import Measurement
from densemble.table_fit import TableFit
from densemble.unfolding.estimator import BasisUnfolding


def _plot_ensemble_fit(result: EnsembleFit, axes: Axes, component: int = 1) -> Axes:
    plot_label_density(dict(result.label_density), result.label, axes, component).legend()
    return axes


def _plot_measurement(result: Measurement, axes: Axes) -> Axes:
    if axes.name != "polar":
        raise InputError('ax: a polarization is drawn on polar axes; make them with projection="polar"')
    return plot_contours(result.estimate, result.frame, axes)


_PLOTS: dict[type, Any] = {
    Measurement: _plot_measurement,
    PolarizationMap: plot_map,
    TableFit: plot_fit,
    EnsembleFit: _plot_ensemble_fit,
    ClaraKDE: plot_density,
    AzimuthalMoments: plot_moments,
    BasisUnfolding: plot_unfolding,
}


def plot(result: Any, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw a result on matplotlib axes.

    Args:
        result: What `fit`, `fit_ensemble`, `kernel_density`, `moments`, `unfold` or `measure` returned, or a
            measurement's `map`.
        ax: The axes to draw on, which for a measurement are polar. By default, those of a new figure.
        **options: For a fit, `pulls` (other axes, for the bins' pulls); for an ensemble's, a vector's
            `component`; for a kernel density, one or two `columns`; for moments, `terms`; for an unfolding,
            `quantity` and `variable`.

    Returns:
        The axes.

    Example:
        >>> import numpy as np, densemble
        >>> masses = np.random.default_rng(0).normal(91, 2, 1000)
        >>> ax = densemble.plot(densemble.fit({"mass": masses}, "gaussian"))
        >>> ax.get_xlabel()
        'mass'
        >>> ax.figure.savefig("fit.png")
    """
    draw = next((draw for kind, draw in _PLOTS.items() if isinstance(result, kind)), None)
    if draw is None:
        raise InputError(f"there is no plot of a {type(result).__name__}; see help(densemble.plot)")
    axes = ax or new_axes(projection="polar" if isinstance(result, Measurement) else None)
    before = {text: text.get_text() for text in axes.findobj(Text)}
    draw(result, axes, **options)
    # A column named "$5 or $6" is text, and not a formula that may fail to draw.
    for text in axes.findobj(Text):
        if (
            "$" in text.get_text()
            and before.get(text) != text.get_text()
            and "\\mathdefault" not in text.get_text()
        ):
            text.set_parse_math(False)
    return axes
