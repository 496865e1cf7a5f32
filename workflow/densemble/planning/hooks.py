"""What densemble adds to Snakemake's DAG: the guard's verdicts, and the rescue of members before a rerun.

Snakemake has no hook between building its DAG and acting on it, and runs no handler of a module. So importing
this wraps `DAG.init`. It affects only jobs that run a stage.
"""

import os
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.logging import logger
from snakemake.persistence import ParamsChange
from snakemake.settings.types import RerunTrigger

from densemble.planning.calls import Call
from densemble.planning.guard import Guard
from densemble.planning.rule_parts import call_of
from densemble.planning.runner import LOCAL_GPUS, local_gpus


def stage_calls(dag: DAG) -> dict[Any, Call]:
    """The jobs that run a stage, each after those that it depends on."""
    jobs = (
        job for level in dag.toposorted(set(dag.jobs)) for job in sorted(level, key=lambda job: job.output)
    )
    return {job: call for job in jobs if (call := call_of(job))}


async def _init_and_guard(dag: DAG, *arguments: Any, **options: Any) -> None:
    await _init(dag, *arguments, **options)
    workflow = dag.workflow
    if not workflow.is_main_process:
        return
    calls = stage_calls(dag)
    guard, triggers = Guard(calls.values()), workflow.rerun_triggers
    changes = {"settings": RerunTrigger.PARAMS in triggers, "inputs": RerunTrigger.MTIME in triggers}
    covered = set(dag.needrun_jobs())
    for job, call in calls.items():
        if job not in covered and (fault := next(guard.faults(call, **changes), None)):
            logger.info(f"{call.key} must run again: {fault}")
            dag.forcefiles.update(job.output)
            covered.update(dag.bfs(dag.depending, job))
    if len(covered) > len(set(dag.needrun_jobs())):
        await dag.update_needrun()
    if workflow.executor_plugin and not workflow.dryrun:
        _prepare([call for job, call in calls.items() if dag.needrun(job)], guard, workflow)
    guard.save_digests()


def _prepare(due: list[Call], guard: Guard, workflow: Any) -> None:
    """Save finished members and count the local GPUs, before Snakemake removes or touches any output."""
    for call in due:
        if call.stage == "train" and all(Path(path).exists() for path in call.outputs):
            call.module().keep(call.job(), as_current=workflow.touch)
        if workflow.touch:
            guard.accept(call)
    os.environ.pop(LOCAL_GPUS, None)
    if workflow.local_exec:
        gpus = local_gpus() if any(call.gpu for call in due) else []
        os.environ[LOCAL_GPUS] = " ".join(gpus)
        if gpus:
            workflow.register_resource("gpu", len(gpus))


_init, DAG.init = DAG.init, _init_and_guard
# Snakemake 9.27's `--list-changes params` names an output of every job, changed or not.
ParamsChange.__iter__ = lambda change: iter(change.files if change else ())
