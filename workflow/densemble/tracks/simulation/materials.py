"""The detector's layers, and tables of how photons and electrons interact in each. Units are keV and mm."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import xraydb

from densemble.tracks.lattice import GAS_BOTTOM, GAS_TOP
from densemble.tracks.simulation.settings import MAX_ENERGY

ELECTRON_MASS = 510.999
NOMINAL_PRESSURE = 645.0  # mbar
# Electrons below this are not followed, and collisions that transfer less count as continuous loss.
CUTOFF = 0.1

# The layers from the bottom up, and the heights between which each lies.
COPPER, GAS, ALUMINIUM, BERYLLIUM = range(4)
BOUNDARIES = (-np.inf, GAS_BOTTOM, GAS_TOP, GAS_TOP + 53e-6, np.inf)

# Tables are evenly spaced in √E, which is cheap to look up and fine where cross sections change fast.
BINS_PER_ROOT_KEV = 512
_ENERGIES = (
    np.maximum(
        (np.arange(int(MAX_ENERGY**0.5 * BINS_PER_ROOT_KEV) + 2) + 0.5) / BINS_PER_ROOT_KEV, CUTOFF**0.5
    )
    ** 2
)
FREE_PATH, STOPPING, SCREENING, KNOCK_ON_SHARE, RANGE = range(5)
LAYER, BINDING, AUGER_ENERGY, AUGER_YIELD, CASCADE_ENERGY = range(5)


@dataclass(frozen=True)
class _Material:
    atoms: dict[str, int]
    density: float  # g/cm³
    excitation: float  # mean excitation energy
    softening: float = 0.85  # Joy and Luo's k, which keeps the stopping power up at low energies


_MATERIALS = (
    _Material({"Cu": 1}, 8.96, 0.322),
    # The gas's two stopping parameters are fitted to the track lengths of Geant4 lines from 2.7 to 8 keV.
    _Material({"C": 2, "H": 6, "O": 1}, 1.2454e-3, 0.057, softening=4.5),
    _Material({"Al": 1}, 2.699, 0.166),
    _Material({"Be": 1}, 1.848, 0.0637),
)

# Each element's shells, inner first: the edges that make it up, the energy of its Auger electron, and that of
# the two further Auger electrons from the holes which the first one leaves.
_SHELLS = {
    "Cu": ((("K",), 7.04, 0.92), (("L1", "L2", "L3"), 0.92, 0.0)),
    "C": ((("K",), 0.25, 0.0),),
    "O": ((("K",), 0.50, 0.0),),
    # With aluminium's 1.39 keV Auger electron the window's share is up to twice the mission's figure.
    "Al": ((("K",), 0.0, 0.0),),
    "Be": ((("K",), 0.10, 0.0),),
}


class Tables(NamedTuple):
    electrons: np.ndarray  # layer, energy bin, quantity (FREE_PATH ...); the gas at its nominal pressure
    shells: np.ndarray  # shell, quantity (LAYER ...)
    absorption: np.ndarray  # energy bin, shell: photoabsorptions per mm


@cache
def interaction_tables() -> Tables:
    shells, absorption = [], []
    for layer, material in enumerate(_MATERIALS):
        for element, density in _partial_densities(material).items():
            if element in _SHELLS:
                for shell, cross_section in _shell_cross_sections(element):
                    shells.append((layer, *shell))
                    absorption.append(cross_section * density / 10)
    electrons = np.stack([_electron_table(material) for material in _MATERIALS])
    return Tables(electrons, np.array(shells), np.stack(absorption, axis=1))


def _partial_densities(material: _Material) -> dict[str, float]:
    masses = {element: count * xraydb.atomic_mass(element) for element, count in material.atoms.items()}
    return {element: material.density * mass / sum(masses.values()) for element, mass in masses.items()}


def _shell_cross_sections(element: str) -> list[tuple[tuple[float, ...], np.ndarray]]:
    """Share the photoabsorption (cm²/g) among shells by their edges' jumps; the rest is outer shells'."""
    coarse = np.geomspace(0.9, 1.01 * MAX_ENERGY, 60)
    edges = xraydb.xray_edges(element)
    steps = [edge.energy / 1000 * side for edge in edges.values() for side in (0.999, 1.001)]
    knots = np.union1d(coarse, [step for step in steps if step > coarse[0]])
    left = np.exp(
        np.interp(np.log(_ENERGIES), np.log(knots), np.log(xraydb.mu_elam(element, 1000 * knots, "photo")))
    )
    shells: list[tuple[tuple[float, ...], np.ndarray]] = []
    for names, auger, cascade in _SHELLS[element]:
        edge = edges[names[-1]]
        jump = np.prod([edges[name].jump_ratio for name in names])
        share = left * (1 - 1 / jump) * (edge.energy / 1000 < _ENERGIES)
        shells.append(((edge.energy / 1000, auger, 1 - edge.fyield, cascade), share))
        left = left - share
    return [*shells, ((0.0, 0.0, 0.0, 0.0), left)]


def _electron_table(material: _Material) -> np.ndarray:
    """Screened Rutherford scattering, and Joy and Luo's stopping power split into soft and hard losses."""
    energy = _ENERGIES
    momentum2 = energy * (energy + 2 * ELECTRON_MASS)
    beta2 = momentum2 / (energy + ELECTRON_MASS) ** 2
    elastic, tail, coulomb = np.zeros_like(energy), np.zeros_like(energy), 0.0
    for element, density in _partial_densities(material).items():
        z = xraydb.atomic_number(element)
        # π e⁴ times the number of electrons per volume, in keV²/mm.
        strength = 3923 * density * z / xraydb.atomic_mass(element)
        # Molière's screening angle for the Thomas-Fermi radius, in the Born approximation.
        screening = 4.435 * z ** (2 / 3) / momentum2 * 1.13
        rate = strength * z / (momentum2 * beta2 * screening * (1 + screening))
        elastic += rate
        tail += rate * screening
        coulomb += strength
    excitation = material.excitation
    stopping = 2 * coulomb / energy * np.log(1.166 * (energy + material.softening * excitation) / excitation)
    most = np.maximum(energy / 2, CUTOFF)
    knock_on = coulomb / energy * (1 / CUTOFF - 1 / most)
    soft = stopping - coulomb / energy * np.log(most / CUTOFF)
    path = np.cumsum(np.gradient(energy) / stopping) + CUTOFF / stopping[0]
    total = elastic + knock_on
    return np.stack([1 / total, soft, tail / elastic, knock_on / total, path], axis=1)
