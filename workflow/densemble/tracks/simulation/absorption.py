"""Where a photon is absorbed, by which shell, and the electrons that come out."""

import math

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.lattice import GAS_BOTTOM, GAS_TOP
from densemble.tracks.simulation.materials import (
    ALUMINIUM,
    AUGER_ENERGY,
    AUGER_YIELD,
    BERYLLIUM,
    BINDING,
    BOUNDARIES,
    CASCADE_ENERGY,
    COPPER,
    ELECTRON_MASS,
    GAS,
    LAYER,
    RANGE,
    Tables,
)
from densemble.tracks.simulation.transport import energy_bin, push


@compiled()
def choose_site(
    energy: float, density: float, wall_conversions: float, tables: Tables, rng: np.random.Generator
) -> tuple[int, float]:
    """The absorbing shell and the height, among the places from which an electron could reach the gas."""
    at = energy_bin(energy)
    shells, absorption = tables.shells, tables.absorption[at]
    coefficient = np.zeros(4)
    for shell in range(len(shells)):
        coefficient[int(shells[shell, LAYER])] += absorption[shell]
    thickness = np.zeros(4)
    thickness[GAS] = (GAS_TOP - GAS_BOTTOM) * density
    if wall_conversions:
        thickness[COPPER] = tables.electrons[COPPER, at, RANGE]
        thickness[ALUMINIUM] = BOUNDARIES[BERYLLIUM] - GAS_TOP
        thickness[BERYLLIUM] = tables.electrons[BERYLLIUM, at, RANGE]

    absorbed, arriving = np.zeros(4), 1.0
    for layer in range(BERYLLIUM, COPPER - 1, -1):
        absorbed[layer] = -arriving * math.expm1(-coefficient[layer] * thickness[layer])
        arriving -= absorbed[layer]
        if layer != GAS:
            absorbed[layer] *= wall_conversions
    layer = _pick(absorbed, rng)

    optical_depth = coefficient[layer] * thickness[layer]
    depth = -math.log1p(rng.random() * math.expm1(-optical_depth)) / coefficient[layer]
    top = BOUNDARIES[layer] + thickness[layer] if layer == BERYLLIUM else BOUNDARIES[layer + 1]
    shell = _pick(absorption * (shells[:, LAYER] == layer), rng)
    return shell, top - (depth / density if layer == GAS else depth)


@compiled()
def emit_electrons(
    energy: float,
    phi: float,
    place: tuple[float, float, float],
    shell: np.ndarray,
    stack: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Put the photoelectron and Auger electrons on `stack`; return how many, and the first's polar angle."""
    layer = int(shell[LAYER])
    kinetic = max(energy - shell[BINDING], 0.0)
    w = -_forward_cosine(kinetic, rng)
    waiting = push(stack, 0, kinetic, layer, place, _heading(w, phi))
    if shell[BINDING] > 0:
        # After fluorescence, whose photon escapes, one hole is left in the next shell; otherwise two are.
        auger = rng.random() < shell[AUGER_YIELD]
        cascade = shell[CASCADE_ENERGY]
        for released in (cascade, auger * cascade, auger * shell[AUGER_ENERGY]):
            if released > 0:
                heading = _heading(rng.uniform(-1, 1), rng.uniform(-math.pi, math.pi))
                waiting = push(stack, waiting, released, layer, place, heading)
        if auger and layer == GAS:
            # What the ion keeps is given up on the spot.
            waiting = push(
                stack, waiting, shell[BINDING] - shell[AUGER_ENERGY], layer, place, (1.0, 0.0, 0.0)
            )
    return waiting, math.acos(w)


@compiled()
def _forward_cosine(kinetic: float, rng: np.random.Generator) -> float:
    """Draw cos θ about the photon's direction, from sin²θ / (1 - β cos θ)⁴."""
    beta = math.sqrt(kinetic * (kinetic + 2 * ELECTRON_MASS)) / (kinetic + ELECTRON_MASS)
    # That law is a dipole's sin²θ seen after aberration, and the median of three uniforms is a dipole's.
    a, b, c = rng.random(), rng.random(), rng.random()
    cosine = 2 * max(min(a, b), min(max(a, b), c)) - 1
    return (cosine + beta) / (1 + beta * cosine)


@compiled()
def _heading(w: float, phi: float) -> tuple[float, float, float]:
    sine = math.sqrt(1 - w * w)
    return sine * math.cos(phi), sine * math.sin(phi), w


@compiled()
def _pick(weights: np.ndarray, rng: np.random.Generator) -> int:
    left = (1 - rng.random()) * weights.sum()
    for index in range(len(weights)):
        left -= weights[index]
        if left <= 0:
            return index
    return int(weights.argmax())
