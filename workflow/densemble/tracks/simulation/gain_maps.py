"""How a chip's gain varies from place to place. Each map is a logarithm, with a standard deviation of 1."""

import numpy as np

from densemble.statistics.seeds import named_rng
from densemble.tracks.lattice import COLUMNS, ROWS

_WAVES = 12
_WAVELENGTHS = (10.0, 30.0)  # mm


def pixel_gain_map(chip: int) -> np.ndarray:
    """Independent for each pixel, by row and column."""
    return named_rng(chip, "pixel gains").standard_normal((ROWS, COLUMNS), np.float32)


def smooth_gain_map(chip: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The GEM's, at these places in mm."""
    rng = named_rng(chip, "chip gain")
    direction, phase = rng.uniform(0, 2 * np.pi, (2, _WAVES))
    along = np.outer(x, np.cos(direction)) + np.outer(y, np.sin(direction))
    return np.sqrt(2 / _WAVES) * np.cos(2 * np.pi * along / rng.uniform(*_WAVELENGTHS, _WAVES) + phase).sum(1)
