"""Electrons followed collision by collision through the layers, and the ion pairs they leave in the gas."""

import math

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.lattice import GAS_BOTTOM, GAS_TOP
from densemble.tracks.simulation.materials import (
    BINS_PER_ROOT_KEV,
    BOUNDARIES,
    CUTOFF,
    FREE_PATH,
    GAS,
    KNOCK_ON_SHARE,
    RANGE,
    SCREENING,
    STOPPING,
)
from densemble.tracks.simulation.settings import MAX_ENERGY

PAIR_ENERGY = 0.02457  # keV
FANO = 0.25
# Every waiting electron carries at least CUTOFF, and the number of pairs never strays far from its mean.
MAX_ELECTRONS = int(MAX_ENERGY / CUTOFF) + 8
MAX_PAIRS = int(2 * MAX_ENERGY / PAIR_ENERGY)


@compiled(inline="always")
def energy_bin(energy: float) -> int:
    return int(math.sqrt(energy) * BINS_PER_ROOT_KEV)


@compiled(inline="always")
def push(
    stack: np.ndarray,
    waiting: int,
    energy: float,
    layer: int,
    place: tuple[float, float, float],
    heading: tuple[float, float, float],
) -> int:
    """Add an electron to those that wait to be followed, and return their new number."""
    stack[waiting, 0], stack[waiting, 1] = energy, layer
    stack[waiting, 2], stack[waiting, 3], stack[waiting, 4] = place
    stack[waiting, 5], stack[waiting, 6], stack[waiting, 7] = heading
    return waiting + 1


@compiled(fastmath={"contract", "arcp", "reassoc"})
def ionize(
    stack: np.ndarray,
    waiting: int,
    density: float,
    table: np.ndarray,
    pairs: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Follow the waiting electrons to rest; write where each ion pair arises, and return their number.

    `density` is the gas's, over its nominal value.
    """
    count = 0
    # Pairs are a renewal process in deposited energy, whose spacing sets the Fano factor.
    to_next_pair = rng.random() * (1 + FANO) * PAIR_ENERGY
    while waiting:
        waiting -= 1
        energy, layer = stack[waiting, 0], int(stack[waiting, 1])
        x, y, z = stack[waiting, 2], stack[waiting, 3], stack[waiting, 4]
        u, v, w = stack[waiting, 5], stack[waiting, 6], stack[waiting, 7]
        while energy > 0:
            at = energy_bin(energy)
            if layer != GAS and (
                energy <= CUTOFF or table[layer, at, RANGE] < max(GAS_BOTTOM - z, z - GAS_TOP)
            ):
                break
            stretch = 1 / density if layer == GAS else 1.0
            step = rng.standard_exponential() * table[layer, at, FREE_PATH] * stretch
            crossing = 0
            if not BOUNDARIES[layer] <= z + step * w <= BOUNDARIES[layer + 1]:
                crossing = 1 if w > 0 else -1
                step = (BOUNDARIES[layer + (w > 0)] - z) / w
            loss = step * table[layer, at, STOPPING] / stretch
            if loss >= energy or energy <= CUTOFF:
                step, loss = step * min(energy / max(loss, 1e-12), 1.0), energy

            if layer == GAS:
                while to_next_pair < loss and count < len(pairs):
                    along = step * to_next_pair / loss
                    pairs[count, 0], pairs[count, 1] = x + along * u, y + along * v
                    pairs[count, 2] = min(max(z + along * w, GAS_BOTTOM), GAS_TOP)
                    count += 1
                    to_next_pair += PAIR_ENERGY * FANO * rng.standard_gamma(1 / FANO)
                to_next_pair -= loss
            x, y, z = x + step * u, y + step * v, z + step * w
            energy -= loss
            if crossing:
                z = BOUNDARIES[layer + (w > 0)]
                layer += crossing
                continue

            cos_turn, sin_turn = _azimuth(rng)
            chance, share = rng.random(), table[layer, at, KNOCK_ON_SHARE]
            if chance >= share:
                chance, screening = (chance - share) / (1 - share), table[layer, at, SCREENING]
                cosine = 1 - 2 * screening * chance / (1 + screening - chance)
            elif energy > 2 * CUTOFF:
                # A free electron takes a share distributed as 1/W², and the two part at a right angle.
                given = 1 / (1 / CUTOFF - chance / share * (1 / CUTOFF - 2 / energy))
                heading = _deflect(u, v, w, math.sqrt(given / energy), -cos_turn, -sin_turn)
                waiting = push(stack, waiting, given, layer, (x, y, z), heading)
                cosine = math.sqrt(1 - given / energy)
                energy -= given
            else:
                continue
            u, v, w = _deflect(u, v, w, cosine, cos_turn, sin_turn)
    return count


@compiled(inline="always")
def _azimuth(rng: np.random.Generator) -> tuple[float, float]:
    """The cosine and sine of a uniform angle, without trigonometry (von Neumann's method)."""
    while True:
        a, b = 2 * rng.random() - 1, rng.random()
        norm = a * a + b * b
        if 0 < norm <= 1:
            return (a * a - b * b) / norm, 2 * a * b / norm


@compiled(inline="always")
def _deflect(
    u: float, v: float, w: float, cosine: float, cos_turn: float, sin_turn: float
) -> tuple[float, float, float]:
    """Turn a unit vector, in a basis that has no singular direction (Duff et al. 2017)."""
    sine = math.sqrt(max(1 - cosine * cosine, 0.0))
    first, second = sine * cos_turn, sine * sin_turn
    sign = math.copysign(1.0, w)
    a = -1 / (sign + w)
    b = u * v * a
    return (
        cosine * u + first * (1 + sign * u * u * a) + second * b,
        cosine * v + first * sign * b + second * (sign + v * v * a),
        cosine * w - first * sign * u - second * v,
    )
