"""The figures of the polarimetry study."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from densemble.plots.style import figure
from densemble.polarimetry.merit.diagnostics import Profile


@dataclass(frozen=True)
class LambdaScans:
    """A spectrum's (λ, figure of merit) for each method with a λ, and the level of some without."""

    curves: Mapping[str, tuple[np.ndarray, np.ndarray]]
    levels: Mapping[str, float]


def plot_lambdas(path: Path, spectra: Mapping[str, LambdaScans]) -> None:
    with _panel_per_spectrum(path, list(spectra), "λ", "Analytic figure of merit") as panels:
        for panel, scans in zip(panels, spectra.values(), strict=True):
            for name, (lambdas, fom) in scans.curves.items():
                best = [int(np.nan_to_num(fom, nan=np.inf).argmin())]
                panel.plot(lambdas, fom, "-o", markevery=best, ms=4, lw=1.2, label=name)
            for index, (name, level) in enumerate(scans.levels.items()):
                panel.axhline(level, color="0.3", lw=0.8, ls=("-", "--", ":", "-.")[index % 4], label=name)
            shown = np.array([*scans.levels.values(), *(fom[0] for _, fom in scans.curves.values())])
            # A large λ can be many times worse, which would flatten all that matters.
            if np.isfinite(shown).any():
                lowest = np.nanmin(np.concatenate([shown, *(fom for _, fom in scans.curves.values())]))
                panel.set_ylim(0.97 * lowest, 1.04 * np.nanmax(shown))


def plot_angles(
    path: Path, edges: np.ndarray, spectra: Mapping[str, tuple[float, Mapping[str, np.ndarray]]]
) -> None:
    """`spectra` has the polarization angle and each method's density, all in radians."""
    fine = np.linspace(edges[0], edges[-1], 181)
    with _panel_per_spectrum(path, list(spectra), "Emission angle (°)", "Density (per rad)") as panels:
        for panel, (angle, densities) in zip(panels, spectra.values(), strict=True):
            panel.plot(
                np.degrees(fine), (1 + np.cos(2 * (fine - angle))) / np.pi, "k", lw=1, label="True density"
            )
            for name, density in densities.items():
                panel.stairs(density, np.degrees(edges), baseline=None, lw=1.1, label=name)
            panel.set(xticks=np.arange(-90, 91, 45), xlim=(-90, 90), ylim=(0, None))


def plot_modulation(path: Path, profiles: Mapping[str, Profile]) -> None:
    with figure(path, 7.0, 3.3) as drawing:
        left, right = drawing.subplots(1, 2, sharey=True)
        for name, profile in profiles.items():
            for panel, factor in ((left, 1), (right, np.sqrt(profile.efficiency))):
                panel.errorbar(
                    profile.at,
                    factor * profile.modulation,
                    factor * profile.error,
                    fmt=".-",
                    lw=1,
                    label=name,
                )
        left.set(xlabel="True energy (keV)", ylabel="Modulation factor µ")
        right.set(xlabel="True energy (keV)", ylabel="µ √(Neff/N)")
        drawing.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=2)


def plot_calibration(
    path: Path, profiles: Mapping[str, Profile], edges: np.ndarray, shares: Mapping[str, np.ndarray]
) -> None:
    with figure(path, 7.0, 3.3) as drawing:
        left, right = drawing.subplots(1, 2)
        left.plot([0, 1], [0, 1], "k", lw=0.8, label="Calibrated")
        for name, profile in profiles.items():
            left.errorbar(profile.at, profile.modulation, profile.error, fmt="o", ms=3, lw=1, label=name)
        left.set(xlabel="Predicted |m|", ylabel="Mean cos 2(reconstructed − true)")
        left.legend()
        for name, share in shares.items():
            right.stairs(share, edges, lw=1.1, label=name)
        right.set(xscale="log", xlabel="Predicted σ", ylabel="Share of events")
        if shares:
            right.legend(loc="upper left")


def plot_ensemble_sizes(path: Path, spectra: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """`spectra` has the columns of `merit_by_size`."""
    with _panel_per_spectrum(path, list(spectra), "Members", "Analytic figure of merit") as panels:
        for panel, curve in zip(panels, spectra.values(), strict=True):
            members, fom, spread = curve["members"], curve["fom_analytic"], curve["fom_spread"]
            panel.plot(members, fom, "-o", ms=2.5, lw=1.2, label="Exact likelihood, mean of random ensembles")
            panel.fill_between(members, fom - spread, fom + spread, alpha=0.25, lw=0, label="Their spread")
            panel.locator_params("x", integer=True)
            panel.ticklabel_format(axis="y", useOffset=False)


@contextmanager
def _panel_per_spectrum(path: Path, names: list[str], x_label: str, y_label: str) -> Iterator[list[Any]]:
    columns = min(len(names), 3)
    rows = -(-len(names) // columns)
    with figure(path, 7.0, 1.0 + 2.0 * rows) as drawing:
        panels = [
            drawing.add_subplot(rows, columns, place, title=name) for place, name in enumerate(names, 1)
        ]
        yield panels
        drawing.supxlabel(x_label, size="medium")
        drawing.supylabel(y_label, size="medium")
        drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
