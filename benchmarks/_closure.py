"""A one-variable detector with an uneven acceptance, and a truth that lies inside the basis."""

import numpy as np

LUMINOSITY = 0.5
EDGES = np.linspace(0, 1, 5)
SETTINGS = {
    "variables": [{"generated": "x_true", "measured": "x", "edges": EDGES.tolist()}],
    "angle": {"generated": "phi_true", "measured": "phi"},
    "luminosity_ratio": LUMINOSITY,
}
_LOW, _HIGH, _CEILING = -0.25, 1.25, 2.0


def amplitudes(centre):
    """The rate over the simulation's, and the two moments, of the cell with this centre."""
    return np.exp(0.5 - centre), -(0.1 + 0.2 * centre), 0.05 + 0.1 * centre


def ratio(x, phi):
    rate, first, second = amplitudes((np.floor(4 * x) + 0.5) / 4)
    return np.where((x >= 0) & (x < 1), rate * (1 + first * np.cos(phi) + second * np.cos(2 * phi)), 1)


def truth(generated):
    """The expected yield and moments in each cell."""
    rate, first, second = amplitudes((EDGES[1:] + EDGES[:-1]) / 2)
    share = -np.diff(np.exp(-EDGES)) / (np.exp(-_LOW) - np.exp(-_HIGH))
    return np.column_stack([LUMINOSITY * generated * share * rate, first, second])


def simulation(rng, generated, resolution=0.06):
    x = _LOW - np.log1p(rng.random(generated) * np.expm1(_LOW - _HIGH))
    phi = rng.uniform(0, 2 * np.pi, generated)
    efficiency = (0.6 - 0.15 * x) * (1 + 0.35 * np.cos(phi) - 0.2 * np.cos(2 * phi))
    lost = np.where(rng.random(generated) < efficiency, 0, np.nan)
    return {
        "x_true": x,
        "phi_true": phi,
        "x": x + rng.normal(0, resolution, generated) + lost,
        "phi": phi + rng.normal(0, 0.25, generated) + lost,
    }


def data(rng, generated, resolution=0.06, nature=ratio):
    """The accepted events at LUMINOSITY times that of `generated` simulated ones."""
    events = simulation(rng, rng.poisson(_CEILING * LUMINOSITY * generated), resolution)
    kept = rng.random(len(events["x"])) * _CEILING < nature(events["x_true"], events["phi_true"])
    return {name: values[kept & np.isfinite(events["x"])] for name, values in events.items()}
