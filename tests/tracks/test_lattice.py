import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from densemble.tracks.batch import concatenate
from densemble.tracks.lattice import positions, turn_angles, turn_tracks
from tests.tracks.made_up import from_pixels, from_windows, pixel_lists, random_windows

seeded = settings(derandomize=True, deadline=None, max_examples=40)
sites = st.lists(st.tuples(st.integers(0, 299), st.integers(0, 351)), min_size=2, max_size=12, unique=True)
symmetries = st.integers(0, 12 - 1)


def numbered(places):
    """One event whose charges number its pixels, so that each can be followed."""
    return from_pixels([(column, row, index + 1) for index, (column, row) in enumerate(places)])


def points(tracks):
    return np.stack(positions(tracks.column, tracks.row), axis=1)[np.argsort(tracks.charge)]


def test_corner_pixels_lie_where_the_mission_puts_them():
    x, y = positions(np.array([0, 299, 0, 299]), np.array([0, 0, 351, 351]))
    assert x == pytest.approx([-7.4625, 7.4875, -7.4875, 7.4625])
    assert y == pytest.approx([7.599373, 7.599373, -7.599373, -7.599373])


@seeded
@given(sites, symmetries)
def test_a_symmetry_keeps_distances_and_turns_directions_as_it_turns_angles(places, symmetry):
    track = numbered(places)
    turned = turn_tracks(track, symmetry)
    assert pdist(points(turned)) == pytest.approx(pdist(points(track)))
    before, after = (np.angle(np.diff(points(each) @ [1, 1j])) for each in (track, turned))
    assert np.exp(1j * turn_angles(before, symmetry)) == pytest.approx(np.exp(1j * after))
    assert pixel_lists(turned) == pixel_lists(from_pixels(*pixel_lists(turned)))


@seeded
@given(sites, symmetries)
def test_six_times_any_symmetry_is_the_identity(places, symmetry):
    track = turned = numbered(places)
    for _ in range(6):
        turned = turn_tracks(turned, symmetry)
    assert pixel_lists(turned) == pixel_lists(track)


def test_the_twelve_symmetries_differ_and_carry_the_truth_along():
    x, y = positions(np.full(12, 160), np.full(12, 171))
    tracks = from_pixels(*[[(160, 171, 9)]] * 12, true_x=x, true_y=y, true_phi=np.full(12, 0.1))
    turned = turn_tracks(tracks, np.arange(12))
    assert len(set(zip(turned.column, turned.row, strict=True))) == 12
    truth = np.stack([turned.events["true_x"], turned.events["true_y"]])
    assert truth == pytest.approx(np.stack(positions(turned.column, turned.row)))
    assert turned.events["true_phi"][[1, 6]] == pytest.approx([0.1 + np.pi / 3, -0.1])


@pytest.mark.parametrize(
    "chosen",
    [slice(3, 9), slice(5, 5), slice(None, None, -2), np.array([7, 0, 7, -1]), np.arange(20) % 3 == 0],
)
def test_taking_and_joining_events(chosen):
    tracks = from_windows(*random_windows(0, 20), time=np.arange(20))
    joined = concatenate([tracks.take(chosen), tracks.take(slice(2))])
    rows = [*np.arange(20)[chosen], 0, 1]
    assert joined.events["time"].tolist() == rows
    assert pixel_lists(joined) == [pixel_lists(tracks)[row] for row in rows]
