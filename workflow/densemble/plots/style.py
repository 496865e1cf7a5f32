"""One look for every figure. Those that are written to files leave pyplot's global state alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from densemble import __version__
from densemble.errors import InputError
from densemble.storage.atomic import atomic_path, refuse_overwrite

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_FILE_TYPES = (".png", ".pdf", ".svg")
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 150,
    # A user's column named "$5_a" is text, not a formula.
    "text.parse_math": False,
}


@contextmanager
def figure(path: Path, width: float = 6.5, height: float = 4.0) -> Iterator[Figure]:
    """Yield a figure of this size in inches, and save it to `path` afterwards."""
    if path.suffix.lower() not in _FILE_TYPES:
        raise InputError(f"{path}: a figure's name must end in one of {', '.join(_FILE_TYPES)}")
    refuse_overwrite(path)
    with mpl.rc_context(_STYLE):
        drawing = Figure(figsize=(width, height), layout="constrained")
        yield drawing
        _plain_log_labels(drawing)
        with atomic_path(path) as partial:
            drawing.savefig(partial, metadata={"Creator": f"densemble {__version__}"})


def new_axes(rows: int = 1, **keywords: Any) -> Any:
    """For a plot that is given none: axes on a new pyplot figure, which a notebook or `plt.show` displays.

    Several rows share their x axis. `keywords` go to each, as `projection="polar"` does.
    """
    from matplotlib import pyplot

    with mpl.rc_context(_STYLE):
        return pyplot.subplots(rows, sharex=True, layout="constrained", subplot_kw=keywords)[1]


def legend_above(axes: Axes, columns: int = 4, **keywords: Any) -> None:
    """Where it can hide no data. Labels stay text."""
    legend = axes.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, frameon=False, **keywords
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _plain_log_labels(drawing: Figure) -> None:
    """Matplotlib labels logarithmic axes with formulas, which are switched off."""
    for axis in (axis for axes in drawing.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter())
