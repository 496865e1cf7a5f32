"""What is written for HEASoft, ixpeobssim and people."""

import gzip
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from densemble.errors import InputError
from densemble.polarimetry.exports.level1_copy import write_level1_copy
from densemble.polarimetry.observation.mission_files import read_level2
from densemble.stages import observations
from densemble.storage.tables import read_table
from tests.polarization.toy import CLOCK, START, distance, events, power_law

COUNT = 50
FORMATS = Path(__file__).parents[1] / "formats"


def mission_like(path, form, angle="DETPHI2"):
    """Level 1 with the awkward things: two columns of arrays, bits, scaling, checksums, more extensions."""
    rng = np.random.default_rng(4)
    arrays = [rng.integers(0, 900, size).astype(np.int16) for size in rng.integers(0, 40, COUNT)]
    columns = [
        fits.Column("time", "D", array=START + np.arange(COUNT)),
        fits.Column("PIX_PHAS", f"{form}I()", array=arrays),
        fits.Column("STATUS", "16X", array=rng.random((COUNT, 16)) < 0.5),
        fits.Column(angle, "E", array=rng.random(COUNT)),
        fits.Column("ROI_SIZE", "I", bzero=32768, array=rng.integers(0, 60_000, COUNT).astype(np.uint16)),
        fits.Column("PIX_TRK", f"{form}I()", array=[values[::2] for values in arrays]),
    ]
    before = fits.ImageHDU(rng.random((3, 4)), name="PICTURE")
    after = fits.BinTableHDU.from_columns([fits.Column("START", "D", array=[1.0])], name="GTI")
    table = fits.BinTableHDU.from_columns(columns, name="EVENTS")
    table.header["HISTORY"] = "kept"
    fits.HDUList([fits.PrimaryHDU(), before, table, after]).writeto(path, checksum=True)
    return path


@pytest.mark.parametrize(
    ("form", "angle", "packed"), [("Q", "DETPHI2", False), ("P", "detphi2", True), ("P", "PHI2", False)]
)
def test_the_level1_copy_changes_nothing_else(form, angle, packed, toy, rng, tmp_path):
    original = level1 = mission_like(tmp_path / "l1.fits", form, angle)
    if packed:
        (level1 := tmp_path / "l1.fits.gz").write_bytes(gzip.compress(original.read_bytes()))
    drawn = events(rng, np.full(COUNT, 5.0)) | {"time": START + np.arange(COUNT)}
    drawn["flag"][3] = 4
    reconstructed, output = toy.write(tmp_path / "events.parquet", drawn), tmp_path / "copy.fits"
    write_level1_copy(level1, reconstructed, output)
    write_level1_copy(output, reconstructed, tmp_path / "again.fits")
    assert output.read_bytes() == (tmp_path / "again.fits").read_bytes()

    with fits.open(original) as old, fits.open(output, checksum=True) as new:
        new.verify("exception")
        assert all(fits.HDUDiff(old[n], new[n]).identical for n in (0, 1, 3))
        for name in set(old["EVENTS"].columns.names) - {"DETPHI2", "detphi2"}:
            assert all(map(np.array_equal, old["EVENTS"].data[name], new["EVENTS"].data[name]))
        np.testing.assert_allclose(new["EVENTS"].data["DETPHI2"], drawn["phi"], rtol=1e-6)
        np.testing.assert_allclose(
            new["EVENTS"].data["W_NN"], drawn["weight"] * (np.arange(COUNT) != 3), rtol=1e-6
        )
        assert list(new["EVENTS"].header["HISTORY"]) == ["kept"]

    with pytest.raises(InputError, match="not the events of"):
        write_level1_copy(level1, toy.write(reconstructed, drawn | {"time": drawn["time"] + 1}), output)


