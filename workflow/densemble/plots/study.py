"""The polarimetry study's plots, and members' training curves. Each `plot_` takes axes and returns them."""

import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from densemble.plots.style import figure
from densemble.polarimetry.merit.diagnostics import Profile


@dataclass(frozen=True)
class LambdaScans:
    """A spectrum's (λ, figure of merit) for each method with a λ, and the level of some without."""

    curves: Mapping[str, tuple[np.ndarray, np.ndarray]]
    levels: Mapping[str, float]


def plot_lambdas(axes: Axes, scans: LambdaScans) -> Axes:
    """The figure of merit against λ, with each method's best λ marked."""
    for name, (lambdas, fom) in scans.curves.items():
        best = [int(np.nan_to_num(fom, nan=np.inf).argmin())]
        axes.plot(lambdas, fom, "-o", markevery=best, ms=4, lw=1.2, label=name)
    for index, (name, level) in enumerate(scans.levels.items()):
        axes.axhline(level, color="0.3", lw=0.8, ls=("-", "--", ":", "-.")[index % 4], label=name)
    shown = np.array([*scans.levels.values(), *(fom[0] for _, fom in scans.curves.values())])
    # A large λ can be many times worse, which would flatten all that matters.
    if np.isfinite(shown).any():
        lowest = np.nanmin(np.concatenate([shown, *(fom for _, fom in scans.curves.values())]))
        axes.set_ylim(0.97 * lowest, 1.04 * np.nanmax(shown))
    axes.set(xlabel="λ", ylabel="Analytic figure of merit")
    return axes


def plot_angles(axes: Axes, edges: np.ndarray, angle: float, densities: Mapping[str, np.ndarray]) -> Axes:
    """Each method's density of angles, beside that of light fully polarized at `angle`. All in radians."""
    fine = np.linspace(edges[0], edges[-1], 181)
    axes.plot(np.degrees(fine), (1 + np.cos(2 * (fine - angle))) / np.pi, "k", lw=1, label="True density")
    for name, density in densities.items():
        axes.stairs(density, np.degrees(edges), baseline=None, lw=1.1, label=name)
    axes.set(xticks=np.arange(-90, 91, 45), xlim=(-90, 90), ylim=(0, None))
    axes.set(xlabel="Emission angle (°)", ylabel="Density (per rad)")
    return axes


def plot_modulation(axes: Axes, profiles: Mapping[str, Profile], with_efficiency: bool = False) -> Axes:
    """Each method's modulation factor against energy, or that times √(Neff/N)."""
    for name, profile in profiles.items():
        factor = np.sqrt(profile.efficiency) if with_efficiency else 1
        modulation, error = factor * profile.modulation, factor * profile.error
        axes.errorbar(profile.at, modulation, error, fmt=".-", lw=1, label=name)
    axes.set(xlabel="True energy (keV)", ylabel="µ √(Neff/N)" if with_efficiency else "Modulation factor µ")
    return axes


def plot_calibration(axes: Axes, profiles: Mapping[str, Profile]) -> Axes:
    """The agreement with the truth that each ensemble reaches, against the one that it predicts."""
    axes.plot([0, 1], [0, 1], "k", lw=0.8, label="Calibrated")
    for name, profile in profiles.items():
        axes.errorbar(profile.at, profile.modulation, profile.error, fmt="o", ms=3, lw=1, label=name)
    axes.set(xlabel="Predicted |m|", ylabel="Mean cos 2(reconstructed − true)")
    axes.legend()
    return axes


def plot_uncertainties(axes: Axes, edges: np.ndarray, shares: Mapping[str, np.ndarray]) -> Axes:
    """A histogram of each kind of σ."""
    for name, share in shares.items():
        axes.stairs(share, edges, lw=1.1, label=name)
    axes.set(xscale="log", xlabel="Predicted σ", ylabel="Share of events")
    if shares:
        axes.legend(loc="upper left")
    return axes


def plot_ensemble_sizes(axes: Axes, curve: Mapping[str, np.ndarray]) -> Axes:
    """The figure of merit against the number of members, from the columns of `merit_by_size`."""
    members, fom, spread = curve["members"], curve["fom_analytic"], curve["fom_spread"]
    axes.plot(members, fom, "-o", ms=2.5, lw=1.2, label="Exact likelihood, mean of random ensembles")
    axes.fill_between(members, fom - spread, fom + spread, alpha=0.25, lw=0, label="Their spread")
    axes.locator_params("x", integer=True)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set(xlabel="Members", ylabel="Analytic figure of merit")
    return axes


def plot_training(axes: Sequence[Axes], histories: Iterable[Mapping[str, np.ndarray]]) -> Sequence[Axes]:
    """Members' losses on the first of two axes, and their validation errors on the second."""
    losses, errors = axes
    for history in histories:
        # The untrained network's loss would squash the rest of the curve.
        after = {key: values[1:] for key, values in history.items()}
        losses.plot(after["step"], after["training_loss"], "C1--", lw=0.8)
        losses.plot(after["step"], after["validation_loss"], "C0.-", lw=0.8, ms=3)
        errors.plot(after["step"], after["validation_error"], "C0.-", lw=0.8, ms=3)
    errors.set_xlabel("Step")
    return axes


def draw_training(path: Path, histories: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Members whose names differ only in a final number share a column, since they share a loss."""
    groups: dict[str, list[Mapping[str, np.ndarray]]] = {}
    for name, history in histories.items():
        groups.setdefault(name.rstrip(string.digits).rstrip("-_") or name, []).append(history)
    with figure(path, max(4.0, 2.5 * len(groups)), 4.2) as drawing:
        panels = drawing.subplots(2, len(groups), sharex="col", sharey="none", squeeze=False)
        for column, (name, members) in zip(panels.T, groups.items(), strict=True):
            plot_training(column, members)[0].set_title(f"{name} ({len(members)})")
        panels[0, 0].legend(panels[0, 0].lines[:2], ["Training", "Validation"])
        panels[0, 0].set_ylabel("Loss")
        panels[1, 0].set_ylabel("Validation error")


@contextmanager
def panel_per_spectrum(path: Path, names: Sequence[str]) -> Iterator[list[Axes]]:
    """Yield axes for each name. They are then given one legend and one pair of labels, and saved."""
    columns = min(len(names), 3)
    rows = -(-len(names) // columns)
    with figure(path, 7.0, 1.0 + 2.0 * rows) as drawing:
        panels = [
            drawing.add_subplot(rows, columns, place, title=name) for place, name in enumerate(names, 1)
        ]
        yield panels
        drawing.supxlabel(panels[0].get_xlabel(), size="medium")
        drawing.supylabel(panels[0].get_ylabel(), size="medium")
        drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        for panel in panels:
            panel.set(xlabel="", ylabel="")
