"""Against a real SLURM with two pretend GPUs. `make test-slurm` starts it, and runs these as root."""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.pipeline.checkouts import REPOSITORY, SMOKE, Checkout, finish, install, start

pytestmark = pytest.mark.slurm


def slurm(*words):
    return subprocess.check_output(words, text=True)


def asked_by(attempt):
    return dict(re.findall(r"(\S+?)=(\S*)", slurm("scontrol", "show", "job", attempt.slurm_job)))


def cancel(job, process):
    slurm("scancel", job)


def run_out_of_time(job, process):
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now+1")


def kill(job, process):
    process.kill()


def requeue(job, process):
    slurm("scontrol", "requeue", job)
    while slurm("squeue", "--noheader", "--jobs", job, "--format", "%T").strip() != "PENDING":
        time.sleep(0.2)
    # SLURM would hold it back for two minutes. Within the same second, its credential is still revoked.
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now+3")


def catch_training(checkout, member, attempt):
    """Freeze the member's process if it is in that attempt, and has saved a checkpoint during it."""
    record = checkout.record(f"train/{member}")
    checkpoint = checkout.root / SMOKE / "checkpoints" / f"{member}.safetensors"
    if not (record and len(record.attempts) == attempt and checkpoint.exists()):
        return None
    if checkpoint.stat().st_mtime < record.attempts[-1].started:
        return None
    [process] = [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.info["cwd"] == str(checkout.root)
        and "densemble.stages" in process.info["cmdline"]
        and process.environ().get("SLURM_JOB_ID") == record.attempts[-1].slurm_job
    ]
    process.suspend()
    return record.attempts[-1].slurm_job, process


def test_interrupted_trainings_resume_and_the_table_equals_the_local_one(smoke, tmp_path):
    checkout = Checkout.of_repository(tmp_path / "costs $5 a day")
    checkout.configure(checkpoint_seconds=0)
    blows = {
        ("gaussian-00", 1): cancel,
        ("gaussian-00", 2): kill,
        ("von-mises-00", 1): run_out_of_time,
        ("classifier-00", 1): requeue,
    }
    driver = checkout.start("--quiet", "rules", profile="slurm")
    with ThreadPoolExecutor() as pool:
        struck = []
        while blows and driver.poll() is None:
            for member, attempt in list(blows):
                if caught := catch_training(checkout, member, attempt):
                    struck.append(pool.submit(blows.pop((member, attempt)), *caught))
            time.sleep(0.02)
    finish(driver)
    assert [blow.result() for blow in struck] == [None] * 4

    for member in ("gaussian-00", "von-mises-00", "classifier-00"):
        assert (
            "resuming from step" in (checkout.root / SMOKE / "logs" / "train" / f"{member}.log").read_text()
        )
        assert checkout.weights(member) == smoke.weights(member)
    assert (checkout.root / SMOKE / "table.csv").read_text() == (smoke.root / SMOKE / "table.csv").read_text()
    assert not list(checkout.root.glob("results/**/.partial-*"))

    first, second, third = map(asked_by, checkout.record("train/gaussian-00").attempts)
    assert first["TimeLimit"] < second["TimeLimit"] < third["TimeLimit"]
    assert first["MinMemoryNode"] != second["MinMemoryNode"]
    assert asked_by(checkout.record("train/von-mises-00").attempts[0])["JobState"] == "TIMEOUT"
    assert asked_by(checkout.record("train/classifier-00").attempts[0])["Restarts"] == "1"
    assert checkout.record("table").attempts[-1].slurm_job is None


@pytest.mark.parametrize("model", ["fake", "fake-32"])
@pytest.mark.parametrize(("gres", "field"), [(False, "TresPerJob"), (True, "TresPerNode")])
def test_a_gpu_job_goes_where_it_is_sent_and_says_that_the_gpu_is_unusable(untrained, gres, field, model):
    site = {"partition": "cpu", "gpu_partition": "gpu", "gpu_model": model, "gres": gres, "account": "astro"}
    site |= {"gpu_constraint": "volta|ampere", "extra": "--nice=7"}
    untrained.configure(gpus=True, cluster=site)
    output = untrained.run("--retries", 0, SMOKE / "members" / "gaussian-00", profile="slurm", code=1)
    assert "densemble: train/gaussian-00: no usable GPU" in output
    [attempt] = untrained.record("train/gaussian-00").attempts
    asked = asked_by(attempt)
    assert (asked["Partition"], asked["Account"]) == ("gpu", "astro")
    assert f"gpu:{model}:1" in asked[field]
    assert (asked["Features"], asked["Nice"]) == ("volta|ampere", "7")
    assert attempt.gpu == {"fake": "0", "fake-32": "1"}[model]


def test_a_queued_job_does_not_see_an_edit_to_the_configuration(finished):
    finished.configure(tuning={"lambdas": [0, 1, 2]})
    plan = finished.root / SMOKE / "jobs" / "plan.json"
    plan.unlink()
    driver = finished.start(SMOKE / "tuned" / "PL2.parquet", profile="slurm")
    while not plan.exists() and driver.poll() is None:
        time.sleep(0.01)
    finished.configure(tuning={"lambdas": "half-typed"})
    assert "edited during the run" in finish(driver)
    assert finished.record("tune/PL2").call["settings"]["tuning"]["lambdas"] == [0, 1, 2]


