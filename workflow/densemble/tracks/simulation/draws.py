"""What is drawn before a photon is followed: its energy and direction, and the detector as it finds it."""

import numpy as np

from densemble.statistics.seeds import named_rng
from densemble.tracks.lattice import COLUMNS, GAS_BOTTOM, GAS_TOP, ROWS
from densemble.tracks.parquet import BLOCK
from densemble.tracks.simulation.detect import Conditions, Photons
from densemble.tracks.simulation.materials import NOMINAL_PRESSURE
from densemble.tracks.simulation.settings import Detector, Source

_TRANSFER_GAP = 0.775  # mm
_DIFFUSION_PRESSURE = 800.0  # mbar
_MM_PER_ROOT_MM = 1e-3 / 10**0.5  # one µm/√cm
_WAVES = 12
_WAVELENGTHS = (10.0, 30.0)  # mm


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


def pixel_gain_map(chip: int) -> np.ndarray:
    """Each pixel's logarithm of gain, by row and column: independent, with a standard deviation of 1."""
    return named_rng(chip, "pixel gains").standard_normal((ROWS, COLUMNS), np.float32)


def smooth_gain_map(chip: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The GEM's logarithm of gain at these places in mm: smooth, with a standard deviation of 1."""
    rng = named_rng(chip, "chip gain")
    direction, phase = rng.uniform(0, 2 * np.pi, (2, _WAVES))
    along = np.outer(x, np.cos(direction)) + np.outer(y, np.sin(direction))
    return np.sqrt(2 / _WAVES) * np.cos(2 * np.pi * along / rng.uniform(*_WAVELENGTHS, _WAVES) + phase).sum(1)


def draw_conditions(
    detector: Detector, photons: Photons, elapsed: np.ndarray, rng: np.random.Generator
) -> Conditions:
    """The detector for each photon of a block. `elapsed` is each one's time since the run began."""

    def scatter(spread: float) -> np.ndarray:
        return rng.uniform(1 - spread, 1 + spread, BLOCK)

    spread, fault = detector.spread, detector.asymmetry
    pressure = detector.pressure * scatter(spread.pressure)
    diffusion = scatter(spread.diffusion) * _MM_PER_ROOT_MM * np.sqrt(_DIFFUSION_PRESSURE / pressure)
    stretch = fault.stretch + fault.x_gradient * photons.x + fault.y_gradient * photons.y
    gain, noise = scatter(spread.gain), detector.noise * scatter(spread.noise)
    # A stream of their own, so that these effects leave the rest of a run as it is.
    extra = rng.spawn(1)[0]
    uneven = detector.event_gain_spread * extra.standard_normal(BLOCK)
    if detector.chip_gain_spread:
        uneven += detector.chip_gain_spread * smooth_gain_map(detector.chip, photons.x, photons.y)
    gain *= np.exp(uneven) * (1 + detector.charging * np.expm1(-elapsed / detector.charging_time))
    # Scaling the charges back scales all that the electronics add.
    back = spread.corrected_gain ** extra.uniform(-1, 1, BLOCK)
    return Conditions(
        density=pressure / NOMINAL_PRESSURE,
        diffusion=detector.diffusion * diffusion,
        transfer_sigma=detector.transfer_diffusion * diffusion * _TRANSFER_GAP**0.5,
        counts_per_pair=detector.gain / detector.electrons_per_count * gain,
        noise=noise * back,
        pedestal=detector.coherent_noise * extra.standard_normal(BLOCK) * back,
        trigger_offset=detector.trigger_offset * back,
        pixel_gain_spread=detector.pixel_gain_spread
        * (1 + spread.pixel_gain_spread * extra.uniform(-1, 1, BLOCK)),
        pixel_gain_map=pixel_gain_map(detector.chip),
        stretch=stretch * (photons.energy / 3) ** fault.energy_index,
        attachment=detector.attachment / (GAS_TOP - GAS_BOTTOM),
        stretch_angle=float(np.radians(fault.angle_deg)),
        electrons_per_count=detector.electrons_per_count / back,
        trigger_threshold=detector.trigger_threshold * back,
        threshold=(detector.threshold + 0.5) * back,
        wall_conversions=0.0 if detector.gas_only else detector.wall_conversions,
    )
