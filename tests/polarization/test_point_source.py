"""Weights by each event's chance of being the source's, in fields where each event's origin is known."""

import os
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.storage.columns import join, take
from tests.polarization.flight import BACKGROUND, SOURCE, region
from tests.polarization.toy import START, distance, draw_angles, power_law, write_level2, write_modulation

MODULATION, CENTRE, PIXEL = 0.9, 300.5 + 300.5j, 2.6


def image(rng, count, core=9.0):
    """A King profile, in seconds of arc. It is not the form of the PSF that the fit starts from."""
    radius = core * np.sqrt(rng.uniform(0.002, 1, count) ** (-1 / 0.8) - 1)
    return radius * np.exp(2j * np.pi * rng.random(count))


def even(rng, count):
    return [1, 1j] @ rng.uniform(-250, 250, (2, count))


def light(rng, offsets, stokes=0.0, index=3.0, is_source=False, **columns):
    count = len(offsets)
    usual = {"time": rng.uniform(0, 1000, count), "phase": rng.random(count), "weight": np.ones(count)}
    return usual | {
        "offset": offsets,
        "energy": power_law(rng, count, index),
        "stokes": 2 * np.exp(2j * draw_angles(rng, np.broadcast_to(MODULATION * stokes + 0j, count))),
        "is_source": np.full(count, is_source),
        **columns,
    }


def source(rng, count, stokes=0.6, at=0j, core=9.0, **columns):
    return light(rng, at + image(rng, count, core), stokes, is_source=True, **columns)


class Field:
    """Writes lists, and remembers which of their events are the source's."""

    def __init__(self, folder):
        self.folder, self.truth = folder, {}
        self.modulation = tuple(
            write_modulation(folder / f"{unit}.modf", lambda e: 0 * e + MODULATION, unit, CREATOR="densemble")
            for unit in ("DU1", "DU2")
        )

    def write(self, *lights, unit="DU1", phases=False, moved=0j):
        """`moved` shifts the pointing by so many pixels."""
        events = join(lights)
        events = take(events, np.maximum(abs(events["offset"].real), abs(events["offset"].imag)) < 250)
        events = take(events, np.argsort(events["time"]))
        place, path = CENTRE + moved + events["offset"] / PIXEL, self.folder / f"{len(self.truth)}.fits"
        more = {"PHASE": ("E", events["phase"])} if phases else {}
        more |= {"BG_PROB": ("E", events["particle"])} if "particle" in events else {}
        columns = (START + events["time"], events["energy"], events["stokes"], place.real, place.imag)
        write_level2(path, *columns, events["weight"], unit, more=more)
        for number, shift in ((5, moved.real), (6, moved.imag)):
            fits.setval(path, f"TCRPX{number}", value=300.5 + shift, ext=1)
        self.truth[path] = events["is_source"]
        return path

    def measure(self, *paths, **settings):
        return measure_polarization(
            paths, Analysis(modulation=self.modulation, point_source=True, **settings)
        )

    def options(self):
        return "--modulation", self.modulation[0], "--point-source"

    def closure(self, measurement, chosen=lambda events: 1):
        """The expected degree over the true one. It is 1 where the chances are true probabilities."""
        sums = np.zeros(2)
        for exposure in measurement.exposures:
            events = exposure.events
            weight = chosen(events) * events["weight"] * events["chance"]
            sums += weight @ self.truth[exposure.path][events["trg_id"]], weight @ events["chance"]
        return sums[0] / sums[1]


@pytest.fixture
def field(tmp_path):
    return Field(tmp_path)


@pytest.mark.parametrize("core", [6, 13])
def test_chances_are_true_probabilities_though_the_psf_is_wrong(field, rng, core):
    path = field.write(source(rng, 8000, at=40 - 25j, core=core), light(rng, even(rng, 200_000), index=1))
    result = field.measure(path)
    found = result.point_source
    assert field.closure(result) == pytest.approx(1, abs=0.025)
    assert field.closure(result, lambda events: events["energy"] > 5) == pytest.approx(1, abs=0.1)
    assert found.source_events == pytest.approx(8000, rel=0.12)
    assert found.pixels[path] == pytest.approx(CENTRE + (40 - 25j) / PIXEL, abs=0.6)
    assert found.position == pytest.approx((83.633 - 40 / 3600 / 0.927, 22.0145 - 25 / 3600), abs=2 / 3600)
    assert distance(result.as_dict(), 0.6, 0) < 3.5


def test_weights_beat_every_aperture(field, rng):
    path = field.write(source(rng, 3000), light(rng, even(rng, 200_000), index=1))
    around = region(field.folder / "around.reg", BACKGROUND)
    errors = [
        measure_polarization(
            path,
            Analysis(
                modulation=field.modulation,
                source_region=region(field.folder / "in.reg", f"image\ncircle(300.5,300.5,{radius})"),
                background_region=around,
            ),
        ).estimate.u_error
        for radius in (4, 6, 9)
    ]
    assert field.measure(path).estimate.u_error < 0.93 * min(errors)


