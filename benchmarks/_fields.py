"""A point source in background from `xpobssim`, cut down to fainter ones, and `xpbin`'s error on it."""

import numpy as np
from astropy.io import fits

from benchmarks._flight import CENTRE, PIXEL, write_level2
from benchmarks._xpobssim import point, simulated
from densemble.storage.columns import join, take

FLUX, DEGREE, SECONDS = 0.02, 0.5, 1_000_000
STOKES = DEGREE * np.exp(1j)
ANNULUS, RADII = (130, 250), np.arange(8, 100, 2)


def bright_field(folder):
    return simulated(folder, "field", point(FLUX, DEGREE), SECONDS)


def events_of(path):
    listed, truth = (fits.getdata(path, name) for name in ("EVENTS", "MONTE_CARLO"))
    columns = {
        "time": listed["TIME"],
        "energy": 0.04 * (listed["PI"] + 0.5),
        "stokes": listed["Q"] + 1j * listed["U"],
        "place": listed["X"] + 1j * listed["Y"],
        "true_energy": truth["MC_ENERGY"],
        "origin": truth["SRC_ID"],
    }
    return {name: np.array(values, values.dtype.newbyteorder("=")) for name, values in columns.items()}


def fainter(events, source_rows, copies, rng):
    """These of the source's events, in so many times the background, within 260″ and from 1.5 to 10 keV."""
    near = (
        (PIXEL * np.abs(events["place"] - CENTRE) < 260) & (events["energy"] > 1.5) & (events["energy"] < 10)
    )
    others = np.flatnonzero(near & (events["origin"] > 0))
    others = take(events, rng.choice(others, rng.poisson(copies * len(others))))
    # The background is even and unpolarized, so only its energies need to come from the list.
    turn, angle = np.exp(2j * np.pi * rng.random((2, len(others["time"]))))
    others["place"] = CENTRE + turn * np.sqrt(rng.random(len(turn))) * 260 / PIXEL
    others["stokes"], others["time"] = 2 * angle, rng.uniform(*events["time"][[0, -1]], len(turn))
    source = take(events, source_rows[near[source_rows]])
    both = join([source, others])
    return take(both, np.argsort(both["time"]))


def write_list(path, events, unit):
    place, columns = events["place"], (events[name] for name in ("time", "energy", "stokes"))
    return write_level2(path, *columns, place.real, place.imag, unit=f"DU{unit}")


def cube_errors(events, radius):
    """The error of q that a cube states after its background's is subtracted, and its true scatter.

    The cube divides each event by its own `modulation`, but its error takes one factor for all of them. Both
    are over the source's true count, so that no aperture wins by the background's luck.
    """
    events = take(events, (events["energy"] > 2) & (events["energy"] <= 8))
    distance, ratio = (
        PIXEL * np.abs(events["place"] - CENTRE),
        radius**2 / (ANNULUS[1] ** 2 - ANNULUS[0] ** 2),
    )
    net = stated = scatter = 0.0
    for scale, chosen in (
        (1, distance < radius),
        (-ratio, (distance > ANNULUS[0]) & (distance < ANNULUS[1])),
    ):
        weight, modulation = scale * events["weight"][chosen], events["modulation"][chosen]
        net += weight @ (events["origin"][chosen] == 0)
        stated += 2 * (weight @ weight) / np.average(modulation, weights=weight) ** 2
        scatter += 2 * np.sum((weight / modulation) ** 2)
    return np.sqrt(stated) / net, np.sqrt(scatter) / net
