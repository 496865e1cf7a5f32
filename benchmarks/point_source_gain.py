"""The exposure that `xpbin`'s cube, at its best aperture, needs for the error that `--point-source` reaches.

The cube's error is its true scatter, which is more than it states. Three units watch an E⁻² source for a
million seconds, in `xpobssim`'s instrumental background. For tracks, each of those events gets a simulated
photon's track of its energy, turned at random, and the cube gets its moments. Real particles' tracks would be
easier to tell from the source's.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits

from benchmarks import _fields
from benchmarks._flight import CENTRE, PIXEL, PIXELS_PER_MM, point_source, write_events, write_level2
from benchmarks._observations import plus_minus, reconstructed
from benchmarks._xpobssim import DEC, NOT_SET, RA, caldb, call, is_installed
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.response_files import ResponseFile
from densemble.polarimetry.observation.settings import Analysis
from densemble.storage.columns import join, take
from densemble.tracks.simulation.settings import Detector, Source

# Each case has a flux, and a multiple of the background.
CASES, POOL = ((1e-3, 1), (2e-4, 1), (2e-4, 4), (1e-4, 10)), 100_000
POSITIONS = (("x", "y"), ("x_moments", "y_moments"))


def response(unit, ending):
    return ResponseFile.open(next(caldb().rglob(f"ixpe_d{unit}_obssim20240101{ending}")))


def row(case, events, measurement):
    """By default a cube weights by 1/area. `weighted` is the modulation factor that goes with W_MOM."""
    estimate, by_area = measurement.estimate, 1 / response(1, "_v013.arf")(events["energy"].clip(2, 8))
    ours = estimate.mdp99 / np.sqrt(2 * np.log(100))

    def needs(weights, modulation):
        cubes = [events | {"weight": weight, "modulation": modulation} for weight in weights]
        errors = [_fields.cube_errors(cube, radius) for cube in cubes for radius in _fields.RADII]
        return (np.min(errors, axis=0) / ours) ** 2

    inside = (
        (PIXEL * np.abs(events["place"] - CENTRE) < 30) & (events["energy"] > 2) & (events["energy"] <= 8)
    )
    origin, weight = events["origin"][inside], events.get("W_MOM")
    stated, best = needs([by_area, np.ones(len(by_area))], events["modulation"])
    return {
        "case": case,
        "source : background in 30″": f"{np.sum(origin == 0):,} : {np.sum(origin > 0):,}",
        "degree (0.5)": plus_minus(estimate.degree, estimate.degree_error),
        "default cube": needs([by_area], events["modulation"])[1],
        "best unweighted": best,
        "the same, by its stated error": stated,
        "best with W_MOM": None
        if weight is None
        else needs([weight, weight * by_area], events["weighted"])[1],
    }


def check_against_xpbin(paths, folder, radius=30):
    """From `xpselect` and `xpbin` themselves, as a check on `cube_errors`."""
    sums = []
    for name, low, high in (("source", 0, radius), ("around", *_fields.ANNULUS)):
        shape = ("--ra", RA, "--dec", DEC, "--rad", high / 60, *(("--innerrad", low / 60) if low else ()))
        call("xpselect", folder, *paths, *shape, "--suffix", name)
        cut = [path.with_stem(f"{path.stem}_{name}") for path in paths]
        call("xpbin", folder, *cut, "--algorithm", "PCUBE", "--ebins", 1, "--acceptcorr", "False")
        cubes = [fits.getdata(path.with_stem(f"{path.stem}_pcube"), 1)[0] for path in cut]
        sums.append([sum(cube["I"] for cube in cubes), sum(cube["Q_ERR"] ** 2 for cube in cubes)])
    (source, variance), (around, its_variance) = sums
    ratio = radius**2 / (_fields.ANNULUS[1] ** 2 - _fields.ANNULUS[0] ** 2)
    theirs = np.sqrt(variance + ratio**2 * its_variance) / (source - ratio * around)
    events = join([with_modulation(_fields.events_of(path), unit) for unit, path in enumerate(paths, 1)])
    ours = _fields.cube_errors(events | {"weight": np.ones(len(events["time"]))}, radius)[0]
    return {"case": f"xpbin states {theirs:.5f} for the brightest field, and the formula here {ours:.5f}"}


def with_modulation(events, unit):
    return events | {"modulation": response(unit, "_mfact_v013.fits")(events["energy"])}


def dimmed(events, flux, copies, rng):
    chosen = (events["origin"] == 0) & (rng.random(len(events["time"])) < flux / _fields.FLUX)
    return _fields.fainter(events, np.flatnonzero(chosen), copies, rng)


def from_level2(fields, folder):
    paths = [
        _fields.write_list(folder / f"{unit}.fits", events, unit) for unit, events in enumerate(fields, 1)
    ]
    measurement = measure_polarization(paths, Analysis(caldb=caldb(), point_source=True))
    return row("Level 2", join([with_modulation(e, unit) for unit, e in enumerate(fields, 1)]), measurement)


def track_pool(model):
    """In order of true energy, with `charge` as Level 2's energy."""
    pool = reconstructed(model, Source(power_law=2, band=(1.3, 11)), Detector(), POOL, 71)
    pool = take(pool, pool["flag"] == 0)
    pool = take(pool, np.argsort(pool["true_energy"]))
    return pool | {"charge": pool["pha"] / np.median(pool["pha"] / pool["true_energy"])}


