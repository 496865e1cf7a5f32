"""The figures of the general study."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from densemble.errors import InputError
from densemble.general.settings import Label
from densemble.plots.style import COLOURS, figure

Columns = Mapping[str, np.ndarray]


def draw_parameters(path: Path, columns: Columns) -> None:
    with _panel_per_parameter(path, columns) as panels:
        for panel, own in panels:
            errors = np.where(own["method"] == "integrated", own["total_error"], own["error"])
            panel.errorbar(own["method"], own["value"], errors, fmt="o", ms=4, label="Fit")
            if not np.isnan(own["truth"][0]):
                panel.axhline(own["truth"][0], color="k", lw=0.8, ls="--", label="Truth")
            panel.margins(x=0.25)


def draw_label_density(path: Path, columns: Columns, label: Label) -> None:
    count = int(columns["component"].max())
    with figure(path, max(5.5, 3.2 * count), 3.4) as drawing:
        for component in range(1, count + 1):
            panel = plot_label_density(columns, label, drawing.add_subplot(1, count, component), component)
        drawing.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def plot_label_density(columns: Columns, label: Label, axes: Axes, component: int = 1) -> Axes:
    """Draw the labels' density with no shape assumed, and the fit. A vector's components count from 1."""
    count = int(columns["component"].max())
    if not 1 <= component <= count:
        raise InputError(f"component: the label has {count}, counted from 1")
    own = {key: columns[key][columns["component"] == component] for key in columns}
    if label.kind == "class":
        axes.errorbar(label.classes, own["density"], own["error"], fmt="o", label="No shape assumed")
        axes.plot(label.classes, own["fitted"], "_", color=COLOURS[1], ms=24, label="Fit")
        axes.margins(x=0.2)
    else:
        _draw_band(axes, own, label.radians_per_unit)
    name = label.columns[component - 1] if len(label.columns) == count else f"{label.columns[0]} {component}"
    axes.set(xlabel=name, ylabel="Share" if label.kind == "class" else "Density", ylim=(0, None))
    return axes


def _draw_band(panel: Any, columns: Columns, unit: float) -> None:
    middles = (columns["low"] + columns["high"]) / 2 / unit
    density, error = columns["density"] * unit, columns["error"] * unit
    panel.plot(middles, density, lw=1.2, color=COLOURS[0], label="No shape assumed")
    for errors, opacity, name in ((1, 0.3, "68%"), (1.96, 0.15, "95%")):
        ends = density - errors * error, density + errors * error
        panel.fill_between(middles, *ends, color=COLOURS[0], alpha=opacity, lw=0, label=name)
    panel.plot(middles, columns["fitted"] * unit, lw=1.5, color=COLOURS[1], label="Fit")


def draw_lambda_scan(path: Path, columns: Columns, best: float | None) -> None:
    with _panel_per_parameter(path, columns) as panels:
        for panel, own in panels:
            lambdas, bias, deviation = own["lambda"], np.abs(own["bias"]), np.sqrt(own["variance"])
            panel.plot(lambdas, bias, ".-", lw=1, label="|Bias|")
            panel.plot(lambdas, deviation, ".-", lw=1, label="√Variance")
            panel.plot(lambdas, np.hypot(bias, deviation), "k", lw=1, label="Together")
            panel.axvline(best, color="0.4", lw=0.8, ls=":", label="Best λ")
            panel.set(xlabel="λ", ylim=(0, None))


@contextmanager
def _panel_per_parameter(path: Path, columns: Columns) -> Iterator[list[tuple[Any, Columns]]]:
    names = list(dict.fromkeys(columns["parameter"]))
    across = min(max(len(names), 1), 3)
    down = -(-len(names) // across)
    with figure(path, max(4.5, 2.7 * across), 0.5 + 2.3 * down) as drawing:
        panels: list[tuple[Any, Columns]] = []
        for place, name in enumerate(names, 1):
            own = {key: values[columns["parameter"] == name] for key, values in columns.items()}
            panels.append((drawing.add_subplot(down, across, place, title=name), own))
        yield panels
        if panels:
            drawing.legend(*panels[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
