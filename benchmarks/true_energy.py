"""`densemble polarization` in bins of measured and of true energy, for a source that changes with energy.

The tracks come from the full simulator and are read by the bundled model. A pull is the distance of (q, u)
from the bin's true mean in statistical errors: typically 1.2, and above 3 once in a hundred times.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks._polarimeter import EDGES, bin_truth, source_stokes
from benchmarks._timing import time_command
from densemble.tracks.files import write_tracks
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate, simulation_provenance

_SIMULATED = 1_200_000


def _write_source(path):
    """Thin an unpolarized source down to the polarized one, and return the true energies that are kept."""
    settings = Source(power_law=1, band=(1.5, 10)), Detector(), _SIMULATED, 0
    rng, energies = np.random.default_rng(0), []

    def blocks():
        for tracks in simulate(*settings):
            energy, phi = tracks.events["true_energy"], tracks.events["true_phi"]
            kept = 2 * rng.random(len(phi)) < 1 + (source_stokes(energy) * np.exp(-2j * phi)).real
            energies.append(energy[kept])
            yield tracks.take(np.flatnonzero(kept))

    write_tracks(path, blocks(), simulation_provenance(*settings))
    return np.concatenate(energies)


def _described(name, found, truth):
    miss = np.array([found["q"] - truth.real, found["u"] - truth.imag])
    return {
        f"{name}: degree": f"{found['degree']:.3f} ± {found['degree_error']:.3f}",
        f"{name}: angle": f"{found['angle_deg'] % 180:.1f} ± {found['angle_error_deg']:.1f}",
        f"{name}: pull": np.sqrt(miss @ np.linalg.solve(found["covariance"], miss)),
    }


def run():
    edges = ",".join(map(str, EDGES))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tracks.parquet")
        truths = bin_truth(_write_source(path))
        timing = time_command(
            "polarization", path, "--energy-bins", edges, "--true-energy-bins", edges, "--json"
        )
    result = json.loads(timing.result)
    return [
        {"keV": f"{low:g} to {high:g}", "degree": abs(truth), "angle": np.degrees(np.angle(truth)) / 2}
        | _described("measured", measured, truth)
        | _described("unfolded", unfolded, truth)
        for low, high, truth, measured, unfolded in zip(
            EDGES[:-1], EDGES[1:], truths, result["bins"], result["true_energy"]["bins"], strict=True
        )
    ]
