"""The charge thresholds of the track analysis."""

from pydantic import NonNegativeInt

from densemble.settings import Settings


class Thresholds(Settings):
    """In ADC counts. A pixel counts if its charge is strictly above the threshold."""

    cluster: NonNegativeInt = 20
    moments: NonNegativeInt = 36
