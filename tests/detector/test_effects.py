"""The simulator's uneven gains and offsets, and the direct measurements that find them again."""

import numpy as np
import pytest

from densemble.polarimetry.detector.electronics import measure_noise, measure_trigger
from densemble.polarimetry.detector.pixel_gains import curvature_sums, pixel_gains
from densemble.polarimetry.detector.shapes import SHAPES, measure_shapes
from densemble.polarimetry.networks.views import charge_centres
from densemble.tracks.batch import concatenate
from densemble.tracks.clusters import main_clusters
from densemble.tracks.lattice import GAS_BOTTOM, turn_tracks
from densemble.tracks.moments import analyse_moments
from densemble.tracks.simulation.draws import pixel_gain_map, smooth_gain_map
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate


def line(events=2000, source=None, **detector):
    source = Source(energy=4.5, **(source or {}))
    return concatenate(list(simulate(source, Detector(gas_only=True, **detector), events, seed=1)))


def log_charge(tracks):
    return np.log(charge_centres(main_clusters(tracks))[0])


def test_charge_follows_each_kind_of_gain():
    tracks = line(event_gain_spread=0.2)
    assert np.var(log_charge(tracks)) - np.var(log_charge(line())) == pytest.approx(0.2**2, rel=0.25)
    tracks = line(chip_gain_spread=0.1, chip=3)
    expected = 0.1 * smooth_gain_map(3, tracks.events["true_x"], tracks.events["true_y"])
    assert np.polyfit(expected, log_charge(tracks), 1)[0] == pytest.approx(1, abs=0.12)
    charges = log_charge(line(charging=0.3, charging_time=4))  # the run lasts 20 s
    assert np.median(charges[-500:]) - np.median(charges[:20]) == pytest.approx(np.log(0.7), abs=0.07)


def test_attachment_takes_charge_on_the_way():
    tracks = line(attachment=0.5, threshold=0)
    drift = (tracks.events["true_z"] - GAS_BOTTOM) / 10
    plain = line(threshold=0)
    slopes = [np.polyfit(t.events["true_z"] / 10, log_charge(t), 1)[0] for t in (tracks, plain)]
    assert drift.max() > 0.9 and slopes[0] - slopes[1] == pytest.approx(-0.5, abs=0.06)


def test_the_trigger_offset_raises_only_the_bright_pixels():
    plain, raised = line(), line(trigger_offset=30)
    before, after = (np.median(np.maximum.reduceat(t.charge, t.offsets[:-1])) for t in (plain, raised))
    assert after - before == pytest.approx(30, abs=15)
    assert measure_noise(raised, 20).own == pytest.approx(8.6, abs=0.7)


@pytest.mark.parametrize(("threshold", "coherent"), [(0, 0), (0, 4), (20, 0)])
def test_the_windows_give_the_noise_and_the_trigger(threshold, coherent):
    tracks = line(threshold=threshold, coherent_noise=coherent, trigger_threshold=300)
    noise = measure_noise(tracks, threshold)
    assert noise.own == pytest.approx(8.6, abs=0.6)
    assert noise.coherent == pytest.approx(coherent, abs=1.2)
    assert measure_trigger(tracks) == pytest.approx(300, rel=0.07)


def test_shapes_ignore_direction_and_follow_the_gain():
    tracks = line(200, source={"half_width": 1})
    x, shapes = measure_shapes(tracks, 45)
    for symmetry in (1, 7):
        np.testing.assert_allclose(measure_shapes(turn_tracks(tracks, symmetry), 45)[1], shapes, atol=2e-3)
    doubled = measure_shapes(tracks.scaled(2), 45, gain=2)
    np.testing.assert_allclose(np.c_[doubled], np.c_[x, shapes], atol=2e-3)
    narrow = measure_shapes(line(200, diffusion=30), 45)[1]
    assert narrow[:, SHAPES.index("width")].mean() < shapes[:, SHAPES.index("width")].mean() - 0.2


def test_pixel_gains_are_found_from_tracks_that_overlap():
    clusters = main_clusters(line(5000, source={"half_width": 1.5}, pixel_gain_spread=0.2, chip=5))
    found, lit = pixel_gains([curvature_sums(clusters)], 0.2), np.s_[150:200, 128:172]
    assert np.std(np.log(found[lit]) - 0.2 * pixel_gain_map(5)[lit]) < 0.07
    sparse = main_clusters(line(2000, pixel_gain_spread=0.2))
    assert pixel_gains([curvature_sums(sparse)], 0.2) is None


@pytest.mark.parametrize("half_width", [0, 0.1, 0.4])
def test_equalizing_leaves_a_narrow_beams_polarization(half_width):
    source = {"half_width": half_width, "degree": 1}
    clusters = main_clusters(line(6000, source=source))
    gains = pixel_gains([curvature_sums(clusters)], 0.2)
    evened = clusters if gains is None else clusters.scaled(1 / gains[clusters.row, clusters.column])
    before, after = (np.cos(2 * analyse_moments(tracks).phi).mean() for tracks in (clusters, evened))
    assert after == pytest.approx(before, rel=0.03)
