"""Maps: beside xpbin's PMAP, false alarms on unpolarized skies, and the leakage that they expect.

The comparison needs `xpobssim` beside the `xpbin` that DENSEMBLE_XPBIN names.
"""

import os
import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from scipy import special

from benchmarks import _skies
from benchmarks._flight import CENTRE, PIXEL, SKY_AXES, point_source, write_level2
from benchmarks._observations import reconstructed
from benchmarks.polarization_leakage import views
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.leakage import ENERGIES, leakage_of
from densemble.polarimetry.observation.maps import polarization_map, write_map
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.sky import SkyView, sky_image
from densemble.storage.columns import take
from densemble.tracks.simulation.settings import Detector, Source

# A disk beside the pointing, whose angle turns from east to west and whose degree grows to the north.
CONFIGURATION = """
import numpy
from ixpeobssim.srcmodel.roi import xROIModel, xUniformDisk
from ixpeobssim.srcmodel.spectrum import power_law
def degree(E, t, ra, dec): return 0.5 + 5 * (dec + 40.08)
def angle(E, t, ra, dec): return 0.3 + 15 * (ra - 257.22)
disk = xUniformDisk("disk", 257.22, -40.08, 0.04, power_law(0.5, 2.0), degree, angle)
ROI_MODEL = xROIModel(257.2, -40.1, disk)
"""
EDGES = (1.2, 1.8, 2.2, 2.8, 3.5, 4.5, 5.5, 6.5, 8, 10)
METHODS = {
    "moments, moments": ("phi_moments", "weight_moments", "_moments", "W_MOM", "moments"),
    "network, moments": ("phi", "weight", "_moments", "W_NN", "moments"),
    "network, network": ("phi", "weight", "", "W_NN", "network"),
}


def beside_xpbin(xpbin, folder):
    def run(*words):
        subprocess.run(
            words, check=True, capture_output=True, env=os.environ | {"IXPEOBSSIM_DATA": str(folder)}
        )

    (folder / "disk.py").write_text(CONFIGURATION)
    when = ("--seed", "1", "--startdate", "2024-03-01", "--duration", "100000")
    run(xpbin.with_name("xpobssim"), "--configfile", folder / "disk.py", *when)
    lists = sorted(folder.glob("disk_du?.fits"))
    options = (
        "--irfname",
        "ixpe:obssim20240101:v13",
        "--npix",
        "15",
        "--pixsize",
        "45",
        "--acceptcorr",
        "False",
    )
    run(xpbin, lists[0], "--algorithm", "PMAP", *options)
    return compared(lists, next(xpbin.parents[1].glob("lib/*/site-packages/ixpeobssim/caldb")), folder)


def compared(lists, caldb, folder):
    def mapped(files, **settings):
        measurement = measure_polarization(files, Analysis(caldb=caldb, maps=True, map_pixel=45, **settings))
        write_map(measurement.map, folder / "map.fits")
        with fits.open(folder / "map.fits") as hdus:
            bright = hdus["I"].data > 0.8 * np.quantile(hdus["I"].data, 0.95)
            sky = WCS(hdus["I"].header).array_index_to_world(*np.nonzero(bright))
            return sky, {hdu.name: hdu.data[bright] for hdu in hdus[1:]}

    sky, ours = mapped(lists[0], estimator="xpbin")
    with fits.open(folder / "disk_du1_pmap.fits") as hdus:
        pixels = WCS(hdus["I"].header, fix=False).celestial.world_to_array_index(sky)
        theirs = {name: hdus[name].data[0][pixels] for name in ("COUNTS", "QN", "UN", "QN_ERR")}
    differences = max(np.abs(ours[name] - theirs[name]).max() for name in ("QN", "UN"))
    yield f"PMAP, {len(sky)} pixels: largest difference of counts", np.abs(ours["I"] - theirs["COUNTS"]).max()
    yield "PMAP: largest difference of q or u, with its estimator", f"{differences:.1g}"
    yield (
        "PMAP: our default's error over its error",
        f"{np.mean(mapped(lists[0])[1]['QN_ERR'] / theirs['QN_ERR']):.2f}",
    )
    sky, ours = mapped(lists)
    truth = (0.5 + 5 * (sky.dec.deg + 40.08)) * np.exp(2j * (0.3 + 15 * (sky.ra.deg - 257.22)))
    pulls = np.concatenate(
        [(ours["QN"] - truth.real) / ours["QN_ERR"], (ours["UN"] - truth.imag) / ours["UN_ERR"]]
    )
    yield f"Three units: mean and width of {len(pulls)} pulls", f"{pulls.mean():.2f}, {pulls.std():.2f}"


