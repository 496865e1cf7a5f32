"""Free, bounded and periodic axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densemble.kde import kernel


@dataclass(frozen=True)
class Axis:
    """Kernels wrap from `high` to `low` if the axis is periodic, and else are mirrored in finite walls."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    periodic: bool = False

    @property
    def repeat(self) -> float:
        """The distance at which a kernel's images recur; infinite unless both ends are finite."""
        return (self.high - self.low) * (1 if self.periodic else 2)

    @property
    def wall(self) -> float:
        """A wall to mirror in, or infinity. With the repeats, its images include those of the other wall."""
        if self.periodic:
            return math.inf
        return self.low if math.isfinite(self.low) else self.high

    def contains(self, values: np.ndarray) -> np.ndarray:
        return self.periodic | ((values >= self.low) & (values <= self.high))

    def fold(self, values: np.ndarray) -> np.ndarray:
        """Wrap or reflect values into the axis's range."""
        if math.isfinite(self.repeat):
            offset = (values - self.low) % self.repeat
            folded = self.low + (offset if self.periodic else np.minimum(offset, self.repeat - offset))
        elif math.isfinite(self.wall):
            folded = 2 * self.wall - values
        else:
            return values
        return np.where((values >= self.low) & (values <= self.high), values, folded)

    def mass(
        self, centres: np.ndarray, half_width: np.ndarray | float, start: float, stop: float, gamma: float
    ) -> np.ndarray:
        """The share of each kernel between start and stop. A periodic interval may cross the seam."""
        if not self.periodic:
            start, stop = np.clip([start, stop], self.low, self.high)
        elif stop - start >= self.repeat:
            return np.ones(len(centres))
        shifts = np.zeros(1)
        images = [centres, 2 * self.wall - centres] if math.isfinite(self.wall) else [centres]
        if math.isfinite(self.repeat):
            reach = np.max(half_width) + self.repeat / 2
            first, last = start - self.high - reach, stop - self.low + reach
            shifts = self.repeat * np.arange(math.ceil(first / self.repeat), last // self.repeat + 1)
        mass = np.zeros(len(centres))
        for image in images:
            for shift in shifts:
                mass += kernel.cdf((stop - shift - image) / half_width, gamma)
                mass -= kernel.cdf((start - shift - image) / half_width, gamma)
        return mass


class Shape(NamedTuple):
    """For compiled loops: each axis's half-width, period, repeat and wall (infinite where it has none)."""

    half_width: np.ndarray
    period: np.ndarray
    repeat: np.ndarray
    wall: np.ndarray

    @classmethod
    def of(cls, axes: Sequence[Axis], half_width: np.ndarray) -> "Shape":
        rows = [(axis.repeat if axis.periodic else math.inf, axis.repeat, axis.wall) for axis in axes]
        return cls(np.array(half_width, dtype=float), *np.array(rows, dtype=float).T.copy())
