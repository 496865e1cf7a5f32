"""The values that tuning tries."""

from typing import Annotated

from pydantic import Field

from densemble.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]


class Tuning(Settings):
    """Exponents λ of the weight σ^−λ, and shares of events that a cut removes."""

    lambdas: tuple[Annotated[float, Field(ge=0, le=20)], ...] = Field(
        default=tuple(step / 10 for step in range(61)), min_length=1
    )
    confidence_cuts: tuple[Share, ...] = Field(default=tuple(step / 20 for step in range(19)), min_length=1)
    ellipticity_cut: Share = 0.2
