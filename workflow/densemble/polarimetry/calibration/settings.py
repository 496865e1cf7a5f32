"""How much is simulated to calibrate a model."""

from typing import Self

from pydantic import Field, model_validator

from densemble.settings import Settings


class CalibrationSettings(Settings):
    events: int = Field(
        default=4_000_000, ge=2_000, le=10**9, description="Unpolarized tracks in the nominal detector."
    )
    varied_events: int = Field(
        default=500_000, ge=1_000, le=10**9, description="Tracks in each of nine varied detectors."
    )
    lowest_energy: float = Field(default=1.0, ge=1.0, description="keV.")
    highest_energy: float = Field(default=12.0, le=15.0, description="keV.")
    gain_change: float = Field(
        default=0.15,
        gt=0,
        lt=0.5,
        description="Relative change of the gain that rescaling leaves, up and down.",
    )
    pressure_change: float = Field(
        default=95.0, gt=0, le=200, description="Change of pressure in mbar, up and down."
    )
    gain_range: float = Field(
        default=2.25,
        gt=1,
        le=4,
        description="Files whose gain is lower by up to this factor can be rescaled.",
    )
    shape_events: int | None = Field(
        default=None,
        ge=20_000,
        le=10**9,
        description="Tracks for measuring a file's detector; null is half of `events`.",
    )

    @model_validator(mode="after")
    def _wide_enough(self) -> Self:
        if self.highest_energy < self.lowest_energy + 1:
            raise ValueError("highest_energy must be at least 1 keV above lowest_energy")
        return self
