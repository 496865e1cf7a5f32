"""Level-2 lists of an unpolarized or evenly polarized sky, and fresh angles for their events."""

from dataclasses import replace

import numpy as np
from astropy.io import fits

from benchmarks._flight import CENTRE, PIXEL, write_level2


def modulation_factor(energy):
    return 0.6 * (1 - np.exp(-(energy - 0.9) / 2.5))


def write_factor(path):
    low = np.arange(25, 300) * 0.04
    values = {"ENERG_LO": low, "ENERG_HI": low + 0.04, "SPECRESP": modulation_factor(low + 0.02)}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(name, "E", array=column) for name, column in values.items()], name="SPECRESP"
    )
    table.header.update(TELESCOP="IXPE", DETNAM="DU1", CBD10001="WEIGHT(ALPHA075)")
    table.writeto(path)
    return path


def write_sky(path, rng, source, background):
    """An unpolarized Gaussian nebula of 50″ in an even background, with phases and uneven weights."""
    count = source + background
    offsets = np.concatenate([rng.normal(0, 50, (source, 2)), rng.uniform(-300, 300, (background, 2))])
    place = rng.permutation(CENTRE + offsets @ [1, 1j] / PIXEL)
    time, energy = 2e8 + np.sort(rng.uniform(0, 1e5, count)), 1 / rng.uniform(1 / 8, 1 / 2, count)
    stokes, more = 2 * np.exp(2j * np.pi * rng.random(count)), {"PHASE": ("D", rng.random(count))}
    weight = rng.uniform(0.1, 1, count)
    return write_level2(
        path, time, energy, stokes, place.real, place.imag, weight, more=more, EVORIGIN="simulated"
    )


def write_regions(folder):
    shapes = {"source_region": "circle(300.5,300.5,55)", "background_region": "annulus(300.5,300.5,75,110)"}
    for name, shape in shapes.items():
        (folder / f"{name}.reg").write_text(f"physical\n{shape}\n")
    return {name: folder / f"{name}.reg" for name in shapes}


def with_fresh_angles(sample, rng, degree=0.0):
    """The same events, of which those in the source's region are polarized along north."""
    parts = []
    for part in sample.parts:
        amplitude = degree * modulation_factor(part.events["energy"]) * (part.events["factor"] > 0)
        turn = np.exp(2j * np.pi * rng.random(len(amplitude)))
        # Of two opposite values, this prefers one by the density 1 + amplitude × cos 2φ.
        sign = np.where(rng.random(len(turn)) < (1 + amplitude * turn.real) / 2, 1, -1)
        parts.append(part._replace(events=part.events | {"stokes": 2 * sign * turn}))
    return replace(sample, parts=parts)


def false_alarms(chances):
    """How many of these chances lie below 10% and 1%."""
    return (
        " and ".join(f"{np.mean(np.less(chances, level)):.1%}" for level in (0.1, 0.01))
        + f" of {len(chances):,}"
    )
