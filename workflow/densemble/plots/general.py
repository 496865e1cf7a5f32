"""The figures of the general study, with a panel for each parameter."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from densemble.plots.style import figure

Columns = Mapping[str, np.ndarray]


def plot_parameters(path: Path, columns: Columns) -> None:
    with _panel_per_parameter(path, columns) as panels:
        for panel, own in panels:
            panel.errorbar(own["method"], own["value"], own["error"], fmt="o", ms=4, label="Fit")
            if not np.isnan(own["truth"][0]):
                panel.axhline(own["truth"][0], color="k", lw=0.8, ls="--", label="Truth")
            panel.margins(x=0.25)


def plot_lambda_scan(path: Path, columns: Columns, best: float | None) -> None:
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
