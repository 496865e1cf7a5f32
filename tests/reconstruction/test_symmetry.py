"""Turning or mirroring a track turns the answer, so the network cannot invent a polarization."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from densemble.polarimetry.model import load_model
from densemble.tracks.batch import Tracks
from densemble.tracks.clusters import main_clusters
from densemble.tracks.lattice import turn_angles, turn_tracks

BLOB = {
    (a, b): round(500 * np.exp(-(a * a + a * b + b * b) / 4.5))
    for a in range(-4, 5)
    for b in range(-4, 5)
    if a * a + a * b + b * b <= 13
}
SUBGROUPS = {
    "none": [0],
    "half turn": [0, 3],
    "third turns": [0, 2, 4],
    "sixth turns": range(6),
    "mirror along pixels": [0, 6],
    "mirror between pixels": [0, 7],
    "two mirrors": [0, 3, 6, 9],
    "all": range(12),
}


def symmetric_track(pixels, subgroup):
    """The union of a pattern's images under `subgroup`, on a round cloud like a soft photon's."""
    pattern = BLOB | pixels
    places = np.array([(176 - b, 150 + a + (b + 1) // 2) for a, b in pattern], np.int16)
    track = Tracks(
        np.array([0, len(places)]), places[:, 1], places[:, 0], np.array([*pattern.values()], np.int16)
    )
    image = np.zeros((352, 300), np.int16)
    for symmetry in subgroup:
        turned = turn_tracks(track, symmetry)
        np.maximum.at(image, (turned.row, turned.column), turned.charge)
    row, column = np.nonzero(image)
    return Tracks(np.array([0, len(row)]), column.astype(np.int16), row.astype(np.int16), image[row, column])


def vectors(answer):
    return answer["weight"] * np.exp(2j * answer["phi"])


def assert_equivariant(model, clusters, symmetries=range(12)):
    before = model.predict(clusters)
    marked = replace(clusters, events={"true_x": before["x"], "true_y": before["y"]})
    for symmetry in symmetries:
        turned = turn_tracks(marked, symmetry)
        after = model.predict(turned)
        expected = before | {"phi": turn_angles(before["phi"], symmetry)}
        np.testing.assert_allclose(vectors(after), vectors(expected), atol=2e-5)
        for name in ("sigma", "energy", "p_gas"):
            np.testing.assert_allclose(after[name], before[name], rtol=1e-3, atol=1e-5)
        np.testing.assert_allclose(after["x"], turned.events["true_x"], atol=1e-5)
        np.testing.assert_allclose(after["y"], turned.events["true_y"], atol=1e-5)
    return before


def test_simulated_tracks(bundled, pl2_tracks):
    clusters = main_clusters(pl2_tracks.take(slice(300)))
    assert_equivariant(bundled, clusters.take(clusters.pixels > 0))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.dictionaries(st.tuples(st.integers(-5, 5), st.integers(-5, 5)), st.integers(21, 400), max_size=30),
    st.sampled_from(sorted(SUBGROUPS)),
)
@example({}, "none")
@example({(2, 0): 50}, "mirror along pixels")
@example({(2, 1): 300, (3, 1): 200}, "half turn")
@example({(2, 1): 300, (3, 1): 200}, "third turns")
@example({(2, 1): 300, (3, 1): 200}, "mirror between pixels")
def test_symmetric_and_arbitrary_patterns(bundled, pixels, symmetry):
    answer = assert_equivariant(bundled, symmetric_track(pixels, SUBGROUPS[symmetry]))
    if 2 in SUBGROUPS[symmetry]:
        assert answer["weight"][0] < 1e-5  # no axis survives a third of a turn


@pytest.mark.parametrize("model", ["model-1", "square-model-1"])
def test_other_losses_and_the_papers_three_rotations(samples, pl2_tracks, model):
    clusters = main_clusters(pl2_tracks.take(slice(40)))
    symmetries = (2, 4) if "square" in model else range(12)
    assert_equivariant(load_model(samples / model, "cpu"), clusters.take(clusters.pixels > 0), symmetries)
