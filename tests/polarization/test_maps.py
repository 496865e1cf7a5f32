"""Maps, against skies that are drawn here and placed with astropy."""

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from matplotlib.figure import Figure
from scipy import stats

from densemble.plots.sky import plot_map
from densemble.polarimetry.observation.leakage import ENERGIES, STRENGTHS
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from tests.polarization.flight import fly, region
from tests.polarization.toy import START, draw_angles, events, write_level2, write_modulation

POINTING = SkyCoord(83.633, 22.0145, unit="deg")
KNOT = POINTING.spherical_offsets_by(120 * units.arcsec, 60 * units.arcsec)
SIMULATED = {"EVORIGIN": "simulated"}


@pytest.fixture(scope="module")
def factors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    return [write_modulation(folder / f"{u}.fits", lambda e: 0.5 + 0 * e, u) for u in ("DU1", "DU2")]


def write_sky(path, rng, offsets, stokes, pointing=POINTING, **keywords):
    """`offsets` are east + i north of POINTING in seconds of arc, and `stokes` is each event's Q + iU."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [pointing.ra.deg, pointing.dec.deg]
    wcs.wcs.crpix, wcs.wcs.cdelt = [300.5, 300.5], [-2.6 / 3600, 2.6 / 3600]
    sky = POINTING.spherical_offsets_by(offsets.real * units.arcsec, offsets.imag * units.arcsec)
    x, y = wcs.wcs_world2pix(sky.ra.deg, sky.dec.deg, 1)
    time, energy = START + np.sort(rng.uniform(0, 1000, len(x))), rng.uniform(3.9, 4.1, len(x))
    write_level2(path, time, energy, stokes, x, y, **keywords)
    with fits.open(path, "update") as hdus:
        hdus["EVENTS"].header.update(TCRVL5=pointing.ra.deg, TCRVL6=pointing.dec.deg)
    return path


def square(rng, count, half):
    return rng.uniform(-half, half, count) + 1j * rng.uniform(-half, half, count)


def knot_in_a_field(path, rng, field=0j, **keywords):
    """5,000 events 80% polarized at 30° in one 60″ pixel, and 500 in each of the field's 81."""
    offsets = np.concatenate([120 + 60j + square(rng, 5000, 25), square(rng, 40_500, 270)])
    polarization = np.repeat([0.8 * np.exp(2j * np.radians(30)), field], [5000, 40_500])
    stokes = 2 * np.exp(2j * draw_angles(rng, 0.5 * polarization))
    return write_sky(path, rng, offsets, stokes, **SIMULATED | keywords)


def test_units_and_pointings_share_one_grid_that_astropy_reads(rng, factors, measured, tmp_path):
    beside = POINTING.spherical_offsets_by(-100 * units.arcsec, 70 * units.arcsec)
    lists = (
        knot_in_a_field(tmp_path / "é.fits", rng),
        knot_in_a_field(tmp_path / "b.fits", rng, pointing=beside, unit="DU2"),
    )
    responses = [word for factor in factors for word in ("--modulation", factor)]
    summary = measured(*lists, *responses, "--map", tmp_path / "map.fits", "--map-pixel", 60)["map"]
    assert (summary["pixels_measured"], summary["pixels_detected"]) == (81, 1)
    assert summary["threshold"] == pytest.approx(stats.norm.isf((1 - 0.99 ** (1 / 81)) / 2))
    assert (
        KNOT.separation(SkyCoord(summary["best"]["ra_deg"], summary["best"]["dec_deg"], unit="deg")).arcsec
        < 1
    )
    with fits.open(tmp_path / "map.fits", checksum=True) as hdus:
        hdus.verify("exception")
        knot, image = WCS(hdus["QN"].header).world_to_array_index(KNOT), {h.name: h.data for h in hdus}
    assert image["I"].sum() == 91_000 and image["I"][knot] == pytest.approx(11_000, abs=150)
    assert np.argwhere(image["DETECTED"]).tolist() == [list(knot)]
    assert abs(image["PD"][knot] - 0.8 / 1.1) < 3.5 * image["PD_ERR"][knot]
    assert abs(image["PA"][knot] - 30) < 3.5 * image["PA_ERR"][knot]
    field = image["DETECTED"] == 0
    assert image["QN_ERR"][field] == pytest.approx(np.sqrt(2 / image["I"][field]) / 0.5, rel=0.06)
    pulls = np.concatenate([(image[name] / image[f"{name}_ERR"])[field] for name in ("QN", "UN")])
    assert stats.kstest(pulls, "norm").pvalue > 1e-3
    alone, after_trials = (2 * stats.norm.sf(image[name][field]) for name in ("SIGNIF", "SIGNIF_ALL"))
    assert after_trials == pytest.approx(1 - (1 - alone) ** 81, abs=1e-5)


