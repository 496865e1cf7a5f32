"""The image of an unpolarized point source, and the false radial polarization round it.

Each of the E⁻² tracks is used many times, at other places in the mirror's image, since leakage comes from the
tracks' errors of position alone.
"""

from pathlib import Path

import numpy as np

from benchmarks._flight import CENTRE, PIXEL, SKY_AXES, point_source
from benchmarks._observations import plus_minus, reconstructed
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.frames import turned
from densemble.polarimetry.observation.level2 import on_the_sky
from densemble.storage.columns import take
from densemble.tracks.simulation.settings import Detector, Source

TRACKS, REPEATS, RINGS = 60_000, 150, ((5, 15), (15, 30), (30, 60), (10, 60))


def views(events, rng):
    """For each method: places from the source in seconds of arc, Q + iU, weights and modulations."""
    flown = point_source(events, rng.uniform(0, 360), rng)
    flown |= {"stokes": 2 * np.exp(2j * flown["phi"]), "answered": np.ones(len(flown["phi"]), bool)}
    exposure = Exposure(Path("tracks"), "flight", "detector", "DU1", {}, None, flown, sky_axes=SKY_AXES)
    ours = turned(on_the_sky(exposure, True, [])).events
    missions, networks = (
        (z - CENTRE) * PIXEL for z in (ours["listed_sky"], ours["sky_x"] + 1j * ours["sky_y"])
    )
    by_moments, by_network = (np.cos(2 * (ours[name] - ours["true_phi"])) for name in ("phi_moments", "phi"))
    return {
        "moments, moments": (missions, ours["listed"], ours["weight_moments"], by_moments),
        "network, moments": (missions, ours["stokes"], ours["weight"], by_network),
        "network, network": (networks, ours["stokes"], ours["weight"], by_network),
    }


def radial_degrees(place, stokes, weight, modulation):
    # A position angle counts from +Y, so a radial polarization has Q + iU along −place².
    radial = -weight * (stokes * np.sign(place).conj() ** 2).real
    rings = [(np.abs(place) > low) & (np.abs(place) <= high) for low, high in RINGS]
    return [
        2 * np.median(np.abs(place)),
        *(radial[ring].sum() / (weight * modulation)[ring].sum() for ring in rings),
    ]


def run():
    rng, events = (
        np.random.default_rng(0),
        reconstructed(load_model(), Source(power_law=2), Detector(), TRACKS, 32),
    )
    events = take(events, events["flag"] == 0)
    results = [
        {name: radial_degrees(*view) for name, view in views(events, rng).items()} for _ in range(REPEATS)
    ]
    rows = []
    for name in results[0]:
        values = np.array([result[name] for result in results])
        (diameter, *means), errors = values.mean(axis=0), values.std(axis=0)[1:] / REPEATS**0.5
        radial = {
            f"{low}–{high}″ (%)": plus_minus(100 * m, 100 * e, 2)
            for (low, high), m, e in zip(RINGS, means, errors, strict=True)
        }
        rows.append({"angle, position": name, "half-power diameter (″)": f"{diameter:.1f}", **radial})
    return rows
