"""A toy transversely polarized target, with a planted asymmetry and an uneven acceptance."""

import numpy as np

LUMINOSITY = (0.6, 0.4)
TERM = "sin(phi-phi_S)"
_POLARIZATION = (0.8, -0.7)
_X_RANGE = (0.023, 0.3)


def planted_asymmetry(x: np.ndarray) -> np.ndarray:
    """A_UT of sin(φ − φ_S) against x_B."""
    return 0.05 + 1.5 * x


def simulate_target(rng: np.random.Generator, events: int) -> dict[str, np.ndarray]:
    """Accepted events, with the columns x, phi, phi_S and polarization."""
    # About a third pass the two rejections; the constant covers small samples' fluctuations.
    size = 5 * events + 500
    x = _X_RANGE[0] + np.ptp(_X_RANGE) * rng.beta(1.6, 4.5, size)
    phi, spin_angle = rng.uniform(0, 2 * np.pi, (2, size))
    polarization = rng.choice(_POLARIZATION, size, p=LUMINOSITY)
    rate = 1 + polarization * planted_asymmetry(x) * np.sin(phi - spin_angle)
    # The last term would fake the asymmetry in a plain moment.
    acceptance = 1 + 0.3 * np.cos(phi) - 0.2 * np.cos(2 * spin_angle) + 0.3 * np.sin(phi - spin_angle)
    kept = np.flatnonzero(rng.random(size) * 1.4 * 1.8 < rate * acceptance)[:events]
    return {"x": x[kept], "phi": phi[kept], "phi_S": spin_angle[kept], "polarization": polarization[kept]}
