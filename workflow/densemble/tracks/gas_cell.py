"""Where the gas lies along the beam: the GEM is below it and the window above. Photons travel towards -z."""

import numpy as np

GAS_BOTTOM = 0.832  # mm
GAS_TOP = 10.830


def in_gas(true_z: np.ndarray) -> np.ndarray:
    """Whether photons absorbed at these heights converted in the gas."""
    return (true_z >= GAS_BOTTOM) & (true_z <= GAS_TOP)