def test_a_polarized_background_is_subtracted_by_area(rng, factors, tmp_path):
    regions = {
        "source_region": region(tmp_path / "a.reg", f'fk5\ncircle({KNOT.ra.deg},{KNOT.dec.deg},80")'),
        "background_region": region(tmp_path / "b.reg", 'fk5\ncircle(83.595,21.99,130")'),
    }
    analysis = Analysis(modulation=factors[:1], maps=True, map_pixel=60, **regions)
    found = measure_polarization(knot_in_a_field(tmp_path / "a.fits", rng, field=-0.9), analysis).map
    assert found.grid.shape == (3, 3) and found.trials == 1
    expected = np.pad([[5000]], 1)
    assert np.max(np.abs(found.intensity - expected) / found.intensity_error) < 4
    assert abs(found.q[1, 1] - 0.4) < 3.5 * found.q_error[1, 1] < 0.2


def test_tracks_are_mapped_on_the_sky(toy, rng, tmp_path):
    level1, level2, _ = fly(toy, rng, tmp_path, "DU1", roll=40, count=30_000)
    analysis = Analysis(model=toy.folder, level2=(level2,), maps=True, map_pixel=60)
    found = measure_polarization(level1, analysis).map
    assert found.grid.shape == (9, 9) and found.detected[4, 4]
    assert found.angle_deg[4, 4] == pytest.approx(25, abs=4)
    assert np.median(found.angle_deg[found.detected]) == pytest.approx(-45, abs=3)


def test_the_picture_has_east_to_the_left(rng, factors, tmp_path):
    analysis = Analysis(modulation=factors[:1], maps=True, map_pixel=60)
    found = measure_polarization(knot_in_a_field(tmp_path / "a.fits", rng), analysis).map
    axes = plot_map(found, Figure().subplots())
    [bars] = axes.collections
    assert axes.xaxis_inverted() and bars.get_offsets().tolist() == [[2, 1]]
    assert np.degrees(np.arctan2(bars.U, bars.V)) == pytest.approx([30], abs=6)


def test_leakage_round_a_point_source_is_expected_and_not_detected(rng, factors, measured, tmp_path):
    """Each event is displaced along its own angle, by as much as the moments' are at 4 keV."""
    count, angle = 300_000, rng.uniform(0, np.pi, 300_000)
    steps = rng.normal(0, np.sqrt(0.5 * np.interp(4, ENERGIES, STRENGTHS["moments"])), count)
    offsets = rng.normal(0, 14, (count, 2)) @ [1, 1j] + steps * (np.sin(angle) + 1j * np.cos(angle))
    path = write_sky(tmp_path / "a.fits", rng, offsets, 2 * np.exp(2j * angle))
    analysis = Analysis(modulation=factors[:1], maps=True, map_pixel=15, spurious_bound=0)
    found = measure_polarization(path, analysis).map
    bright = found.intensity > 3000
    assert np.sum(found.degree[bright] > 6 * found.degree_error[bright]) >= 4 and not found.detected.any()
    for name in "qu":
        value, error, leakage = (
            getattr(found, n)[bright] for n in (name, f"{name}_error", f"leakage_{name}")
        )
        assert np.sum(value * leakage / error**2) / np.sum((leakage / error) ** 2) == pytest.approx(
            1, abs=0.35
        )


def test_spurious_modulation_is_not_detected(rng, factors, tmp_path):
    stokes = 2 * np.exp(2j * draw_angles(rng, np.full(100_000, 0.08)))
    path = write_sky(tmp_path / "a.fits", rng, square(rng, 100_000, 170), stokes)
    settings = {"modulation": factors[:1], "maps": True, "map_pixel": 120}
    bounded, trusted = (
        measure_polarization(path, Analysis(**settings, spurious_bound=b)).map for b in (0.2, 0)
    )
    assert trusted.detected.sum() >= 6 and not bounded.detected.any()


def test_what_cannot_be_mapped_or_replaced(toy, rng, factors, measured, refused, tmp_path):
    tracks = toy.write(tmp_path / "a.parquet", events(rng, rng.uniform(2, 8, 2000)))
    assert "--level2" in refused(tracks, "--model", toy.folder, "--map", tmp_path / "map.fits")
    words = (knot_in_a_field(tmp_path / "a.fits", rng), "--modulation", factors[0])
    assert "must end in .fits" in refused(*words, "--map", tmp_path / "map.png")
    fits.PrimaryHDU().writeto(tmp_path / "mine.fits")
    assert "densemble did not write" in refused(*words, "--map", tmp_path / "mine.fits")
    assert measured(*words, "--map", tmp_path / "m.fits.gz") == measured(
        *words, "--map", tmp_path / "m.fits.gz"
    )
    far = knot_in_a_field(tmp_path / "b.fits", rng, unit="DU2")
    fits.setval(far, "TCRVL5", value=120.0, ext=1)
    assert "apart" in refused(*words, far, "--modulation", factors[1], "--map", tmp_path / "map.fits")