def test_chances_follow_the_pulse_a_flare_the_tracks_and_bg_prob(field, rng):
    count = 4000
    own = {
        "phase": rng.vonmises(0, 2, count) / (2 * np.pi) % 1,
        "time": np.where(rng.random(count) < 0.5, rng.uniform(200, 300, count), rng.uniform(0, 1000, count)),
        "weight": rng.beta(3, 2, count),
        "particle": rng.beta(1, 3, count),
    }
    others = {"weight": rng.beta(2, 3, 150_000), "particle": rng.beta(2, 2, 150_000)}
    result = field.measure(
        field.write(source(rng, count, **own), light(rng, even(rng, 150_000), **others), phases=True)
    )
    assert result.point_source.weights == ["radius", "energy", "track weight", "BG_PROB", "phase", "time"]
    assert field.closure(result) == pytest.approx(1, abs=0.035)
    for chosen in (
        lambda events: abs(events["phase"] - 0.5) < 0.3,
        lambda events: events["time"] > START + 320,
        lambda events: events["particle"] > 0.5,
        lambda events: events["weight"] < 0.4,
    ):
        assert field.closure(result, chosen) == pytest.approx(1, abs=0.15)


def test_units_with_other_pointings_and_astrometry_combine(field, rng):
    first = field.write(source(rng, 3000), light(rng, even(rng, 50_000)))
    second = field.write(source(rng, 1500, at=8j), light(rng, even(rng, 100_000)), unit="DU2", moved=30 - 20j)
    result = field.measure(first, second)
    assert result.point_source.pixels[second] == pytest.approx(CENTRE + 30 - 20j + 8j / PIXEL, abs=0.8)
    assert field.closure(result) == pytest.approx(1, abs=0.03)
    assert len(result.units) == 2


def test_a_brighter_neighbour_and_the_edge_of_the_field_do_not_bias(field, rng):
    neighbour = light(rng, 150 + 90j + image(rng, 30_000), -0.9)
    path = field.write(source(rng, 5000, at=150), neighbour, light(rng, even(rng, 150_000)))
    result = field.measure(path, position=(83.633 - 150 / 3600 / 0.927, 22.0145))
    assert field.closure(result) == pytest.approx(1, abs=0.04)
    assert distance(result.as_dict(), 0.6, 0) < 3.5
    assert any("1 other source, from 9" in note or "1 other source, from 8" in note for note in result.notes)


def test_a_vignetted_background_is_not_taken_for_the_sources_wings(field, rng):
    sky = even(rng, 200_000)
    sky = sky[rng.random(len(sky)) < 1 / (1 + abs(sky / 600) ** 2)]
    result = field.measure(field.write(source(rng, 4000), light(rng, sky)))
    assert field.closure(result) == pytest.approx(1, abs=0.04)


def test_a_background_that_ends_before_the_sources_wings_do(field, rng):
    sky = even(rng, 100_000)
    result = field.measure(field.write(source(rng, 10_000), light(rng, sky[abs(sky) < 130])))
    assert field.closure(result) == pytest.approx(1, abs=0.015)


def test_the_rim_of_a_bright_background_is_not_taken_for_the_source(field, rng):
    path = field.write(source(rng, 1500, at=30j), light(rng, even(rng, 800_000), index=1))
    assert field.measure(path).point_source.pixels[path] == pytest.approx(CENTRE + 30j / PIXEL, abs=2)


def test_regions_bound_the_fit(field, rng):
    path = field.write(source(rng, 6000), light(rng, even(rng, 150_000)))
    inner, outer = region(field.folder / "in.reg", SOURCE), region(field.folder / "out.reg", BACKGROUND)
    alone = field.measure(path, source_region=inner)
    both = field.measure(path, source_region=inner, background_region=outer)
    assert alone.events < 14_000 < both.events
    assert field.closure(both) == pytest.approx(1, abs=0.025)
    assert abs(field.closure(alone) - 1) < 3 * alone.point_source.scale_error
    assert both.point_source.scale_error < alone.point_source.scale_error


def test_a_source_without_background_is_measured_as_without_weights(field, rng):
    path = field.write(source(rng, 100_000, 0.3))
    plain = measure_polarization(path, Analysis(modulation=field.modulation)).estimate
    weighted = field.measure(path).estimate
    assert weighted.q == pytest.approx(plain.q, abs=0.3 * plain.q_error)
    assert weighted.q_error == pytest.approx(plain.q_error, rel=0.03)


def test_a_polarized_background_is_fitted_too(field, rng):
    result = field.measure(field.write(source(rng, 5000, 0), light(rng, even(rng, 200_000), 0.6j)))
    assert distance(result.as_dict(), 0, 0) < 3.5
    assert result.estimate.u_error < 0.04
    assert any("round the source is polarized" in note for note in result.notes)


