"""Nothing but new code, settings or data costs a training, and no finished member is ever lost."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densemble.ensemble.history import read_history
from densemble.storage.shards import data_digest
from tests.pipeline.checkouts import REPOSITORY, SMOKE, jobs_in

MEMBER = SMOKE / "members" / "gaussian-00"
REMADE = {"simulate/training-000", "train/gaussian-00"}


def truncate_a_shard(results):
    path = results / "tracks" / "training-000" / "training.parquet"
    path.write_bytes(path.read_bytes()[:1000])


def purge_the_tracks_and_the_vault(results):
    for path in [*results.glob("tracks/**/*"), *results.glob("trained/**/*")]:
        if path.is_file():
            path.unlink()


def remove_the_records(results):
    shutil.rmtree(results / "jobs")


@pytest.mark.parametrize("mishap", [truncate_a_shard, purge_the_tracks_and_the_vault, remove_the_records])
def test_a_mishap_costs_no_training(finished, smoke, mishap):
    mishap(finished.root / SMOKE)
    assert jobs_in(finished.run(MEMBER)) == REMADE
    assert finished.trained() == set()
    assert finished.weights() == smoke.weights()


def test_a_plain_copy_without_snakemakes_folder_and_with_damaged_weights(smoke, tmp_path):
    copy = smoke.copy(tmp_path / "copy", times=False)
    shutil.rmtree(copy.root / ".snakemake")
    (copy.root / MEMBER / "weights.safetensors").write_bytes(b"")
    copy.run(MEMBER)
    assert copy.trained() == set()
    assert copy.weights() == smoke.weights()


def test_a_setting_whose_job_fails_and_then_the_old_one_again(finished, smoke):
    """test_slurm.py has sbatch refuse it."""
    finished.configure(gpus=True, training={"steps": 7})
    finished.run(MEMBER, code=1, CUDA_VISIBLE_DEVICES="97")
    assert not (finished.root / MEMBER).exists()
    finished.configure(training={})
    finished.run(MEMBER, CUDA_VISIBLE_DEVICES="97")
    assert finished.weights() == smoke.weights()


def test_a_member_starts_from_a_stored_model_and_follows_its_content(finished):
    start = shutil.copytree(finished.root / MEMBER, finished.root / "my {start}")
    finished.configure(start_from=start.name, training={"steps": 2, "checks": 1, "learning_rate": 1e-6})
    finished.run(MEMBER)
    before, after = (read_history(folder)["validation_loss"] for folder in (start, finished.root / MEMBER))
    assert after[0] == pytest.approx(before.min(), abs=0.1 * (before[0] - before.min()))
    shutil.copy(finished.root / MEMBER / "weights.safetensors", start)
    assert finished.due(MEMBER) == {"train/gaussian-00"}


def test_touch_keeps_the_members_of_the_first_release(finished, smoke):
    """They have no seal and no copy, their records are of the first format, and their code was other code."""
    results = finished.root / SMOKE
    shutil.rmtree(results / "trained")
    for seal in results.glob("members/*/seal.json"):
        seal.unlink()
    for record in results.glob("jobs/*/*.json"):
        shutil.copy(REPOSITORY / "tests" / "formats" / "run-1" / "jobs" / "simulate" / "a.json", record)
    finished.edit("ensemble/training.py", "_GRADIENT_NORM = ", "_GRADIENT_NORM = 2 * ")
    finished.run("--touch")
    assert finished.due() == set()
    assert "accepted by --touch" in finished.run("--force", MEMBER)
    assert finished.weights() == smoke.weights()
    seals = [json.loads(path.read_text()) for path in results.glob("trained/von-mises-00/*/seal.json")]
    assert sorted(seal["accepted"] for seal in seals) == [False, True]


def test_the_data_count_by_their_values_and_not_by_how_they_were_written(tmp_path):
    def digest(values, version, **options):
        table = pa.table({"charge": values}, metadata={"densemble": json.dumps({"densemble": version})})
        pq.write_table(table, tmp_path / "a.parquet", **options)
        return data_digest(tmp_path / "a.parquet")

    values = [list(np.arange(size)) for size in range(1, 50)]
    assert digest(values, "1", compression="zstd") == digest(values, "2", compression="none")
    assert digest(values, "1") != digest([*values[:-1], [*values[-1][:-1], 0]], "1")
