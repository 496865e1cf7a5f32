import gzip
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st

from densemble.errors import InputError
from densemble.tracks.batch import Tracks, concatenate
from densemble.tracks.files import read_chosen, read_tracks, track_chunks, track_info, write_tracks
from densemble.tracks.fits_info import events_table
from densemble.tracks.info import TrackInfo
from tests.tracks.made_up import (
    array_column,
    from_pixels,
    from_windows,
    pixel_lists,
    random_windows,
    table,
    write_with_astropy,
)

ENDINGS = ["fits", "fits.gz", "parquet"]
WINDOWS, IMAGES = random_windows(1, 40)
EXPECTED = pixel_lists(from_windows(WINDOWS, IMAGES))


@pytest.mark.parametrize("ending", ENDINGS)
@settings(derandomize=True, deadline=None, max_examples=12)
@given(seed=st.integers(0, 999), events=st.integers(0, 30), cut=st.integers(0, 30), size=st.integers(1, 40))
def test_round_trip(tmp_path_factory, ending, seed, events, cut, size):
    path = tmp_path_factory.mktemp("it's a folder") / f"tracks.{ending}"
    truth = np.random.default_rng(seed).random(events, np.float32)
    tracks = from_windows(*random_windows(seed, events), time=2e8 + truth.astype(float), true_phi=truth)
    info = TrackInfo(
        events, 20, [[1.5, 2e8]], "DU2", {"OBJECT": "Tycho's", "DETNAM": "DU2"}, True, {"seed": seed}
    )
    write_tracks(path, [tracks.take(slice(cut)), tracks.take(slice(cut, None))], info.provenance())

    chunks = [decode() for decode in list(track_chunks(path, size))]
    assert max(map(len, chunks)) <= size
    assert pixel_lists(concatenate(chunks)) == pixel_lists(tracks)
    np.testing.assert_equal(concatenate(chunks).events, tracks.events)
    assert pixel_lists(read_tracks(path, cut // 2, cut + 3)) == pixel_lists(tracks)[cut // 2 : cut + 3]
    assert track_info(path) == info


@pytest.mark.parametrize("ending", ["fits", "fits.gz"])
def test_astropy_reads_what_we_write(tmp_path, ending):
    tracks = from_windows(WINDOWS, IMAGES, true_energy=np.arange(40.0))
    write_tracks(tmp_path / f"a.{ending}", [tracks.take(slice(9)), tracks.take(slice(9, None))], {})
    with fits.open(tmp_path / f"a.{ending}") as file:
        file.verify("exception")
        assert [list(pixels) for pixels in file["EVENTS"].data["PIX_PHAS"]] == [list(i.flat) for i in IMAGES]
        assert file["EVENTS"].data["MAX_CHIPY"].tolist() == WINDOWS[3].tolist()
        assert file["MONTE_CARLO"].data["ENERGY"].tolist() == list(range(40))


def test_tracks_without_windows_are_written_in_their_bounding_boxes(tmp_path):
    tracks = from_pixels([(0, 0, 5), (299, 351, 6)], [], [(8, 9, 7)])
    write_tracks(tmp_path / "a.fits", [tracks], {})
    assert pixel_lists(read_tracks(tmp_path / "a.fits")) == pixel_lists(tracks)
    with pytest.raises(ValueError, match="beyond the chip"):
        write_tracks(tmp_path / "b.fits", [from_pixels([(300, 0, 5)])], {})
    assert [path.name for path in tmp_path.iterdir()] == ["a.fits"]


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.evt"])
@pytest.mark.parametrize("form", ["PI()", "QI()", "PJ()", "QE()"])
@pytest.mark.parametrize("lower", [False, True])
def test_we_read_what_astropy_writes(tmp_path, name, form, lower):
    columns = [
        fits.Column("STATUS", "16X", array=np.ones((40, 16), bool)),
        fits.Column("NOTE", "3A", array=["abc"] * 40),
        fits.Column("TRG_ID", "J", bzero=2**31, array=np.arange(40, dtype=np.uint32) + 3_000_000_000),
        fits.Column("PHI2", "E", array=np.full(40, np.nan)),
        array_column("OTHER", [np.ones(3, np.uint8)] * 40, "PB()"),
        array_column("PIX_PHAS", IMAGES, form),
    ]
    path = write_with_astropy(tmp_path / name, WINDOWS, columns, lower=lower, ZSUPTHR=25)
    tracks = read_tracks(path)
    assert pixel_lists(tracks) == EXPECTED
    assert tracks.events["trg_id"][-1] == 3_000_000_039
    assert track_info(path) == TrackInfo(40, threshold=25)


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_equalized_pixels_of_the_main_track_are_used_where_present(tmp_path, name):
    columns = [
        array_column("PIX_PHAS", [image + 256 for image in IMAGES]),
        array_column("PIX_PHAS_EQ", [8 * np.where(image > 0, image, 99) - 3 for image in IMAGES]),
        array_column("PIX_TRK", [np.where(image > 0, 0, -1) for image in IMAGES]),
        fits.Column("DU_STATUS", "I", array=np.full(40, 2)),
    ]
    path = write_with_astropy(tmp_path / name, WINDOWS, columns)
    assert pixel_lists(read_tracks(path)) == EXPECTED
    assert track_info(path).equalized


@pytest.mark.parametrize("form", ["I", "16X"])
def test_diagnostic_events_lose_their_offset(tmp_path, form):
    status = np.arange(40) % 8
    images = [np.where(i > 0, i, -7) + 256 if bits & 2 else i for i, bits in zip(IMAGES, status, strict=True)]
    stored = status if form == "I" else (status[:, None] >> np.arange(16) & 1).astype(bool)
    columns = [array_column("PIX_PHAS", images), fits.Column("DU_STATUS", form, array=stored)]
    assert pixel_lists(read_tracks(write_with_astropy(tmp_path / "a.fits", WINDOWS, columns))) == EXPECTED


def test_empty_and_impossible_windows_keep_their_rows(tmp_path):
    windows, images = WINDOWS.copy(), list(IMAGES)
    images[0], images[1] = np.zeros(0), np.append(images[1], 5)
    windows[:2, 2] += 300
    windows[1, 3] = windows[0, 3] - 1
    path = write_with_astropy(tmp_path / "a.fits", windows, [array_column("PIX_PHAS", images)])
    assert pixel_lists(read_tracks(path)) == [[]] * 4 + EXPECTED[4:]
    write_tracks(tmp_path / "b.fits", [read_tracks(path)], {})
    assert pixel_lists(read_tracks(tmp_path / "b.fits")) == [[]] * 4 + EXPECTED[4:]


def test_a_file_without_events_gives_one_empty_chunk(tmp_path):
    path = write_with_astropy(
        tmp_path / "a.fits", WINDOWS[:, :0], [array_column("PIX_PHAS", [])], table("GTI", START=[], STOP=[])
    )
    assert [len(decode()) for decode in track_chunks(path)] == [0]
    assert track_info(path) == TrackInfo(0, good_times=[])


def test_truth_that_does_not_match_the_events_row_for_row_is_left_out(tmp_path):
    truth = table("MONTE_CARLO", ENERGY=np.ones(41))
    path = write_with_astropy(tmp_path / "a.fits", WINDOWS, [array_column("PIX_PHAS", IMAGES)], truth)
    assert "true_energy" not in read_tracks(path).events


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_rows_may_be_in_another_order_than_the_heap(tmp_path, compress):
    path = write_with_astropy(tmp_path / "a.fits", WINDOWS, [array_column("PIX_PHAS", IMAGES)])
    events, content = events_table(path), np.fromfile(path, np.uint8)
    order = np.random.default_rng(0).integers(0, 40, 40)
    rows = content[events.start : events.heap.start].reshape(40, -1)
    rows[:] = rows[order]
    path.write_bytes(compress(content.tobytes()))
    assert pixel_lists(concatenate([each() for each in track_chunks(path, 7)])) == [
        EXPECTED[i] for i in order
    ]


@pytest.mark.parametrize(("form", "gap"), [("PI()", 2880 * 10**6), ("QI()", 2880 * 2 * 10**6)])
def test_heaps_of_over_2_and_4_gigabytes(tmp_path, form, gap):
    """The heap's second half is moved beyond a hole, which takes no room on disk."""
    path = write_with_astropy(tmp_path / "a.fits", WINDOWS, [array_column("PIX_PHAS", IMAGES, form)])
    events, content = events_table(path), np.fromfile(path, np.uint8)
    width = 4 if form[0] == "P" else 8
    offsets = (
        content[events.start : events.heap.start].reshape(40, -1)[20:, width : 2 * width].view(f">u{width}")
    )
    middle = events.heap.start + int(offsets[0, 0])
    offsets += gap
    old, new = (fits.Card("PCOUNT", len(events.heap) + more).image[:30].encode() for more in (0, gap))
    with path.open("wb") as file:
        file.write(content[:middle].tobytes().replace(old, new))
        file.seek(middle + gap)
        file.write(content[middle:].tobytes())
    assert pixel_lists(read_tracks(path)) == EXPECTED
    path.unlink()


def test_windows_as_large_as_the_chip_are_read_a_few_at_a_time(tmp_path):
    corners = from_pixels(*[[(0, 0, 5), (299, 351, 6)]] * 100)
    write_tracks(tmp_path / "a.fits.gz", [corners] * 4, {})
    chunks = [decode() for decode in track_chunks(tmp_path / "a.fits.gz")]
    assert max(map(len, chunks)) <= 160
    assert pixel_lists(concatenate(chunks)) == pixel_lists(corners) * 4


@pytest.mark.parametrize("ending", ["fits", "fits.gz"])
def test_memory_does_not_grow_with_the_file(tmp_path, ending):
    chunk = from_windows(WINDOWS, IMAGES, true_phi=np.zeros(40)).take(np.arange(4000) % 40)

    def peak(chunks):
        tracemalloc.start()
        write_tracks(tmp_path / f"a.{ending}", [chunk] * chunks, {})
        events = sum(len(decode()) for decode in track_chunks(tmp_path / f"a.{ending}", 4000))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert events == 4000 * chunks
        return most

    peak(1)
    assert peak(60) < 1.5 * peak(15)


@pytest.mark.parametrize("ending", ENDINGS)
def test_chosen_events_come_in_the_order_given(tmp_path, ending):
    write_tracks(tmp_path / f"a.{ending}", [from_windows(WINDOWS, IMAGES).take(np.arange(9000) % 40)], {})
    chosen = [8999, 3, 8191, 8192, 3]
    assert pixel_lists(read_chosen(tmp_path / f"a.{ending}", chosen)) == [
        EXPECTED[row % 40] for row in chosen
    ]
    with pytest.raises(InputError, match="no event 9000"):
        read_chosen(tmp_path / f"a.{ending}", [9000])


def test_parquet_with_pixels_off_the_chip_is_refused(tmp_path):
    off = Tracks(np.array([0, 1]), *np.array([[5], [352], [50]], np.int16))
    write_tracks(tmp_path / "a.parquet", [off], {})
    with pytest.raises(InputError, match="`row` lists"):
        read_tracks(tmp_path / "a.parquet")


def test_simulating_to_parquet_and_reading_it_needs_no_fits_library(tmp_path):
    script = (
        "import sys, densemble.tracks.simulation.to_file, densemble.tracks.files as files, pathlib;"
        "files.read_tracks(pathlib.Path(sys.argv[1])); sys.exit(bool({'astropy', 'isal'} & set(sys.modules)))"
    )
    write_tracks(tmp_path / "a.parquet", [from_pixels([(1, 2, 3)])], {})
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.parquet"]).returncode == 0


@pytest.mark.parametrize("name", ["tracks-1.parquet", "tracks-1.fits.gz"])
def test_version_1_still_opens(name):
    path = Path(__file__).parents[1] / "formats" / name
    info, tracks = track_info(path), read_tracks(path)
    assert (info.events, info.threshold, info.simulation["source"]["energy"]) == (3, 20, 4.5)
    assert tracks.events["true_energy"].tolist() == [4.5] * 3
    assert (tracks.pixels.tolist(), tracks.charge.sum(), tracks.column.sum(), tracks.row.sum()) == (
        [74, 68, 64],
        45108,
        28444,
        31921,
    )
