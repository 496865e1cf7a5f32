"""Sizes that would run without end or exhaust memory are refused at once, and any locale can print."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from densemble.errors import InputError
from densemble.planning.configuration import ROOT, load_study, preset_path
from densemble.polarimetry.model_folder import BUNDLED, open_model_folder

HUGE = 1_000_000_000_000
NESTED_LISTS = "k0: &a0 [1]\n" + "".join(f"k{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("φ,x\n" + "".join(f"{row / 100},{row**1.5}\n" for row in range(300)))
    return "a.csv"


@pytest.mark.parametrize(
    ("words", "option"),
    [
        ("fit --density gaussian --column x", "--bootstrap"),
        ("fit --density fourier --column φ", "--orders"),
        *(("kde --columns x -o out.csv", option) for option in ("--folds", "--grid", "--sample", "--local")),
        *(("harmonics --angle φ --along x", option) for option in ("--bins", "--points", "--terms")),
    ],
)
def test_options(densemble, table, words, option):
    assert densemble(*words.split(), table, option, 2).exit_code == 0
    assert densemble(*words.split(), table, option, HUGE).exit_code == 2


@pytest.mark.parametrize(
    ("preset", "key", "value"),
    [
        ("smoke", "bootstrap", {"jobs": 100_000_000, "replicates": 100_000_000}),
        *(("smoke", f"bootstrap.{key}", HUGE) for key in ("jobs", "replicates", "events")),
        *(("smoke", f"training.{key}", HUGE) for key in ("batch_size", "steps", "epochs", "checks")),
        ("smoke", "members.gaussian", HUGE),
        ("smoke", "network", {"kind": "square", "stages": [100_000]}),
        ("heights", "network", {"kind": "resnet-2d", "stages": [100_000]}),
        ("talk-unfolding", "spectrometer.generated", HUGE),
    ],
)
def test_settings(preset, key, value):
    for part in reversed(key.split(".")):
        value = {part: value}
    with pytest.raises(InputError, match=rf"{key.split('.')[0]}.*(less than or equal to|between)"):
        load_study([preset_path(preset)], value)


def test_a_model_that_asks_for_100000_blocks(tmp_path):
    folder = shutil.copytree(BUNDLED, tmp_path / "model")
    stored = json.loads((folder / "model.json").read_text())
    stored["description"]["members"][0]["settings"]["network"]["blocks"] = 100_000
    (folder / "model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"model.json.*blocks.*64"):
        open_model_folder(folder)
    (folder / "model.json").write_text("[" * 100_000)
    with pytest.raises(InputError, match="not valid JSON"):
        open_model_folder(folder)


def in_a_process(*words, **environment):
    command = [sys.executable, "-m", *map(str, words)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=100)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["densemble", "run"], "a: &a {b: *a}"),
        (["snakemake", "--snakefile", ROOT / "Snakefile", "--dry-run", "--configfile"], NESTED_LISTS),
    ],
    ids=["densemble", "snakemake"],
)
def test_aliases_in_a_configuration(tmp_path, monkeypatch, words, text):
    monkeypatch.chdir(tmp_path)
    assert yaml.safe_load(text)
    (tmp_path / "mine.yaml").write_text(text)
    done = in_a_process(*words, "mine.yaml")
    assert done.returncode == 2 and b"mine.yaml, line" in done.stderr and b"alias" in done.stderr


def test_printing_in_latin_1(table):
    done = in_a_process("densemble", "harmonics", table, "--angle", "φ", PYTHONIOENCODING="latin-1")
    assert done.returncode == 0 and "2<term>" in (printed := done.stdout.decode("latin-1")) and "±" in printed
    helped = in_a_process("densemble", "harmonics", "--help", PYTHONIOENCODING="latin-1")
    assert b"The column of phi." in helped.stdout


def test_printing_in_the_c_locale(table):
    words = ["densemble", "fit", table, "--density", "gaussian", "--column", "x"]
    done = in_a_process(*words, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert done.returncode == 0 and "±" in done.stdout.decode()