def false_alarms(folder):
    rng, factor = np.random.default_rng(0), _skies.write_factor(folder / "factor.fits")
    cases = {
        "15″ pixels": (2000, 15, {}),
        "60″ pixels, less background": (500, 60, _skies.write_regions(folder)),
    }
    for name, (repeats, pixel, regions) in cases.items():
        sky = _skies.write_sky(folder / f"{pixel}.fits", rng, 10_000, 10_000)
        measured = measure_polarization(
            sky, Analysis(modulation=(factor,), maps=True, map_pixel=pixel, **regions)
        )
        chances = []
        for _ in range(repeats):
            found = polarization_map(replace(measured, sample=_skies.with_fresh_angles(measured.sample, rng)))
            chances.append(2 * special.ndtr(-np.nanmax(found.significance_after_trials)))
        yield (
            f"Unpolarized skies that pass at 10% and 1%, {found.trials} {name}",
            _skies.false_alarms(chances),
        )


def with_charge_energies(events):
    events = take(events, events["flag"] == 0)
    return events | {"energy": events["pha"] / np.median(events["pha"] / events["true_energy"])}


def strengths(events):
    """The table in `leakage`, in square seconds of arc."""
    band = np.digitize(events["energy"], EDGES)
    for name, (angle, weight, ending, _, _) in METHODS.items():
        error = events[f"x{ending}"] - events["true_x"] + 1j * (events[f"y{ending}"] - events["true_y"])
        along = ((51.6 * error * np.exp(-1j * events[angle])) ** 2).real
        modulation = np.cos(2 * (events[angle] - events["true_phi"]))
        ratio = np.bincount(band, events[weight] * along) / np.bincount(band, events[weight] * modulation)
        yield f"S for {name}, at {ENERGIES} keV", ", ".join(f"{value:.0f}" for value in ratio[1 : len(EDGES)])


def leakage(events, folder, repeats=10):
    """Round an unpolarized point source, whose tracks are each used at several places."""
    rng, sums = np.random.default_rng(1), {name: np.zeros(2) for name in METHODS}
    for _ in range(repeats):
        for name, (offset, stokes, weight, modulation) in views(events, rng).items():
            place = CENTRE + offset / PIXEL
            columns = {"sky_x": place.real, "sky_y": place.imag, "energy": events["energy"]}
            exposure = Exposure(Path(name), "flight", "sky", None, {}, None, columns, sky_axes=SKY_AXES)
            view, (weights, positions) = SkyView(sky_image(place.real, place.imag)), METHODS[name][3:]
            exposure = replace(exposure, sky=view, weights=weights, positions=positions)
            radial = weight * np.sign(offset).conj() ** 2 * (np.abs(offset) > 10) * (np.abs(offset) < 60)
            sums[name] += np.real([radial @ stokes, radial @ (modulation * leakage_of(exposure, [exposure]))])
    for name, (measured, expected) in sums.items():
        yield f"Leakage from 10″ to 60″ over that expected; {name}", f"{measured / expected:.2f}"

    flown = [point_source(events, rng.uniform(0, 360), rng) for _ in range(repeats)]
    names = ("energy", "listed", "sky_x", "sky_y", "weight_moments")
    columns = [np.concatenate([one[name] for one in flown]) for name in names]
    level2 = write_level2(folder / "point.fits", 2e8 + np.arange(len(columns[0])) / 100, *columns)
    factor = _skies.write_factor(folder / "point_factor.fits")
    for pixel in (15, 30):
        settings = {"modulation": (factor,), "maps": True, "map_pixel": pixel, "spurious_bound": 0}
        found = measure_polarization(level2, Analysis(**settings)).map
        naive = np.sum(found.degree / found.mdp99 > np.sqrt(np.log(100 * found.trials) / np.log(100)))
        case = f"False {pixel}″ pixels round {len(columns[0]):,} events, and without allowing for leakage"
        yield case, f"{found.detected.sum()} and {naive}"


def run():
    def tracks(source, seed):
        return with_charge_energies(reconstructed(load_model(), source, Detector(), 60_000, seed))

    with TemporaryDirectory() as name:
        folder, xpbin = Path(name), os.environ.get("DENSEMBLE_XPBIN")
        rows = [*(beside_xpbin(Path(xpbin), folder) if xpbin else ()), *false_alarms(folder)]
        rows += strengths(tracks(Source(power_law=1, band=(1.2, 11)), 5))
        rows += leakage(tracks(Source(power_law=2), 32), folder)
    return [{"case": case, "value": value} for case, value in rows]
