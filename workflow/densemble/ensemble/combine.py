"""Join the members' predictions of an angle."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CombinedAngles:
    """Uncertainties are distances between unit vectors, on the scale of the members' own sigma."""

    angle: np.ndarray
    """The circular mean, each member counting alike."""
    aleatoric: np.ndarray
    epistemic: np.ndarray
    posterior_angle: np.ndarray
    posterior_length: np.ndarray
    """Angle and length of the mean of the members' posterior vectors. Disagreement shortens it."""

    @property
    def total(self) -> np.ndarray:
        return np.hypot(self.aleatoric, self.epistemic)


def combine_angles(
    members: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], period: float = math.tau
) -> CombinedAngles:
    """From each member's (angle, sigma, length of the posterior vector), holding one member at a time."""
    sums: np.ndarray | float = 0.0
    count, frequency = 0, math.tau / period
    for angle, sigma, length in members:
        phase = frequency * np.asarray(angle, np.float64)
        cos, sin = np.cos(phase), np.sin(phase)
        sums = sums + np.stack([cos, sin, np.square(sigma), length * cos, length * sin])
        count += 1
    cos, sin, variance, posterior_cos, posterior_sin = np.asarray(sums) / count
    return CombinedAngles(
        angle=np.arctan2(sin, cos) / frequency,
        aleatoric=np.sqrt(variance),
        epistemic=np.sqrt(2 * (1 - np.minimum(np.hypot(cos, sin), 1))) if count > 1 else np.zeros_like(cos),
        posterior_angle=np.arctan2(posterior_sin, posterior_cos) / frequency,
        posterior_length=np.hypot(posterior_cos, posterior_sin),
    )
