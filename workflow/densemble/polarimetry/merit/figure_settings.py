"""What the study's figures show."""

from pydantic import Field

from densemble.settings import Settings


class Figures(Settings):
    angle_bins: int = Field(default=24, ge=4, le=360)
    tracks: int = Field(default=2, ge=1, le=8)
    """How many tracks of each spectrum are drawn."""