def test_a_job_that_outlives_its_driver_is_not_paid_for_twice(untrained):
    untrained.configure(checkpoint_seconds=0)
    member = SMOKE / "members" / "gaussian-00"
    driver = untrained.start(member, profile="slurm")
    while not (caught := catch_training(untrained, "gaussian-00", 1)):
        assert driver.poll() is None
        time.sleep(0.02)
    driver.kill()
    finish(driver, code=-9)
    job, process = caught
    untrained.run("--unlock")
    assert f"scancel {job}" in untrained.run(member, profile="slurm", code=2)
    process.resume()
    while job in slurm("squeue", "--noheader", "--format", "%A").split():
        time.sleep(0.2)
    assert untrained.due(member) == set()


TUNED = SMOKE / "tuned" / "PL2.parquet"


@contextmanager
def partition(state):
    slurm("scontrol", "update", "PartitionName=cpu", f"State={state}")
    try:
        yield
    finally:
        slurm("scontrol", "update", "PartitionName=cpu", "State=UP")


def await_line(driver, text):
    assert any(text in line for line in driver.stdout)


def submitted_job(driver):
    return next(found[1] for line in driver.stdout if (found := re.search(r"with SLURM jobid (\d+)", line)))


def test_a_refused_setting_and_then_the_old_one_again(finished, smoke):
    member = SMOKE / "members" / "gaussian-00"
    finished.configure(training={"steps": 7}, cluster={"partition": "nowhere"})
    assert "invalid partition" in finished.run(member, profile="slurm", code=1)
    finished.configure(training={}, cluster={})
    finished.run(member, profile="slurm")
    assert finished.trained() == set()
    assert finished.weights() == smoke.weights()


def test_a_drained_partition_is_waited_for_and_costs_no_retry(finished):
    with partition("DRAIN"):
        driver = finished.start("--retries", 0, "--force", TUNED, profile="slurm")
        await_line(driver, "will be submitted again in 10 s")
    finish(driver)


def test_the_pending_jobs_of_a_dead_driver_are_not_submitted_again(finished):
    finished.configure(tuning={"lambdas": [0, 1, 2]})
    with partition("DOWN"):
        driver = finished.start(TUNED, profile="slurm")
        job = submitted_job(driver)
        driver.kill()
        finish(driver, code=-9)
        finished.run("--unlock")
        assert f"scancel {job}" in finished.run(TUNED, profile="slurm", code=2)
        slurm("scancel", job)


def test_a_preempted_job_is_tried_again(untrained, smoke):
    untrained.configure(checkpoint_seconds=0, cluster={"partition": "scavenger"})
    driver = untrained.start(SMOKE / "members" / "gaussian-00", profile="slurm")
    while not catch_training(untrained, "gaussian-00", 1):
        assert driver.poll() is None
        time.sleep(0.02)
    slurm("sbatch", "--partition=cpu", "--exclusive", "--output=/dev/null", "--wrap=true")
    assert "was preempted" in finish(driver)
    assert untrained.weights() == smoke.weights()


def test_jobs_that_slurm_forgets_while_the_driver_is_paused(finished):
    """One ran. The other was cancelled in the queue, so its old output must not pass for new."""
    configuration = Path(os.environ["SLURM_CONF"])
    usual = configuration.read_text()
    with partition("DOWN"):
        shares = [SMOKE / "replicates" / f"PL2-00{share}.parquet" for share in (0, 1)]
        driver = finished.start("--retries", 0, "--force", *shares, profile="slurm")
        ran, cancelled = submitted_job(driver), submitted_job(driver)
        driver.send_signal(signal.SIGSTOP)
        slurm("scancel", cancelled)
    try:
        configuration.write_text(f"{usual}MinJobAge=2\n")
        slurm("scontrol", "reconfigure")
        while {ran, cancelled} & set(slurm("squeue", "--noheader", "--states=all", "--format=%A").split()):
            time.sleep(1)
    finally:
        configuration.write_text(usual)
        slurm("scontrol", "reconfigure")
        driver.send_signal(signal.SIGCONT)
    assert re.findall(r"SLURM job (\d+) ended unfinished", finish(driver, code=1)) == [cancelled]
    assert sum((finished.root / share).exists() for share in shares) == 1


def test_a_full_disk_leaves_nothing_half_written(smoke, tmp_path):
    checkout = Checkout.of_repository(tmp_path / "checkout")
    results, shard = checkout.root / "results", SMOKE / "tracks" / "training-000"
    results.mkdir()
    subprocess.run(["mount", "--types", "tmpfs", "--options", "size=400k", "tmpfs", results], check=True)
    try:
        assert "No space left on device" in checkout.run(shard, code=1)
        assert not list(results.rglob("*.parquet"))
        subprocess.run(["mount", "--options", "remount,size=50m", results], check=True)
        checkout.run(shard)
        tracks = shard / "training.parquet"
        assert (checkout.root / tracks).read_bytes() == (smoke.root / tracks).read_bytes()
    finally:
        subprocess.run(["umount", results], check=True)


def test_installed_from_git_in_a_cluttered_folder(tmp_path):
    installed = install(f"git+{REPOSITORY.as_uri()}", tmp_path / "from git")
    folder = tmp_path / "empty"
    (folder / "slurm").mkdir(parents=True)
    (folder / "random.py").write_text("raise SystemExit('the wrong random')")
    installed["PYTHONSAFEPATH"] = "1"
    finish(start(folder, "densemble", "run", "--preset", "smoke", "--profile", "slurm", **installed))
    assert "Exact likelihood" in (folder / SMOKE / "table.md").read_text()
    assert Checkout(folder).record("train/gaussian-00").attempts[-1].slurm_job
