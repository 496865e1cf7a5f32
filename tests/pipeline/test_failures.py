"""Failures on one machine. Those that need a cluster or root are in test_slurm.py."""

import json
import os
import signal
import time
from itertools import combinations

import psutil

from tests.pipeline.checkouts import SMOKE, finish, jobs_in

MEMBER = SMOKE / "members" / "gaussian-00"


def test_a_killed_training_resumes_to_the_same_weights(untrained, smoke, densemble):
    untrained.configure(checkpoint_seconds=0)
    checkpoint = untrained.root / SMOKE / "checkpoints" / "gaussian-00.safetensors"
    progress = untrained.root / SMOKE / "progress" / "gaussian-00.json"
    progress.unlink()
    process = untrained.start("--cores", 1, "--retries", 1, MEMBER)
    while not (checkpoint.exists() and progress.exists()) and process.poll() is None:
        time.sleep(0.01)
    job = psutil.Process(process.pid).children(recursive=True)[-1]
    job.suspend()
    status = json.loads(densemble("status", untrained.root / SMOKE, "--json").output)
    for written in (checkpoint, progress, untrained.root / SMOKE / "jobs" / "train" / "gaussian-00.json"):
        written.with_name(f".partial-01234567-{written.name}").touch()  # as a kill in mid-write leaves
    os.kill(job.pid, signal.SIGKILL)
    finish(process)
    assert not list(untrained.root.glob("results/**/.partial-*"))

    [member] = [member for member in status["members"] if member["name"] == "gaussian-00"]
    assert member["state"] == "running"
    assert 0 < member["epoch"] < member["epochs"]
    assert member["loss"] > 0
    assert member["seconds_left"] > 0
    assert "resuming from step" in (untrained.root / SMOKE / "logs" / "train" / "gaussian-00.log").read_text()
    assert untrained.weights() == smoke.weights()
    assert len(untrained.record("train/gaussian-00").attempts) == 2


def test_a_member_that_diverges_is_named_and_nothing_is_made_of_it(untrained):
    ensembles = [{"name": "all", "losses": ["gaussian"]}]
    methods = [
        {"name": "Moments", "angles": "moments"},
        {"name": "Weighted", "angles": "moments", "weighting": "ellipticity"},
    ]
    untrained.configure(
        training={"learning_rate": 1e9, "optimizer": "sgd"},
        members={"von-mises": 0, "classifier": 0},
        ensembles=ensembles,
        methods=methods,
    )
    output = untrained.run("--cores", 1, code=1)
    assert "densemble: train/gaussian-00: gaussian-00 diverged" in output
    assert jobs_in(output) == {"train/gaussian-00"}
    assert not (untrained.root / MEMBER).exists()


def test_each_local_job_gets_its_own_gpu_and_fails_at_once_if_it_is_unusable(untrained):
    untrained.configure(gpus=True)
    output = untrained.run("--cores", 3, "--until", "train", code=1, CUDA_VISIBLE_DEVICES="97,98")
    names = ("classifier-00", "gaussian-00", "von-mises-00")
    attempts = [untrained.record(f"train/{name}").attempts[-1] for name in names]
    assert {attempt.gpu for attempt in attempts} == {"97", "98"}
    for one, other in combinations(sorted(attempts, key=lambda attempt: attempt.started), 2):
        assert one.gpu != other.gpu or one.started + one.seconds <= other.started
    assert all(f"densemble: train/{name}: no usable GPU" in output for name in names)


def test_a_truncated_file_gets_one_message(with_own_files, tmp_path):
    checkout = with_own_files[0].copy(tmp_path / "copy")
    path = checkout.root / "my {tuning}.fits"
    path.write_bytes(path.read_bytes()[:50_000])
    output = checkout.run("--cores", 1, code=2)
    [message] = [line for line in output.splitlines() if line.startswith("densemble:")]
    assert "my {tuning}.fits" in message
    assert "truncated" in message
    assert "Traceback" not in output
    assert not list((checkout.root / SMOKE / "imported").glob("*tuning*"))
