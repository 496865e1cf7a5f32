import gzip
import zlib

import numpy as np
import pytest
from astropy.io import fits

from densemble.errors import InputError
from densemble.storage.formats import Format
from densemble.storage.parquet import write_columns
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import read_tracks, track_info, write_tracks
from densemble.tracks.fits_info import events_table
from densemble.tracks.moments import analyse_moments
from tests.tracks.made_up import (
    array_column,
    from_windows,
    pixel_lists,
    random_windows,
    table,
    write_with_astropy,
)

WINDOWS, IMAGES = random_windows(2, 30)


@pytest.fixture
def whole(tmp_path):
    columns = [
        array_column("PIX_PHAS", IMAGES, "PI()"),
        fits.Column("TIME", "D", array=np.arange(30)),
        fits.Column("DU_STATUS", "I", array=np.zeros(30)),
    ]
    extensions = table("GTI", START=[0], STOP=[30]), table("MONTE_CARLO", ENERGY=np.ones(30))
    return write_with_astropy(tmp_path / "whole.fits", WINDOWS, columns, *extensions)


def outcome(path, content):
    """The tracks, which must be safe to analyse, or None after a message of one line that names the file."""
    path.write_bytes(content)
    try:
        track_info(path)
        tracks = read_tracks(path)
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error).strip()
        return None
    finally:
        path.unlink()
    assert ((tracks.column >= 0) & (tracks.column < 300) & (tracks.row >= 0) & (tracks.row < 352)).all()
    assert np.isfinite(analyse_moments(main_clusters(tracks)).phi).all()
    return tracks


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_every_truncation_is_refused(whole, compress):
    content = compress(whole.read_bytes())
    for size in [0, 1, 2, *range(7, len(content), len(content) // 40), len(content) - 1]:
        assert outcome(whole.with_name(f"cut-{size}"), content[:size]) is None


def test_padding_after_the_last_table_is_no_damage(whole):
    assert len(outcome(whole.with_name("padded"), whole.read_bytes() + bytes(5000))) == 30


@pytest.mark.parametrize("part", ["headers", "rows", "anywhere", "gzip"])
def test_random_damage_gives_tracks_or_a_message(whole, part):
    rng = np.random.default_rng(zlib.crc32(part.encode()))
    events, original = events_table(whole), whole.read_bytes()
    content = np.frombuffer(gzip.compress(original) if part == "gzip" else original, np.uint8)
    places = {
        "headers": np.flatnonzero(content[: events.start] != ord(" ")),
        "rows": np.arange(events.start, events.heap.start),
    }.get(part, np.arange(len(content)))
    bytes_to_use = list(b"0123456789-.' PQIXAE") if part == "headers" else [0, 1, 127, 128, 255, 40]
    refused = 0
    for trial in range(100):
        changed, count = content.copy(), rng.integers(1, 6)
        changed[rng.choice(places, count)] = rng.choice(bytes_to_use, count)
        tracks = outcome(whole.with_name(f"{trial}.fits"), changed.tobytes())
        refused += tracks is None
        if tracks is not None and part == "gzip":
            assert pixel_lists(tracks) == pixel_lists(from_windows(WINDOWS, IMAGES))
    assert refused > 5


@pytest.mark.parametrize(
    "keyword", ["NAXIS", "NAXIS1", "NAXIS2", "PCOUNT", "TFIELDS", "TFORM1", "TFORM2", "BITPIX"]
)
def test_impossible_sizes_in_the_header_are_refused(whole, keyword):
    content = whole.read_bytes()
    at = content.index(f"{keyword:8}=".encode(), 2880)
    for trial, value in enumerate([-1, 10**18, 2.5, "text", "999999999999J", "PZ"]):
        changed = content[:at] + fits.Card(keyword, value).image.encode() + content[at + 80 :]
        assert outcome(whole.with_name(f"{trial}.fits"), changed) is None, value


def test_damaged_parquet_gives_the_same_tracks_or_a_message(tmp_path):
    tracks = from_windows(WINDOWS, IMAGES)
    write_tracks(tmp_path / "whole.parquet", [tracks], {})
    content, rng = np.fromfile(tmp_path / "whole.parquet", np.uint8), np.random.default_rng(0)
    assert outcome(tmp_path / "cut.parquet", content[:-9].tobytes()) is None
    for place in rng.integers(0, len(content), 100):
        changed = content.copy()
        changed[place] ^= 1 << rng.integers(8)
        found = outcome(tmp_path / "changed.parquet", changed.tobytes())
        assert found is None or pixel_lists(found) == pixel_lists(tracks)


def test_windows_that_mostly_disagree_with_their_pixels_are_refused(tmp_path):
    path = write_with_astropy(
        tmp_path / "a.fits", WINDOWS + np.c_[[0, 30_000, 0, 30_000]], [array_column("PIX_PHAS", IMAGES)]
    )
    with pytest.raises(InputError, match="30 in 30 events do not fill a window on the 300×352 chip"):
        read_tracks(path)


def test_files_of_another_kind_are_named_for_what_they_are(tmp_path):
    table("EVENTS", PI=[1], Q=[0], U=[2]).writeto(tmp_path / "level2.fits")
    table("SPECRESP", SPECRESP=[1]).writeto(tmp_path / "response.fits")
    write_columns(tmp_path / "events.parquet", {"phi": [1.0]}, Format("events", 1), {})
    (tmp_path / "notes.txt").write_text("a,b\n1,2\n")
    causes = {
        "level2.fits": "Level-2",
        "response.fits": "no EVENTS",
        "events.parquet": "holds densemble events",
        "notes.txt": "not a FITS",
    }
    for name, cause in causes.items():
        for read in (track_info, read_tracks):
            with pytest.raises(InputError, match=cause):
                read(tmp_path / name)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("checksum", [True, "datasum"])
def test_a_zeroed_block_fails_the_checksum(whole, compress, checksum):
    with fits.open(whole) as hdus:
        hdus.writeto(summed := whole.with_name("summed.fits"), checksum=checksum)
    content, start = summed.read_bytes(), events_table(summed).heap.start
    assert len(outcome(whole.with_name("sound"), compress(content))) == 30
    assert len(outcome(whole.with_name("renamed"), compress(content.replace(b"TIME    ", b"Time    ")))) == 30
    zeroed = content[:start] + bytes(512) + content[start + 512 :]
    assert outcome(whole.with_name("zeroed"), compress(zeroed)) is None
