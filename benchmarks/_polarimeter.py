"""A polarimeter reduced to its energy smearing and modulation, and a source that changes with energy."""

import numpy as np

from densemble.polarimetry.calibration.response import Response

EDGES = (2.0, 3.0, 4.0, 6.0, 8.0)
_LOW, _HIGH = 1.5, 10.0


def source_stokes(energy):
    """q + iu of a source whose degree goes from 30% to 90%, and angle from 0 to 90°, over 2 to 8 keV."""
    along = np.clip((energy - 2) / 6, -0.1, 1.1)
    return (0.3 + 0.6 * along) * np.exp(1j * np.pi * along)


def bin_truth(true_energy, stokes=source_stokes, edges=EDGES):
    cell = np.digitize(true_energy, edges) - 1
    return np.array([stokes(true_energy[cell == index]).mean() for index in range(len(edges) - 1)])


def detect(rng, events, index, stokes=None):
    """Events from a power law of photon `index`; a fifth of them lose part of their charge."""
    power = 1 - index
    energy = (_LOW**power + rng.random(events) * (_HIGH**power - _LOW**power)) ** (1 / power)
    true_phi = rng.uniform(0, np.pi, events)
    if stokes:
        # Mirroring a share of the angles gives the density 1 + p cos 2(φ − φ₀) with no event rejected.
        turn = rng.random(events) < -(stokes(energy) * np.exp(-2j * true_phi)).real
        true_phi += turn * np.pi / 2
    weight = np.clip(0.8 * np.tanh((energy - 1.2) / 3) * rng.uniform(0.4, 1.3, events), 0, 0.98)
    partial = np.where(rng.random(events) < 0.2, rng.uniform(0.4, 1, events), 1)
    return {
        "true_energy": energy,
        "energy": energy * partial + rng.normal(0, 0.16 * np.sqrt(energy)),
        "true_phi": true_phi,
        "phi": true_phi + rng.normal(0, np.sqrt(-np.log(weight) / 2)),
        "weight": weight,
        "p_gas": np.ones(events),
    }


def response(rng, events):
    simulated = detect(rng, events, 0.5)
    return Response.tabulate(simulated, simulated["energy"], np.ones(events, bool), 0.1)


def weighted_stokes(events):
    return 2 * events["weight"] * np.exp(2j * events["phi"])