@pytest.mark.parametrize("off_pulse", [None, (0.7, 1.1)])
def test_a_pulsar_is_told_from_its_nebula(field, rng, off_pulse):
    phase = rng.normal(0.4, 0.07, 20_000)
    # The nebula is brightest beside the pulsar, and its polarization turns across it.
    place = 18 + [1, 1j] @ rng.normal(0, 20, (2, 200_000))
    nebula = light(rng, place, 0.7 * np.exp(1j * (1.5 + place.real / 40)), index=3.5)
    path = field.write(
        source(rng, len(phase), np.where(phase < 0.4, 0.5, -0.5), phase=phase), nebula, phases=True
    )
    result = field.measure(path, nebula=True, off_pulse=off_pulse, phase_bins=(0.2, 0.4, 0.6))
    assert result.point_source.pixels[path] == pytest.approx(CENTRE, abs=0.8)
    assert field.closure(result) == pytest.approx(1, abs=0.035)
    for part, angle in zip(result.as_dict()["bins"], (0, 90), strict=True):
        assert distance(part, 0.5, angle) < 3.5
        assert part["q_error"] < 0.035
    start, stop = result.point_source.off_pulse
    assert off_pulse in (None, (start, stop))
    assert 0.55 < start < stop < 1.25


def test_dead_time_in_the_pulse_is_not_taken_from_the_pulsar(field, rng):
    turns = rng.integers(30_000, size=30_000) + rng.normal(0.4, 0.04, 30_000)
    pulsar = source(rng, len(turns), time=turns / 30)
    events = join([pulsar, light(rng, [1, 1j] @ rng.normal(0, 15, (2, 200_000)))])
    events = take(events, np.argsort(events["time"])) | {"phase": np.sort(events["time"]) * 30 % 1}
    live, ready = np.zeros(len(events["time"]), bool), 0
    for row, time in enumerate(events["time"].tolist()):
        if time >= ready:
            live[row], ready = True, time + 0.0012
    result = field.measure(field.write(take(events, live), phases=True), nebula=True)
    assert field.closure(result) == pytest.approx(1, abs=0.03)


def test_extended_light_and_a_bright_neighbours_glare_are_refused(field, rng, refused):
    point, sky = source(rng, 3000), light(rng, even(rng, 20_000))
    halo = field.write(point, sky, light(rng, [1, 1j] @ rng.normal(0, 30, (2, 6000))))
    assert "times as wide as a point source's" in refused(halo, *field.options())
    glare = field.write(point, sky, light(rng, 35 + image(rng, 50_000)))
    assert "another source, 3" in refused(glare, *field.options(), "--position", 83.633, 22.0145)
    blurred = field.measure(field.write(source(rng, 5000, core=14), sky))
    assert any("counts as the source" in note for note in blurred.notes)


def test_the_psf_is_the_users_if_it_is_one(field, rng, measured, refused):
    path, psf = (
        field.write(source(rng, 5000, core=18), light(rng, even(rng, 20_000))),
        field.folder / "psf.fits",
    )

    def write(**values):
        columns = [fits.Column(name, "E", array=[value]) for name, value in values.items()]
        fits.BinTableHDU.from_columns(columns, name="PSF").writeto(psf, overwrite=True)

    write(W=0, SIGMA=1, N=1, R_C=18, ETA=1.8)
    found = measured(path, *field.options(), "--psf", psf)["point_source"]
    assert (found["psf"], found["width_over_psf"]) == ([str(psf)], pytest.approx(1, abs=0.06))
    write(R_C=18)
    assert "needs positive W, SIGMA" in refused(path, *field.options(), "--psf", psf)
    assert "is no point spread function" in refused(path, *field.options(), "--psf", field.modulation[0])


def test_what_is_not_there_is_refused(field, rng, refused):
    empty = field.write(light(rng, even(rng, 30_000)), phases=True)
    assert "no point source stands out at the image's peak" in refused(empty, *field.options())
    assert "no events near --position" in refused(empty, *field.options(), "--position", 263.6, -22)
    steady = field.write(source(rng, 20_000), phases=True)
    assert "no pulse stands out" in refused(steady, *field.options(), "--nebula")


@pytest.mark.parametrize(
    "position", [("05:34:31.9", "−00:30:36"), ("05 34 31.9", "-00 30 36"), ("5h34m31.9s", "-0.51")]
)
def test_a_position_may_be_sexagesimal(position):
    assert Analysis(point_source=True, position=position).position == pytest.approx((83.63292, -0.51))


def test_leakagelibs_point_source(measured, tmp_path):
    if not (data := os.environ.get("DENSEMBLE_REFERENCE_DATA")) or not (
        xpbin := os.environ.get("DENSEMBLE_XPBIN")
    ):
        pytest.skip("needs DENSEMBLE_REFERENCE_DATA, and the CALDB beside DENSEMBLE_XPBIN")
    caldb = next(Path(xpbin).parents[1].glob("lib/*/site-packages/ixpeobssim/caldb"))
    result = measured(Path(data, "leakagelib/ixpeps_det1_evt2_v00.fits"), "--point-source", "--caldb", caldb)
    assert distance(result, 0.5, 0) < 2
    assert result["degree_error"] <= 0.075
