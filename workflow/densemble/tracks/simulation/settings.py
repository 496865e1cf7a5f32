"""What is simulated: the detector and the source, as physical quantities."""

import math
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from densemble.settings import Settings

MIN_ENERGY, MAX_ENERGY = 1.0, 15.0
MAX_EVENTS = 2**31 - 1  # Level 1 numbers its events with 32 bits
COUNTS_PER_KEV = 3280
"""ADC counts in the nominal detector, before any threshold."""
Energy = Annotated[float, Field(ge=MIN_ENERGY, le=MAX_ENERGY)]
Fraction = Annotated[float, Field(ge=0, le=0.5)]


class Spread(Settings):
    """Each event's detector is drawn uniformly within ± these fractions, to train a tolerant network."""

    pressure: Fraction = 0.0
    diffusion: Fraction = 0.0
    gain: Fraction = 0.0
    noise: Fraction = 0.0
    pixel_gain_spread: float = Field(default=0.0, ge=0, le=1)
    corrected_gain: float = Field(default=1.0, ge=1, le=4)
    """The gain also varies by up to this factor either way, and the charges are then scaled back."""


class Asymmetry(Settings):
    """A planted fault that fakes a modulation: the drifting charge is stretched along one direction.

    The relative stretch is `(stretch + x_gradient x + y_gradient y) (E / 3 keV) ** energy_index`, with the
    conversion point in mm. The other direction shrinks, so that areas are kept.
    """

    stretch: float = Field(default=0.0, ge=-0.5, le=0.5)
    angle_deg: float = 0.0
    x_gradient: float = Field(default=0.0, ge=-0.05, le=0.05)
    y_gradient: float = Field(default=0.0, ge=-0.05, le=0.05)
    energy_index: float = Field(default=0.0, ge=-2, le=2)


class Detector(Settings):
    """The defaults are IXPE's Gas Pixel Detector in flight, filled with dimethyl ether."""

    pressure: float = Field(default=645.0, ge=200, le=2000)  # mbar
    # Transverse diffusion above and below the GEM, in µm/√cm at 800 mbar. Both go as 1/√pressure.
    diffusion: float = Field(default=68.0, ge=0, le=300)
    transfer_diffusion: float = Field(default=142.0, ge=50, le=300)
    attachment: float = Field(default=0.0, ge=0, le=3)  # electrons survive the whole drift by exp(−this)
    gain: float = Field(default=190.0, ge=10, le=2000)
    electrons_per_count: float = Field(default=2.3, ge=0.5, le=50)
    noise: float = Field(default=8.6, ge=0, le=100)  # ADC counts
    trigger_threshold: float = Field(default=120.0, gt=0, le=5000)  # ADC counts in 2×2 pixels
    threshold: int = Field(default=20, ge=0, le=1000)  # zero suppression: pixels up to this are read as 0
    coherent_noise: float = Field(default=0.0, ge=0, le=100)  # ADC counts, shared by an event's pixels
    trigger_offset: float = Field(default=0.0, ge=-100, le=100)  # ADC counts, added to the triggering cells
    # Standard deviations of the gain's logarithm: between pixels, between events, and smoothly over the chip.
    pixel_gain_spread: Fraction = 0.0
    event_gain_spread: Fraction = 0.0
    chip_gain_spread: Fraction = 0.0
    chip: int = 0  # names the two maps of gain, so that every run of one detector has the same
    # As the GEM charges, the gain falls by this share, with this time constant in seconds.
    charging: float = Field(default=0.0, ge=-1, le=0.6)
    charging_time: float = Field(default=1000.0, gt=0)
    gas_only: bool = False  # no conversions in the window or the GEM
    wall_conversions: float = Field(default=1.0, ge=0, le=5)  # their number, over that in IXPE's walls
    spread: Spread = Field(default_factory=Spread)
    asymmetry: Asymmetry = Field(default_factory=Asymmetry)

    @property
    def survival(self) -> float:
        """The share of electrons that reach the GEM from the middle of the gas."""
        return math.exp(-self.attachment / 2)

    @property
    def faintest_energy(self) -> float:
        """The lowest in keV that triggers readily: a compact track has a fifth of its charge in one cell."""
        return max(self.trigger_threshold / (0.2 * COUNTS_PER_KEV * self.relative_gain), MIN_ENERGY)

    @property
    def relative_gain(self) -> float:
        """ADC counts for each ion pair, over the nominal detector's."""
        nominal = Detector()
        return (
            self.survival
            * self.gain
            / self.electrons_per_count
            / (nominal.gain / nominal.electrons_per_count)
        )


class Source(Settings):
    """A line, a power law or a table. The spectrum is that of the detected events, not the incident one."""

    energy: Energy | None = None  # keV
    power_law: float | None = Field(default=None, ge=-10, le=10)  # dN/dE ∝ E ** -power_law over `band`
    band: tuple[Energy, Energy] = (2.0, 8.0)
    table: tuple[tuple[Energy, Annotated[float, Field(ge=0)]], ...] | None = None  # (keV, dN/dE), joined
    degree: float = Field(default=0.0, ge=0, le=1)
    angle_deg: float = 0.0  # anticlockwise from the detector's +x
    half_width: float = Field(default=5.0, ge=0, le=7.4)  # of the evenly lit square, mm
    rate: float = Field(default=100.0, ge=0.01, le=1e5)  # events per second

    @model_validator(mode="after")
    def _one_spectrum(self) -> Self:
        if sum(value is not None for value in (self.energy, self.power_law, self.table)) != 1:
            raise ValueError("give exactly one of energy, power_law and table")
        if self.band[0] >= self.band[1]:
            raise ValueError("band must run from a lower to a higher energy")
        if self.table is not None:
            if len(self.table) < 2 or any(low[0] >= high[0] for low, high in pairwise(self.table)):
                raise ValueError("table needs at least two rows, in order of rising energy")
            if not any(density for _, density in self.table):
                raise ValueError("table is zero everywhere")
        return self
