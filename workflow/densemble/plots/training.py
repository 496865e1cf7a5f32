"""Members' training curves."""

import string
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from densemble.plots.style import figure


def plot_training(path: Path, histories: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Members whose names differ only in a final number share a column, since they share a loss."""
    groups: dict[str, list[Mapping[str, np.ndarray]]] = {}
    for name, history in histories.items():
        groups.setdefault(name.rstrip(string.digits).rstrip("-_") or name, []).append(history)
    with figure(path, max(4.0, 2.5 * len(groups)), 4.2) as drawing:
        panels = drawing.subplots(2, len(groups), sharex="col", sharey="none", squeeze=False)
        for (losses, errors), (name, members) in zip(panels.T, groups.items(), strict=True):
            for history in members:
                # The untrained network's loss would squash the rest of the curve.
                after = {key: values[1:] for key, values in history.items()}
                lines = losses.plot(after["step"], after["training_loss"], "C1--", lw=0.8)
                lines += losses.plot(after["step"], after["validation_loss"], "C0.-", lw=0.8, ms=3)
                errors.plot(after["step"], after["validation_error"], "C0.-", lw=0.8, ms=3)
            losses.set_title(f"{name} ({len(members)})")
            errors.set_xlabel("Step")
        panels[0, 0].legend(lines, ["Training", "Validation"])
        panels[0, 0].set_ylabel("Loss")
        panels[1, 0].set_ylabel("Validation error")
