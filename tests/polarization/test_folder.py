"""An observation's folder, as the archive lays it out, with real tracks."""

import contextlib
import gzip
import html
import json
import re
import shlex
import shutil

import numpy as np
import pytest
from astropy.io import fits

from benchmarks._dag import run_stages
from benchmarks._flight import POINTING, write_level2
from densemble.errors import InputError
from densemble.polarimetry import reconstruct as reconstruction
from densemble.polarimetry.observation.folder import find_units
from densemble.storage.columns import take
from densemble.tracks.files import read_tracks
from tests.polarization.flight import region
from tests.polarization.toy import distance, write_modulation

# Rows of the 6,000 tracks: those that Level 2 lacks, and of the others the occulted and the particles.
UNLISTED, OCCULTED, PARTICLES = slice(0, None, 3), slice(1, 301, 3), slice(2, 152, 3)
ROLL = 91


def status(rows, bit):
    bits = np.zeros((6000, 16), bool)
    bits[rows, bit], bits[::7, 12] = True, True
    return bits


@pytest.fixture(scope="module")
def observation(level1, tmp_path_factory):
    """One unit in two parts, one gzipped. Its source is at −20° on the chip, and so at 71° on the sky."""
    folder = tmp_path_factory.mktemp("archive") / "01001099"
    (folder / "event_l1").mkdir(parents=True)
    moments, rows = reconstruction.reconstruct(read_tracks(level1)), fits.getdata(level1, "EVENTS")
    time, border = moments["time"].copy(), np.zeros(6000)
    time[3001], border[PARTICLES] = time[3002], 5
    more = [
        fits.Column("TIME", "D", array=time),
        fits.Column("STATUS2", "16X", array=status(OCCULTED, 10)),
        fits.Column("TRK_BORD", "I", array=border),
        fits.Column("EVT_FRA", "E", array=np.full(6000, 0.95)),
        fits.Column("NUM_PIX", "I", array=np.full(6000, 60)),
    ]
    for part, chosen in ((1, slice(3000)), (2, slice(3000, None))):
        columns = [
            fits.Column(c.name, c.format, array=rows[c.name][chosen])
            for c in rows.columns
            if c.name != "TIME"
        ]
        columns += [fits.Column(c.name, c.format, array=c.array[chosen]) for c in more]
        table = fits.BinTableHDU.from_columns(columns, name="EVENTS")
        table.header.update(POINTING, DETNAM="DU1")
        table.writeto(path := folder / "event_l1" / f"ixpe0100100{part}_det1_evt1_v01.fits", checksum=True)
    path.with_suffix(".fits.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    path.unlink()
    sky = 300.5 * (1 + 1j) + 51.6 / 2.6 * np.exp(1j * np.radians(ROLL + 90)) * (
        moments["x_moments"] + 1j * moments["y_moments"]
    )
    listed = {
        "time": time,
        "energy": moments["pha"] / np.median(moments["pha"] / moments["true_energy"]),
        "stokes": 2 * np.exp(2j * (moments["phi_moments"] + np.radians(ROLL))) - 0.002,
        "x": sky.real,
        "y": sky.imag,
        "trg_id": moments["trg_id"],
    }
    kept = np.delete(np.arange(6000), UNLISTED)
    write_level2(
        folder / "event_l2" / "ixpe01001099_det1_evt2_v02.fits.gz", **take(listed, kept), OBJECT="NONE"
    )
    return folder


def test_files_are_found_by_unit_part_and_version(tmp_path):
    names = [
        "02_det1_evt1_v02.fits.gz",
        "01_det1_evt1_v01.fits",
        "99_det1_evt2_v10.fits.gz",
        "99_det2_evt2_v03.fits",
    ]
    passed_over = [
        "01_det1_evt1_v01.fits.gz",
        "99_det1_evt2_v09.fits",
        "01_det1_evt2_v11.fits",
        "99_det2_evt2_v04_src.fits",
    ]
    for name in (*names, *passed_over, "01_det1_att_v01.fits"):
        (tmp_path / f"ixpe020097{name}").touch()
    found = [
        [[p.name[10:] for p in files] for files in (unit.level1, unit.level2)]
        for unit in find_units(tmp_path)
    ]
    assert found == [[[names[1], names[0]], [names[2]]], [[], [names[3]]]]


@pytest.fixture(scope="module")
def result(observation, measured):
    """With its page, and the number of rows that were reconstructed."""
    reconstructed, original = [], reconstruction.reconstruct_file

    def counting(*arguments, **options):
        reconstructed.append(original(*arguments, **options).events)

    source = region(observation.parent / "my source.reg", "circle(300.5,300.5,200)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reconstruction, "reconstruct_file", counting)
        words = (
            "--source-region",
            source,
            "--energy-bins",
            "2,4,8",
            "--page",
            observation.parent / "page.html",
        )
        return measured(observation, *words), sum(reconstructed)


def test_one_argument_gives_the_degree_on_the_sky(result):
    result, reconstructed = result
    assert distance(result, 0.8, 71) < 3.5 and (result["frame"], result["spurious"]) == ("sky", "subtracted")
    first, second = result["files"]
    assert [first["removed"][cut] for cut in ("flagged in STATUS2", "not in Level 2", "like particles")] == [
        100,
        1000,
        50,
    ]
    assert second["removed"]["not in Level 2"] == 1000 and second["positions"] == "network"
    assert reconstructed == 6000 - 2000 - 100 - 50
    assert first["live_time"] + second["live_time"] == pytest.approx(60, abs=3.1)
    assert not any("no Level-1 file" in warning for warning in result["warnings"])


def test_the_page_says_how_to_repeat_it(result, observation, measured):
    text = (observation.parent / "page.html").read_text(encoding="utf-8").partition("<details>")[0]
    assert "<h1>Polarization of observation 01001099</h1>" in text
    # The tracks show that these raw pixels are even.
    assert "(from Level 2)" in text and "not gain-equalized" not in text
    assert all(words in text for words in ("circle(300.5,300.5,200)", "evt2_v02.fits.gz", " s (DU1)"))
    command = shlex.split(html.unescape(re.search(r'<pre class="command">(.*?)</pre>', text)[1]))
    assert command[:2] == ["densemble", "polarization"] and measured(*command[2:]) == result[0]


def test_level_2_alone_is_a_choice(observation, measured, refused, tmp_path):
    assert "--caldb" in refused(observation, "--no-tracks")
    result = measured(
        observation, "--modulation", write_modulation(tmp_path / "m.fits", lambda e: e / 20, weights="NONE")
    )
    assert result["calibration"] == "modulation file" and abs(result["angle_deg"] - 71) < 10


def studied(folder, row, **analysis):
    """The result of the study `observations`, for a table of one row of a file and a source region."""
    (folder / "table.csv").write_text(f"observation,file,source_region\nCrab,{row}\n")
    study = {"study": "observations", "table": "table.csv", "gpus": False, "analysis": analysis}
    (folder / "mine.yaml").write_text(json.dumps(study))
    with contextlib.chdir(folder):
        run_stages([folder / "mine.yaml"])
    return json.loads((folder / "results/mine/observations/Crab.json").read_text())


def write_third_part(folder, level1, bit=None):
    """A later part of the observation, none of whose events are in Level 2. `bit` is set in its STATUS2."""
    rows = fits.getdata(level1, "EVENTS")[:3000]
    columns = [fits.Column(c.name, c.format, array=rows[c.name]) for c in rows.columns if c.name != "TIME"]
    columns += [
        fits.Column("TIME", "D", array=rows["TIME"] + 1000),
        fits.Column("STATUS2", "16X", array=status(slice(0 if bit is None else None), bit or 0)[:3000]),
    ]
    table = fits.BinTableHDU.from_columns(columns, name="EVENTS")
    table.header.update(POINTING, DETNAM="DU1")
    table.writeto(folder / "event_l1" / "ixpe01001003_det1_evt1_v01.fits")


def test_a_row_of_the_table_may_be_a_folder_with_an_unused_part(result, observation, level1, tmp_path):
    folder = shutil.copytree(observation, tmp_path / "archive")
    write_third_part(folder, level1)
    ours = studied(tmp_path, f"{folder},{observation.parent / 'my source.reg'}", maps=True)
    mapped = fits.getdata(tmp_path / "results/mine/observations/Crab_map.fits", "I")
    assert np.nansum(mapped) == ours["events"]
    assert (ours["q"], ours["events"]) == (pytest.approx(result[0]["q"], abs=1e-6), result[0]["events"])
    assert ours["files"][0]["removed"] == result[0]["files"][0]["removed"]
    assert sum("so this part is not used" in warning for warning in ours["warnings"]) == 1


def test_the_study_takes_a_folders_sources_on_board_as_the_command_does(
    observation, densemble, measured, tmp_path
):
    folder, line = shutil.copytree(observation, tmp_path / "archive"), tmp_path / "line.fits"
    with pytest.raises(InputError, match="STATUS2 marks no events"):
        studied(tmp_path, f"{folder},", unpolarized=[str(folder)])
    assert densemble("simulate", "--events", 3000, "--energy", 5.89, "-o", line).exit_code == 0
    write_third_part(folder, line, bit=6)
    ours = studied(tmp_path, f"{folder},", unpolarized=[str(folder)], energy=[5, 7])
    command = measured(folder, "--unpolarized", folder, "--energy", 5, 7)
    assert ours["spurious_error"] > 0
    assert ours["spurious_correction"] == pytest.approx(command["spurious_correction"], abs=1e-5)


def test_heasofts_output_is_read_with_or_without_its_pixels(level1, measured, tmp_path):
    ours = measured(level1, "--energy", 2, 8, "--export-level1", tmp_path, "--export", tmp_path)
    copy, header = fits.getdata(next(tmp_path.glob("*_nn.fits")), "EVENTS", header=True)
    truth, stokes = fits.getdata(level1, "MONTE_CARLO"), 2 * np.exp(2j * (copy["DETPHI2"] + np.radians(ROLL)))
    charge = reconstruction.reconstruct(read_tracks(level1))["pha"]
    added = {"PI": charge / np.median(charge / truth["ENERGY"]) // 0.04, "Q": stokes.real, "U": stokes.imag}
    columns = [fits.Column(c.name, c.format, array=copy[c.name]) for c in copy.columns]
    table = fits.BinTableHDU.from_columns(
        columns + [fits.Column(n, "E", array=v) for n, v in added.items()], name="EVENTS"
    )
    table.header.update({key: header[key] for key in ("NNMODEL", "DETNAM")})
    table.writeto(chained := tmp_path / "chained.fits")
    for words in ((), ("--modulation", *tmp_path.glob("*mfact*"))):
        result = measured(chained, *words)
        assert result["frame"] == "sky" and distance(result, ours["degree"], ours["angle_deg"] + ROLL) < 2
