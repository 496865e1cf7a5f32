from dataclasses import astuple

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from benchmarks._detector_reference import GEANT4, simulate_line, summarise
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import read_tracks
from densemble.tracks.flags import NO_AXIS, NO_CLUSTER
from densemble.tracks.lattice import positions, turn_angles, turn_tracks
from densemble.tracks.moments import analyse_moments
from tests.tracks.made_up import from_pixels, from_windows, pixel_lists, random_windows


def between_axes(first, second):
    return np.abs((first - second + np.pi / 2) % np.pi - np.pi / 2)


def brightest_by_distance(pixels, threshold):
    pixels = np.array([pixel for pixel in pixels if pixel[2] > threshold], int).reshape(-1, 3)
    centres = np.stack(positions(pixels[:, 0], pixels[:, 1]), axis=1)
    count, labels = connected_components(cdist(centres, centres) < 0.051)
    groups = [pixels[labels == label] for label in range(count) if (labels == label).sum() >= 6]
    return list(map(tuple, max(groups, key=lambda group: group[:, 2].sum()).tolist())) if groups else []


@pytest.mark.parametrize("threshold", [0, 20, 700])
def test_clusters_agree_with_a_graph_search(threshold):
    tracks = from_windows(*random_windows(threshold, 300))
    expected = [brightest_by_distance(pixels, threshold) for pixels in pixel_lists(tracks)]
    assert 50 < sum(map(bool, expected)) < 300
    assert pixel_lists(main_clusters(tracks, threshold)) == expected


def test_an_even_row_of_pixels_has_the_moments_of_a_uniform_distribution():
    moments = analyse_moments(from_pixels([(column, 100, 50) for column in range(40, 51)]))
    assert (moments.pixels[0], moments.pha[0], moments.flag[0]) == (11, 550, 0)
    assert moments.m2l[0] == pytest.approx(0.05**2 * (11**2 - 1) / 12)
    assert [moments.m2t[0], moments.phi[0], moments.weight[0]] == pytest.approx([0, 0, 1], abs=1e-9)
    assert (moments.x_centre[0], moments.y_centre[0]) == pytest.approx(positions(45, 100))


def test_the_impact_point_is_at_the_faint_end():
    charges = [40, 40, 40, 40, 40, 40, 300, 600, 300]
    moments = analyse_moments(from_pixels([(100 + step, 50, charge) for step, charge in enumerate(charges)]))
    assert moments.x[0] < moments.x_centre[0] - 0.15
    assert moments.m3l[0] < 0


def test_failed_events_keep_their_rows_with_flags_and_finite_values():
    def line(length, charge):
        return [(column, 7, charge) for column in range(length)]

    tracks = from_pixels([], line(5, 900), line(9, 20), line(9, 36), line(6, 37), line(300, 32767))
    moments = analyse_moments(main_clusters(tracks))
    assert moments.flag.tolist() == [NO_CLUSTER, NO_CLUSTER, NO_CLUSTER, NO_AXIS, 0, 0]
    assert moments.weight[:4].tolist() == [0] * 4
    assert np.isfinite(astuple(moments)).all()
    assert len(analyse_moments(main_clusters(from_pixels())).phi) == 0


def test_the_analysis_commutes_with_every_symmetry():
    tracks = simulate_line(5.0, 600, seed=1)
    symmetry = np.arange(600) % 12
    plain, turned = (analyse_moments(main_clusters(each)) for each in (tracks, turn_tracks(tracks, symmetry)))
    assert turned.pha.tolist() == plain.pha.tolist()
    assert between_axes(turned.phi, turn_angles(plain.phi, symmetry)).max() < 1e-6
    assert turned.weight == pytest.approx(plain.weight)


def test_real_tracks_agree_with_the_detector_teams_reconstruction(reference_data):
    moments = analyse_moments(main_clusters(read_tracks(reference_data / "detector/fe55_tracks.fits"), 9), 9)
    reference = np.genfromtxt(reference_data / "detector/fe55_reference.csv", delimiter=",", names=True)
    assert (between_axes(moments.phi_first, reference["phi_first"]) < 1e-3).sum() >= 495
    assert (between_axes(moments.phi, reference["phi_moments"]) < 1e-3).sum() >= 490
    assert (moments.pha == reference["pha"]).sum() >= 495


@pytest.mark.parametrize("energy", GEANT4)
def test_geant4_lines_give_their_quoted_moments(reference_data, energy):
    found = summarise(read_tracks(reference_data / f"geant4/line_{energy}keV.fits.gz"))
    assert {name: found[name] for name in GEANT4[energy]} == pytest.approx(GEANT4[energy], abs=0.001)