@pytest.mark.parametrize("calibration", ["simulation", "beam"])
def test_an_exported_list_reads_back_in_its_own_frame(calibration, toy, rng, measured, refused, tmp_path):
    source, beam = (
        toy.write(
            tmp_path / f"{n}.parquet", events(rng, power_law(rng, 100_000, 2), 0.7, 15), simulated=False
        )
        for n in range(2)
    )
    words = ("--polarized", beam, 0.7, 15) if calibration == "beam" else ("--model", toy.folder)
    folder = tmp_path / "export"
    ours = measured(source, *words, "--energy", 2, 8, "--export", folder)
    listed = (
        folder / "du1_events.fits",
        "--modulation",
        folder / "densemble_d1_cube_alpha075_mfact_v001.fits",
    )
    again = measured(*listed)
    assert (again["events"], again["frame"], again["spurious"]) == (ours["events"], "detector", "bounded")
    assert distance(again, ours["degree"], ours["angle_deg"]) < 2
    assert "replace an input" in refused(*listed, "--export", folder)


def test_the_first_stored_formats_open(tmp_path):
    listed = read_level2(FORMATS / "event-list-1.fits")
    assert (len(listed), listed.frame, listed.origin) == (60, "detector", "simulated")
    observations.run(
        observations.Job(names=["a"], results=[FORMATS / "measurement-1.json"], output=tmp_path / "all.csv")
    )
    assert read_table(tmp_path / "all.csv").numbers("events").tolist() == [60]


@pytest.fixture(scope="module")
def page(toy, measured, tmp_path_factory):
    rng, folder = np.random.default_rng(5), tmp_path_factory.mktemp("page")
    energy = power_law(rng, 40_000, 2)
    keywords = CLOCK | {"OBJECT": "<script>document.body.remove()</script> & $1$"}
    source = toy.write(folder / "<b>.parquet", events(rng, energy, 0.4 * (energy > 4), 88), keywords=keywords)
    bins = ("--energy-bins", "2,3,5,8,14,15", "--true-energy-bins", "2,4,8", "--smooth")
    result = measured(
        source, *bins, "--model", toy.folder, "--page", folder / "page.html", "--figures", folder
    )
    return folder / "page.html", result


def test_the_page_holds_the_results_and_loads_nothing(page):
    path, result = page
    text = path.read_text(encoding="utf-8")
    assert "<script" not in text and "<b>" not in text
    assert all(target.startswith("data:") for target in re.findall(r'(?:src|href)="([^"]*)"', text))
    assert json.loads(html.unescape(re.search(r'<pre id="result">(.*?)</pre>', text, re.DOTALL)[1])) == result
    assert "too little signal" in text and "&lt; " in text
    drawn = {file.stem for file in path.parent.glob("*.pdf")}
    binned = {"energy", "energy-stokes", "q-u", "bin-contours"}
    assert drawn == {"contours", "modulation", "true-energy", "smooth", *binned}


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_browser_shows_the_page(page, tmp_path):
    probe = (
        "<script>onload = () => document.title = [...document.images].map(i => i.naturalWidth > 0)</script>"
    )
    probed = tmp_path / "page.html"
    probed.write_text(
        page[0].read_text(encoding="utf-8").replace("</body>", f"{probe}</body>"), encoding="utf-8"
    )
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        ["chromium", *options, "--dump-dom", probed.as_uri()],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    ).stdout
    assert f"<title>{','.join(['true'] * 8)}</title>" in shown
    assert "<h1>Polarization of &lt;script&gt;document.body.remove()&lt;/script&gt; &amp; $1$</h1>" in shown


def test_a_users_files_are_not_replaced(page, toy, measured, refused, tmp_path):
    words = (page[0].with_name("<b>.parquet"), "--model", toy.folder)
    for option, target, name in (("--export", "", "xpbin.sh"), ("--page", "a.html", "a.html")):
        (tmp_path / name).write_text("mine")
        assert "densemble did not write" in refused(*words, option, tmp_path / target)
        (tmp_path / name).unlink()
        assert measured(*words, option, tmp_path / target) == measured(*words, option, tmp_path / target)
