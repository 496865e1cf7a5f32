"""The charge thresholds of the track analysis."""

from typing import Self

from pydantic import NonNegativeInt

from densemble.settings import Settings

# IXPE keeps the pixels above 20 ADC counts, for a noise of 8.6.
_NOISE_WIDTHS = 20.5 / 8.6


class Thresholds(Settings):
    """In ADC counts. A pixel counts if its charge is strictly above the threshold."""

    cluster: NonNegativeInt = 20
    moments: NonNegativeInt = 36

    @classmethod
    def for_noise(cls, noise: float, zero_suppression: int) -> Self:
        """IXPE's thresholds, scaled to another detector."""
        usual, cluster = cls(), max(zero_suppression, int(noise * _NOISE_WIDTHS), 1)
        return cls(cluster=cluster, moments=round(cluster * usual.moments / usual.cluster))
