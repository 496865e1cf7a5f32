"""Snakemake's SLURM executor, mended where sites make it give up at once or wait for ever."""

import re
import subprocess
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from snakemake_executor_plugin_slurm import Executor

from densemble.planning.records import Record, record_path
from densemble.planning.rule_parts import call_of
from densemble.planning.slurm import job_states

# What sbatch says of a refusal that passes: a drained partition, a submit limit, a busy controller.
_PASSING = re.compile(
    r"inactive or drain|MaxSubmit|GrpSubmit|temporarily|try again|timed out|Unable to contact", re.IGNORECASE
)
_FIRST_WAIT, _LONGEST_WAIT = 5, 300


class PatientExecutor(Executor):
    _waits: dict[int, float]
    _stopping = False

    def _report_job_error_threadsafe(self, job_info: Any, msg: str) -> None:
        """The plugin calls this when sbatch refuses a job."""
        job, refusal = job_info.job, " ".join(msg.partition("sbatch call:")[0].split())
        if not _PASSING.search(refusal):
            super()._report_job_error_threadsafe(job_info, msg)
            return
        wait = self._waits[job.jobid] = min(2 * self._waits.get(job.jobid, _FIRST_WAIT / 2), _LONGEST_WAIT)
        self.logger.warning(f"{refusal} Job {job.jobid} will be submitted again in {wait:.0f} s.")
        until = time.monotonic() + wait
        while time.monotonic() < until and not self._stopping:
            time.sleep(0.2)
        if not self._stopping:
            self._job_submission_executor.submit(self.run_job, job)

    def report_job_submission(self, job_info: Any, *arguments: Any, **options: Any) -> None:
        job_info.aux["submitted"] = time.time()
        super().report_job_submission(job_info, *arguments, **options)

    def cancel(self) -> None:
        self._stopping = True
        super().cancel()

    def shutdown(self) -> None:
        self._stopping = True
        super().shutdown()

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """The plugin takes a preempted job, and one that SLURM has forgotten, for running."""
        active = [job async for job in super().check_active_jobs(active_jobs)]
        # squeue does not list the jobs of other clusters.
        states = (
            job_states(self.run_uuid, finished=True) if active and not self._submitted_job_clusters else None
        )
        for submitted in active:
            state = "UNKNOWN" if states is None else states.get(submitted.external_jobid)
            if state == "PREEMPTED":
                # If the site requeues it after all, it must not run beside its retry.
                subprocess.run(["scancel", "--quiet", submitted.external_jobid], check=False)
                self.report_job_error(submitted, msg=f"SLURM job {submitted.external_jobid} was preempted. ")
            elif state or "_" in submitted.external_jobid:
                yield submitted
            elif _succeeded(submitted):
                self.report_job_success(submitted)
            else:
                self.report_job_error(
                    submitted, msg=f"SLURM job {submitted.external_jobid} ended unfinished. "
                )


def make_patient(executor: Any) -> None:
    executor._waits = {}
    executor.__class__ = PatientExecutor


def _succeeded(submitted: Any) -> bool:
    """Whether a job that SLURM has forgotten succeeded. Its outputs alone may be those of an earlier run."""
    job = submitted.job
    if not all(Path(path).exists() for path in job.output):
        return False
    if job.is_group() or not (call := call_of(job)):
        return all(Path(path).stat().st_mtime >= submitted.aux["submitted"] for path in job.output)
    record = Record.load(record_path(call.folder, call.key)) or Record()
    return record.state == "done" and submitted.external_jobid in [
        each.slurm_job for each in record.attempts[-1:]
    ]
