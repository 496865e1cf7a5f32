"""The event loop: each photon is tried in the detector until it triggers."""

from typing import NamedTuple

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.lattice import COLUMNS, ROWS
from densemble.tracks.simulation.absorption import choose_site, emit_electrons
from densemble.tracks.simulation.materials import Tables
from densemble.tracks.simulation.readout import (
    amplify,
    attach,
    digitize,
    drift,
    stretch_cloud,
    trigger_window,
    vary_pixel_gains,
)
from densemble.tracks.simulation.transport import MAX_ELECTRONS, MAX_PAIRS, ionize

MAX_ATTEMPTS = 2000


class Photons(NamedTuple):
    """One value per event."""

    energy: np.ndarray
    phi: np.ndarray
    x: np.ndarray
    y: np.ndarray


class Conditions(NamedTuple):
    """The detector as each event finds it, and then what all events share."""

    density: np.ndarray  # over the nominal density
    diffusion: np.ndarray  # mm/√mm
    transfer_sigma: np.ndarray  # mm
    counts_per_pair: np.ndarray
    noise: np.ndarray
    pedestal: np.ndarray  # the coherent noise
    trigger_offset: np.ndarray
    pixel_gain_spread: np.ndarray
    electrons_per_count: np.ndarray
    trigger_threshold: np.ndarray
    threshold: np.ndarray  # the least signal that is kept
    stretch: np.ndarray
    stretch_angle: float
    attachment: float  # per mm
    pixel_gain_map: np.ndarray
    wall_conversions: float


@compiled()
def detect(
    photons: Photons, conditions: Conditions, tables: Tables, events: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, pixels (column, row, charge), windows, heights and polar angles of the first `events` photons.

    If a photon never triggers, the offsets end before it.
    """
    offsets, pixels = np.zeros(events + 1, np.int64), np.empty((3, 128 * events + COLUMNS * ROWS), np.int16)
    windows, heights, thetas = np.empty((4, events), np.int16), np.empty(events), np.empty(events)
    stack, pairs = np.empty((MAX_ELECTRONS, 8)), np.empty((MAX_PAIRS, 3))
    holes, signal = np.zeros((ROWS, COLUMNS), np.int16), np.zeros((ROWS, COLUMNS), np.float32)
    for event in range(events):
        energy, x, y, density = (
            photons.energy[event],
            photons.x[event],
            photons.y[event],
            conditions.density[event],
        )
        lit = offsets[event]
        if lit + COLUMNS * ROWS > pixels.shape[1]:
            pixels = np.concatenate((pixels, pixels), axis=1)
        for _ in range(MAX_ATTEMPTS):
            shell, z = choose_site(energy, density, conditions.wall_conversions, tables, rng)
            waiting, theta = emit_electrons(
                energy, photons.phi[event], (x, y, z), tables.shells[shell], stack, rng
            )
            count = ionize(stack, waiting, density, tables.electrons, pairs, rng)
            count = attach(pairs, count, conditions.attachment, rng)
            if not count:
                continue
            drift(pairs, count, conditions.diffusion[event], rng)
            stretch_cloud(pairs, count, x, y, conditions.stretch[event], conditions.stretch_angle)
            box = amplify(
                pairs,
                count,
                conditions.counts_per_pair[event],
                conditions.transfer_sigma[event],
                holes,
                signal,
                rng,
            )
            vary_pixel_gains(signal, box, conditions.pixel_gain_spread[event], conditions.pixel_gain_map)
            window = trigger_window(
                signal, box, conditions.trigger_threshold[event], conditions.trigger_offset[event]
            )
            lit = digitize(
                signal,
                window,
                conditions.pedestal[event],
                conditions.noise[event],
                conditions.electrons_per_count[event],
                conditions.threshold[event],
                pixels,
                lit,
                rng,
            )
            signal[box[2] & ~1 : (box[3] | 1) + 1, box[0] & ~1 : (box[1] | 1) + 1] = 0
            if window[0] <= window[1]:
                break
        else:
            return offsets[: event + 1], pixels, windows, heights, thetas
        offsets[event + 1], heights[event], thetas[event] = lit, z, theta
        for side in range(4):
            windows[side, event] = window[side]
    return offsets, pixels, windows, heights, thetas
