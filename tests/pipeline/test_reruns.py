"""Only what changed reruns, and all that changed does. Each case starts from a copy in another folder."""

import os
import shutil
import time

import pytest

from tests.pipeline.checkouts import SMOKE, finish, jobs_in

SUMMARIES = {"table", "figures"}
FITS = {"tune/PL2", "bootstrap/PL2-000", "bootstrap/PL2-001"} | SUMMARIES
PREDICTIONS = {"predict/PL2+classifier-00", "gather/PL2", "ensemble_sizes"} | FITS
TRAININGS = {"train/classifier-00", "train/gaussian-00", "train/von-mises-00"} | PREDICTIONS
EVERYTHING = {"simulate/training-000", "simulate/test-PL2-000", "moments/PL2"} | TRAININGS
OWN_ANALYSIS = {
    *("moments/my_line", "predict/my_line+classifier-00", "gather/my_line", "tune/my_line"),
    *("bootstrap/my_line-000", "bootstrap/my_line-001", "ensemble_sizes", *SUMMARIES),
}


def test_no_change(smoke):
    assert smoke.due() == set()


def test_comments_wording_and_code_that_nothing_reaches(finished):
    for module in ("ensemble/heads.py", "tracks/moments.py", "stages/simulate.py"):
        finished.edit(module, '"""', '# A new first line.\n"""Reworded. ')
    finished.edit("storage/parquet.py", "truncated, damaged or not Parquet", "broken")
    finished.edit("storage/formats.py", "was not written by densemble", "is foreign")
    finished.edit("tracks/level1/reader.py", "name a Level-1 file", "give a Level-1 file")
    finished.append("ensemble/heads.py", "\n\ndef unused():\n    return 1\n")
    finished.edit("general/trainer.py", "_BLOCKS_MIXED = ", "_BLOCKS_MIXED = 2 * ")
    assert finished.due() == set()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gpus": True, "cluster": {"account": "x"}, "checkpoint_seconds": 5, "training_threads": 2}, set()),
        ({"figures": {"angle_bins": 12}}, {"figures"}),
        ({"tuning": {"lambdas": [0, 1, 2]}}, FITS),
        ({"training": {"learning_rate": 0.002}}, TRAININGS),
        ({"training_set": {"detector": {"gain": 200}}}, {"simulate/training-000"} | TRAININGS),
        ({"detector": {"pressure": 700}}, EVERYTHING),
        (
            {"members": {"von-mises": 3}},
            {"train/von-mises-01", "train/von-mises-02", "predict/PL2+von-mises-01", "gather/PL2"}
            | {"ensemble_sizes"}
            | FITS,
        ),
    ],
    ids=["site", "plot", "lambdas", "training", "training detector", "simulator", "two more members"],
)
def test_a_setting(finished, settings, expected):
    finished.configure(**settings)
    assert finished.due() == expected


@pytest.mark.parametrize(
    ("module", "old", "expected"),
    [
        ("plots/style.py", '"font.size": ', {"figures", "ensemble_sizes"}),
        ("ensemble/training.py", "_GRADIENT_NORM = ", TRAININGS),
    ],
)
def test_code(finished, module, old, expected):
    finished.edit(module, old, f"{old}2 * ")
    assert finished.due() == expected


def test_a_file_of_detector_settings(finished):
    detector = finished.root / "my detector.yaml"
    detector.write_text("# As in config.yaml.\npressure: 645\n")
    finished.configure(detector=detector.name)
    assert finished.due() == set()
    detector.write_text("pressure: 700\n")
    assert finished.due() == EVERYTHING


def test_one_more_spectrum(with_own_files):
    imports = {f"import_tracks/test-my_line-{pool}-000" for pool in ("tuning", "polarized", "unpolarized")}
    assert with_own_files[1] == imports | OWN_ANALYSIS


def test_a_replaced_input_file(with_own_files, tmp_path):
    """Even one of the same size and time. The other two files have only been copied."""
    checkout = with_own_files[0].copy(tmp_path / "copy")
    path = checkout.root / "my {polarized}.fits"
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    shutil.copystat(with_own_files[0].root / path.name, path)
    assert checkout.due() == {"import_tracks/test-my_line-polarized-000"} | OWN_ANALYSIS


def test_losing_snakemakes_folder(finished):
    shutil.rmtree(finished.root / ".snakemake")
    finished.configure(tuning={"lambdas": [0, 1, 2]})
    assert finished.due() == FITS


def test_forcing_a_rule_reaches_its_dependents(finished):
    assert finished.due("--forcerun", "predict") == PREDICTIONS


def test_tracks_that_were_removed_to_save_space_are_not_missed(finished):
    shutil.rmtree(finished.root / SMOKE / "tracks")
    assert finished.due() == set()


def test_tracks_that_changed_and_were_then_removed(finished):
    finished.configure(training_set={"detector": {"gain": 200}})
    tracks = SMOKE / "tracks" / "training-000"
    finished.run(tracks)
    shutil.rmtree(finished.root / tracks)
    assert finished.due() == {"simulate/training-000"} | TRAININGS


def test_a_file_lost_from_an_output_folder(finished):
    (finished.root / SMOKE / "predictions" / "PL2+classifier-00" / "gaussian-00-tuning.parquet").unlink()
    assert finished.due() == PREDICTIONS


def test_an_empty_table_and_a_flipped_bit(finished):
    (finished.root / SMOKE / "ensemble-sizes.csv").write_text("")
    path = finished.root / SMOKE / "replicates" / "PL2-001.parquet"
    data, before = bytearray(path.read_bytes()), path.stat()
    data[100] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert finished.due() == {"ensemble_sizes", "bootstrap/PL2-001", "table"}


def test_a_compiled_function_called_from_another_module(finished, tmp_path):
    """Numba's own cache would go on running the old code."""
    head = "from densemble.compiled import compiled\n"
    finished.append("inner.py", head + "@compiled()\ndef inner(): return 41\n")
    finished.append(
        "outer.py", head + "from densemble.inner import inner\n@compiled()\ndef outer(): return inner()\n"
    )
    finished.append("stages/table.py", "\nfrom densemble.outer import outer\nimport logging\n")
    finished.append("stages/table.py", "logging.getLogger(__name__).warning('it says %d', outer())\n")
    cache = {"DENSEMBLE_CACHE": str(tmp_path / "cache")}
    assert "table: warning: it says 41" in finished.run(**cache)
    finished.edit("inner.py", "41", "42")
    output = finished.run(**cache)
    assert jobs_in(output) == {"table"}
    assert "table: warning: it says 42" in output


def test_editing_the_configuration_during_a_run(finished):
    """The run keeps to the settings that it began with, says so, and the next run catches up."""
    finished.configure(tuning={"lambdas": [0, 1, 2]})
    plan = finished.root / SMOKE / "jobs" / "plan.json"
    plan.unlink()
    process = finished.start("--cores", 1, SMOKE / "table.md")
    while not plan.exists() and process.poll() is None:
        time.sleep(0.01)
    finished.configure(tuning={"lambdas": [0, 3]})
    assert "The configuration was edited during the run" in finish(process)
    assert finished.record("tune/PL2").call["settings"]["tuning"]["lambdas"] == [0, 1, 2]
    assert finished.due() == FITS