def flown(pool, events, roll, rng):
    """A track for each event, at its place on the chip and the sky. The source's are polarized."""
    events = take(events, (events["true_energy"] > 1.3) & (events["true_energy"] < 11))
    count, is_source = len(events["time"]), events["origin"] == 0
    rows = np.searchsorted(pool["true_energy"], events["true_energy"]) + rng.integers(-150, 150, count)
    tracks = take(pool, rows.clip(0, len(pool["flag"]) - 1)) | {
        "time": events["time"],
        "origin": events["origin"],
    }
    # `xpobssim` has drawn each photoelectron's angle already, but only as well as the moments measure it.
    stokes = -_fields.STOKES * np.exp(-2j * np.radians(roll)) * is_source
    tries = rng.uniform(0, 2 * np.pi, (30, count))
    taken = 2 * rng.random(tries.shape) < 1 + (stokes * np.exp(-2j * tries)).real
    turn, truth = (
        tries[taken.argmax(axis=0), np.arange(count)] - tracks["true_phi"],
        tracks["true_x"] + 1j * tracks["true_y"],
    )
    for name in ("phi", "phi_moments", "true_phi"):
        tracks[name] = np.angle(np.exp(1j * (tracks[name] + turn))).astype(np.float32)
    for x, y in POSITIONS:
        place = truth + (tracks[x] + 1j * tracks[y] - truth) * np.exp(1j * turn)
        tracks[x], tracks[y] = place.real, place.imag
    tracks = point_source(tracks | {"trg_id": np.arange(count)}, roll, rng)
    on_sky = PIXELS_PER_MM * np.exp(1j * np.radians(roll))
    step = (events["place"] - tracks["sky_x"] - 1j * tracks["sky_y"]) / on_sky * ~is_source
    for (x, y), shift in (*((names, step) for names in POSITIONS), (("sky_x", "sky_y"), step * on_sky)):
        tracks[x], tracks[y] = tracks[x] + shift.real, tracks[y] + shift.imag
    return tracks


def moments_modulation(pool, weight, energy):
    band = np.searchsorted(np.geomspace(1.5, 10, 16), pool["charge"])
    terms = (pool["charge"], np.cos(2 * (pool["phi_moments"] - pool["true_phi"])))
    return np.interp(
        energy, *(np.bincount(band, weight * term) / np.bincount(band, weight) for term in terms)
    )


def from_tracks(fields, pool, model, folder, rng):
    paths, level2, listed = [], [], []
    for unit, events in enumerate(fields, 1):
        tracks, name = flown(pool, events, 120 * unit, rng), f"DU{unit}"
        time, weight = tracks["time"], tracks["weight_moments"]
        energy, stokes, x, y, origin = map(tracks.pop, ("charge", "listed", "sky_x", "sky_y", "origin"))
        paths.append(write_events(folder / f"{name}.parquet", tracks, model, name))
        level2.append(write_level2(folder / f"{name}.fits", time, energy, stokes, x, y, weight, name))
        listed.append({"energy": energy, "place": x + 1j * y, "origin": origin, "W_MOM": weight})
    events = join(listed)
    events["modulation"] = moments_modulation(pool, np.ones(len(pool["flag"])), events["energy"])
    events["weighted"] = moments_modulation(pool, pool["weight_moments"], events["energy"])
    return row(
        "tracks", events, measure_polarization(paths, Analysis(level2=tuple(level2), point_source=True))
    )


def run():
    if not is_installed():
        return NOT_SET
    rng, model, rows = np.random.default_rng(0), load_model(), []
    with TemporaryDirectory() as name:
        lists, pool = _fields.bright_field(Path(name)), track_pool(model)
        for case in CASES:
            fields = [dimmed(_fields.events_of(path), *case, rng) for path in lists]
            with TemporaryDirectory(dir=name) as own:
                rows += [from_level2(fields, Path(own)), from_tracks(fields, pool, model, Path(own), rng)]
        return [*sorted(rows, key=lambda row: row["case"]), check_against_xpbin(lists, Path(name))]
