"""Regions, the exposed area, and the network's position."""

import numpy as np
import pytest

from benchmarks._flight import CENTRE, PIXEL, SKY_AXES, dither, point_source
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.sky_regions import read_region
from tests.polarization.flight import FLIGHT, region
from tests.polarization.toy import START, events, power_law, write_level2, write_modulation

DISC = np.pi * (60 / PIXEL) ** 2


@pytest.mark.parametrize(
    ("text", "area", "offset"),
    [
        ('circle(05:34:31.92,+22:00:52.2,60.000")', DISC, 0),
        ("# Region file format: CIAO version 1.0\ncircle(05:34:31.92,+22:00:52.2,1.0')", DISC, 0),
        ("circle(83.633d,22.0145d,1')-circle(83.633d,22.0145d,0.5')", 0.75 * DISC, 0),
        ("rotbox(310.5,300.5,40,10,30)", 400, 10),
        ('FK5;CIRCLE(83.633,22.0145,60") # color=red text={a (b)-c}', DISC, 0),
        # A quarter disc's centre of area lies 4r / 3π along each of its sides; angles run from west to north.
        ('fk5\npanda(83.633,22.0145,0,90,1,0",60",1)', DISC / 4, (1 + 1j) * 80 / np.pi / PIXEL),
        ("pie(300.5,300.5,0,30,270,90)", np.pi * 450, 40 / np.pi),
        ('fk5\npanda(83.633,22.0145,0,360,4,30",60",2)', 0.75 * DISC, 0),
    ],
)
def test_regions_as_ds9_and_ciao_write_them(text, area, offset, tmp_path):
    (tmp_path / "a.reg").write_text(text)
    x, y, cell = read_region(tmp_path / "a.reg", SKY_AXES).points()
    assert len(x) * cell == pytest.approx(area, rel=0.002)
    assert np.mean(x + 1j * y) == pytest.approx(CENTRE + offset, abs=0.05)


@pytest.mark.parametrize("dithered", [False, True])
def test_a_background_off_the_edge_is_scaled_by_what_was_exposed(dithered, rng, measured, tmp_path):
    def field(count):
        time = START + np.sort(rng.uniform(0, 1e5, count))
        on_chip = rng.uniform(-131, 131, count) + 1j * rng.uniform(-135, 135, count)
        return time, CENTRE + on_chip * np.exp(0.4j) + dithered * dither(time)

    time, place = field(120_000)
    place[::4] = CENTRE + [1, 1j] @ rng.normal(0, 4, (2, 30_000))
    columns = (time, rng.uniform(2, 8, len(time)), 2 * np.exp(2j * np.pi * rng.random(len(time))))
    edge = CENTRE + 125 * np.exp(0.4j)
    result = measured(
        write_level2(tmp_path / "l2.fits", *columns, place.real, place.imag),
        *("--modulation", write_modulation(tmp_path / "m.fits", lambda energy: energy / 20)),
        *("--source-region", region(tmp_path / "s.reg", "circle(300.5,300.5,30)")),
        *("--background-region", region(tmp_path / "b.reg", f"circle({edge.real},{edge.imag},40)")),
    )
    even = field(2_000_000)[1]
    expected = np.sum(np.abs(even - CENTRE) < 30) / np.sum(np.abs(even - edge) < 40)
    assert expected > 1.6 * 30**2 / 40**2 and "partly off the detector" in result["warnings"][0]
    assert result["files"][0]["background_scale"] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("roll", "mirrored"), [(20, False), (200, False), (75, True)])
def test_events_move_to_the_networks_position(roll, mirrored, toy, rng, tmp_path):
    drawn = events(rng, power_law(rng, 5000, 2))
    drawn |= {"true_x": drawn["x"], "true_y": drawn["y"]}
    # The moments err by 10″ in each direction, and this network not at all.
    drawn |= {f"{name}_moments": drawn[name] + rng.normal(0, 0.2, 5000) for name in "xy"}
    flown = point_source(drawn, roll, rng, mirrored)
    listed = [flown.pop(name) for name in ("listed", "sky_x", "sky_y")]
    level2 = write_level2(tmp_path / "l2.fits", flown["time"], flown["energy"], *listed)
    tracks = toy.write(tmp_path / "events.parquet", flown, **FLIGHT)
    (exposure,) = measure_polarization(tracks, Analysis(level2=(level2,), model=toy.folder)).exposures
    places = exposure.events["sky_x"] + 1j * exposure.events["sky_y"]
    assert exposure.positions == "network"
    assert 2 * PIXEL * np.median(np.abs(places - CENTRE)) == pytest.approx(23, abs=1.2)
    assert 2 * PIXEL * np.median(np.abs(listed[1] + 1j * listed[2] - CENTRE)) > 33
