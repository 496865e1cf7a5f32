"""Runs the tutorial's commands as written, and then the workflow's part of it again with one more row."""

import csv
import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from densemble.errors import InputError
from densemble.polarimetry.observation.observation_table import read_observations
from tests.polarization.toy import distance

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """Its folder, and what each block of commands printed."""
    folder = tmp_path_factory.mktemp("my tutorial")
    blocks = re.findall(r"^```sh\n(.*?)^```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return folder, [shell(block, folder) for block in blocks]


def test_the_tutorial_does_what_it_says(tutorial):
    folder, printed = tutorial
    assert distance(json.loads((folder / "bright.json").read_text()), 0.6, 30) < 3.5
    assert any("upper limit" in text for text in printed)
    for name in ("bright.html", "tracks.png", "export/xpbin.sh", "heasoft/bright_nn.fits"):
        assert (folder / name).stat().st_size > 100
    with (folder / "results/mine/observations.csv").open() as file:
        bright, faint = csv.DictReader(file)
    assert float(bright["degree"]) == pytest.approx(
        json.loads((folder / "bright.json").read_text())["degree"]
    )
    assert (bright["upper_limit"], faint["degree"]) == ("", "") and 0 < float(faint["upper_limit"]) < 1


def on_page(path):
    text = re.search(r'<pre id="result">(.*?)</pre>', path.read_text(encoding="utf-8"), re.DOTALL)[1]
    return json.loads(html.unescape(text))


def test_the_pulsar_the_turning_angle_and_the_map(tutorial):
    folder, _ = tutorial
    pulsar, blazar, nebula = (on_page(folder / f"{name}.html") for name in ("pulsar", "blazar", "nebula"))
    assert pulsar["constancy"]["phase"]["chance"] < 1e-10 < 0.01 < pulsar["constancy"]["energy"]["chance"]
    for result, truth in (
        (pulsar, {"degree": 0.4, "angle_deg": 20, "inclination_deg": 60, "obliquity_deg": 30}),
        (blazar, {"degree": 0.15, "rate_deg_per_day": 80}),
    ):
        for name, value in truth.items():
            found = result["fit"]["parameters"][name]
            assert abs(found["value"] - value) < 3 * found["error"]
    assert not blazar["detected"] and blazar["fit"]["significance"] > 10
    assert not nebula["detected"] and nebula["map"]["pixels_detected"] > 10
    shown = (folder / "blazar.html").read_text(encoding="utf-8").partition("<details>")[0]
    assert all(
        words in shown for words in ("<td>rate_deg_per_day</td>", "The search over", "The fitted model")
    )
    assert (folder / "tutorial.png").stat().st_size > 10_000


def test_the_workflow_reruns_only_what_is_new(tutorial, level1):
    folder, _ = tutorial
    with (folder / "observations.csv").open("a") as file:
        file.write(f"third,{level1}\n")
    planned = shell("densemble run mine.yaml -n all event_lists level1_copies", folder)
    counts = dict(re.findall(r"^(\w+) +(\d+)$", planned, re.MULTILINE))
    assert [counts[rule] for rule in ("reconstruct", "measure", "export_events", "export_level1")] == list(
        "1133"
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("observation,file,level_2\na,x,x", "'level_2' means nothing"),
        ("observation,file\na,z", "there is no file z"),
        ("observation,file\na,x\na,x", "twice"),
        ("observation,file,gti\na,x,x\na,y,y", "has x already"),
        ("observation,file,rotation\na,x,10\na,y,", "fill it in"),
        ("observation,file,ephemeris\na,x,y", "phase bins"),
        ("observation,file\na,.", "holds no file named like"),
    ],
)
def test_mistakes_in_the_table(table, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"x": "", "y": "", "table.csv": table}.items():
        Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_observations(Path("table.csv"), {})


def test_the_tables_cells_reach_their_observation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = "Observation;File;level2;time_bins;notes\n01001099;x;y;;\n01001099;y;y;4;second part\n2;x;;;\n"
    for name, text in {"x": "", "y": "", "table.csv": table}.items():
        Path(name).write_text(text)
    first, second = read_observations(Path("table.csv"), {"energy": [2, 8], "time_bins": 9})
    assert (first.name, first.files, first.analysis.level2) == (
        "01001099",
        (Path("x"), Path("y")),
        (Path("y"),),
    )
    assert (first.analysis.time_bins, second.analysis.time_bins, second.analysis.energy) == (4, 9, (2, 8))
