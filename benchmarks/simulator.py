"""The simulator against the mission's calibration and Geant4, and its speed.

`python -m benchmarks.simulator FIGURE` also draws the comparison.
"""

import sys
from collections import deque
from functools import cache
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks._detector_reference import GEANT4, MISSION, simulate_line, summarise
from benchmarks._timing import reference_data, time_call
from densemble.plots.style import COLOURS, figure
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import read_tracks
from densemble.tracks.moments import analyse_moments
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate

CLOCK = "CPU seconds on one thread"
TIMED = ("case", "tracks/s")
EVENTS, SEED = 150_000, 2027
PANELS = [
    ("Mission", "Modulation factor", {"mu": "plain", "mu_weighted": "weighted"}),
    ("Mission", "Share of conversions", {"window_share": "window", "gem_share": "GEM"}),
    ("Mission", "Neff / N", {"neff_share": "weighted"}),
    ("Geant4", "Modulation factor", {"mu": "plain", "mu_weighted": "weighted", "mu_first": "first pass"}),
    ("Geant4", "Median pixels", {"pixels": "cluster"}),
    ("Geant4", "Charge resolution", {"fwhm": "FWHM"}),
]


@cache
def comparison():
    """For each reference and energy, our values and theirs."""
    geant4 = dict(GEANT4)
    if folder := reference_data():
        for energy, quoted in GEANT4.items():
            measured = summarise(read_tracks(folder / "geant4" / f"line_{energy}keV.fits.gz"))
            geant4[energy] = quoted | {name: measured[name] for name in ("charge", "length_um", "width_um")}
    return {
        name: {
            energy: (summarise(simulate_line(energy, EVENTS, SEED, gas_only=name == "Geant4")), theirs)
            for energy, theirs in table.items()
        }
        for name, table in {"Mission": MISSION, "Geant4": geant4}.items()
    }


def speed():
    def in_memory(events):
        deque(simulate(Source(power_law=2), Detector(), events, SEED, threads=1), maxlen=0)

    in_memory(10)
    rate = 100_000 / time_call(lambda: in_memory(100_000)).cpu
    return [{"case": "a power law of index 2, in memory", "tracks/s": f"{rate:,.0f}"}]


def validation():
    return [
        {
            "case": f"{name}, {energy} keV",
            "quantity": key,
            "ours": f"{ours[key]:.5g}",
            "reference": f"{value:.5g}",
        }
        for name, table in comparison().items()
        for energy, (ours, theirs) in table.items()
        for key, value in theirs.items()
    ]


def false_modulation(events=2_000_000):
    """Stokes q and u of the moments' angles for unpolarized light, at an energy where tracks are round."""
    blocks = simulate(Source(energy=2.5), Detector(), events, SEED)
    analysed = (analyse_moments(main_clusters(block)) for block in blocks)
    stokes = 2 * np.exp(2j * np.concatenate([each.phi[each.flag == 0] for each in analysed])).mean()
    found = f"{stokes.real:.4f}, {stokes.imag:.4f} ± {(2 / events) ** 0.5:.4f}"
    return [{"case": "unpolarized, 2.5 keV", "quantity": "q, u", "ours": found, "reference": "0"}]


def run():
    return validation() + false_modulation() + speed()


def draw(path):
    with figure(path, 8, 5) as drawing:
        for axes, (name, title, curves) in zip(drawing.subplots(2, 3).flat, PANELS, strict=True):
            table = comparison()[name]
            for colour, (key, label) in zip(COLOURS, curves.items(), strict=False):
                axes.plot(list(table), [ours[key] for ours, _ in table.values()], color=colour, label=label)
                axes.plot(
                    list(table), [theirs[key] for _, theirs in table.values()], "o", color=colour, mfc="white"
                )
            axes.set(
                xlabel="Energy (keV)", ylabel=title, title=name if name == "Mission" else "Geant4, gas only"
            )
            if len(curves) > 1:
                axes.set_ylim(bottom=0)
                axes.legend()
        drawing.suptitle("Lines: densemble's simulator. Circles: the reference.", fontsize=9)


if __name__ == "__main__":
    draw(Path(sys.argv[1]))
    print(tabulate(validation(), headers="keys", tablefmt="github"))
