"""The photons of a source."""

import numpy as np

from densemble.tracks.simulation.settings import Source


def draw_energies(source: Source, count: int, rng: np.random.Generator) -> np.ndarray:
    """Energies in keV, by inverting the spectrum's integral."""
    quantile = rng.random(count)
    if source.table is not None:
        return _tabulated(np.array(source.table), quantile)
    if source.power_law is None:
        return np.full(count, source.energy)
    low, high = source.band
    power, span = 1 - source.power_law, np.log(high / low)
    if power == 0:
        return low * np.exp(quantile * span)
    return low * np.exp(np.log1p(quantile * np.expm1(power * span)) / power)


def draw_azimuths(source: Source, count: int, rng: np.random.Generator) -> np.ndarray:
    """Photoelectron azimuths in [-π, π), distributed as 1 + degree cos 2(φ - angle)."""
    # The sine of an angle distributed as cos² follows Wigner's semicircle law.
    about_field = np.arcsin(2 * rng.beta(1.5, 1.5, count) - 1) + np.pi * rng.integers(2, size=count)
    polarized = rng.random(count) < source.degree
    phi = np.where(polarized, about_field + np.radians(source.angle_deg), rng.uniform(0, 2 * np.pi, count))
    return (phi + np.pi) % (2 * np.pi) - np.pi


def _tabulated(table: np.ndarray, quantile: np.ndarray) -> np.ndarray:
    energy, density = table[:, 0], table[:, 1] / table[:, 1].max()
    width = np.diff(energy)
    integral = np.concatenate([[0], np.cumsum(width * (density[1:] + density[:-1]) / 2)])
    wanted = (1 - quantile) * integral[-1]
    piece = np.searchsorted(integral, wanted) - 1
    area, start, slope = wanted - integral[piece], density[piece], (np.diff(density) / width)[piece]
    return energy[piece] + 2 * area / (start + np.sqrt(np.maximum(start**2 + 2 * slope * area, 0)))
