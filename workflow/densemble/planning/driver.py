"""The plan as Snakemake's rules see it. The only module that knows Snakemake."""

import os
import shlex
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from snakemake.io import ancient
from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod, RerunTrigger

from densemble.digest import PACKAGE, forget_code
from densemble.errors import InputError
from densemble.planning.configuration import ROOT, load_study
from densemble.planning.contents import forget_contents
from densemble.planning.freshness import NOT_FINISHED, UPSTREAM, out_of_date
from densemble.planning.gpus import local_gpus
from densemble.planning.records import Usage, read_records, records_of_last_run
from densemble.planning.runner import LOCAL_GPUS
from densemble.planning.slurm import Request, placement, still_queued, time_and_memory
from densemble.planning.study import Cluster, StudySettings
from densemble.planning.tasks import Plan, Task, plan_path, task_key
from densemble.storage.atomic import write_text

# An extra input, newer than any result, by which Snakemake is made to run a job that is out of date.
_OUT_OF_DATE = Path(".snakemake", "out-of-date")
_FOLDER = "DENSEMBLE_RESULTS"


class Jobs:
    """Functions for a rule's input, threads and resources, which find a job by the wildcard `name`."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self._cluster = Cluster()
        if workflow.is_main_process:
            self._plan_afresh()
        else:
            # A cluster job parses the Snakefile again. It must not see later edits to the configuration.
            self.plan = Plan.load(plan_path(Path(os.environ[_FOLDER])))
        conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
        python = "python" if conda else shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        # With exec, a signal cannot end the shell, and so the job, before the stage has saved its work.
        stage = " -m densemble.stages {output:q} --threads {threads} > {log:q} 2>&1"
        self.command = f"exec {python}{stage}"

    def _plan_afresh(self) -> None:
        try:
            self._study = self._load()
            self.plan = self._study.plan()
            self._records = read_records(self.plan)
        except (InputError, OSError) as error:
            _refuse(str(error))
        self._cluster = self._study.cluster
        # For the report, which shows the configuration and fills in its first page from it.
        shown = self._study.model_dump(mode="json") | {"usage": str(Usage.of(self._records.values()))}
        self._workflow.config.clear()
        self._workflow.config.update(shown)

    @cached_property
    def _stale(self) -> dict[str, str]:
        """Found when the first job is looked at: Snakemake has no DAG settings while it parses."""
        if not self._workflow.is_main_process:
            return {}
        settings = self._workflow.dag_settings
        settings.rerun_triggers = {RerunTrigger.MTIME}
        forced = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
        if settings.forceall:
            forced = {task.rule for task in self.plan.tasks.values()}
        stale = out_of_date(self.plan, self._records, set(map(os.path.relpath, forced)))
        if stale:
            write_text(_OUT_OF_DATE, f"{time.time()}\n")
        changes = Counter((self.plan.tasks[key].rule, reason) for key, reason in stale.items())
        for (rule, reason), count in changes.items():
            if reason not in (NOT_FINISHED, UPSTREAM):
                logger.info(f"Out of date: {rule} ({count}): {reason}")
        return stale

    def _load(self) -> StudySettings:
        return load_study(self._workflow.overwrite_configfiles, self._workflow.config_settings.config)

    def _task(self, rule: str, wildcards: Any) -> Task:
        key = task_key(rule, wildcards.get("name", ""))
        if key not in self.plan.tasks:
            raise InputError(f"the configuration has no job {key}")
        return self.plan.tasks[key]

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        def files(wildcards: Any) -> list[str]:
            task = self._task(rule, wildcards)
            # Users' own files are left to the plan: their names may hold what Snakemake takes for wildcards.
            made = self.plan.needs(task)
            present = [Path(output).exists() for output in task.outputs]
            if task.key in self._stale:
                return [*made, str(_OUT_OF_DATE)] if any(present) else made
            if not all(present):
                return made
            # An input that was removed to save space may be made again for another job, without this one.
            return [ancient(path) for path in made if Path(path).exists()]

        return files

    def threads(self, rule: str) -> Callable[[Any], int]:
        return lambda wildcards: self._task(rule, wildcards).cost.threads

    def resources(self, rule: str) -> dict[str, Any]:
        def request(wildcards: Any, attempt: int) -> Request:
            return time_and_memory(self._task(rule, wildcards).cost, self._cluster, attempt)

        gpu = any(task.cost.gpu for task in self.plan.tasks.values() if task.rule == rule)
        return placement(self._cluster, gpu) | {
            "runtime": lambda wildcards, attempt: request(wildcards, attempt).minutes,
            "mem_mb": lambda wildcards, attempt: request(wildcards, attempt).memory_mb,
        }

    def target(self, name: str) -> list[str]:
        return self.plan.targets[name]

    def start(self) -> None:
        """Freeze the plan for this run's jobs."""
        jobs = self._workflow.dag.needrun_jobs()
        due = [self.plan.maker(str(job.output[0])).key for job in jobs if job.output]
        if orphans := still_queued(self._records[key] for key in due if key in self._records):
            _refuse(
                f"SLURM jobs of an earlier run are still at work on {self.plan.folder}; wait for them, "
                f"which keeps their results, or end them with: scancel {' '.join(orphans)}"
            )
        replace(self.plan, due=due).save(plan_path(Path(self.plan.folder)))
        os.environ[_FOLDER] = self.plan.folder
        if PACKAGE.is_relative_to(ROOT):
            # The jobs of a checkout run its own code, also from a conda environment.
            paths = [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        os.environ.pop(LOCAL_GPUS, None)
        if self._workflow.local_exec:
            gpus = local_gpus() if self._study.gpus else []
            os.environ[LOCAL_GPUS] = " ".join(gpus)
            if gpus:
                self._workflow.register_resource("gpu", len(gpus))

    def finish(self) -> None:
        """Say what the results cost, what their jobs warned of, and whether edits have overtaken them."""
        records = read_records(self.plan)
        logger.info(f"Results are in {self.plan.folder}/. {Usage.of(records.values())}")
        for key, record in records.items():
            for warning in record.warnings:
                logger.warning(f"densemble: {key}: warning: {warning}")
        forget_contents()
        forget_code()
        try:
            overtaken = self._load().plan()
        except (InputError, OSError) as error:
            logger.warning(f"The configuration was edited during the run, and is now refused: {error}")
            return
        ran = records_of_last_run(self.plan)
        for key, reason in out_of_date(overtaken, read_records(overtaken)).items():
            if (key in ran or key not in self._stale) and reason not in (NOT_FINISHED, UPSTREAM):
                logger.warning(f"Already out of date, by an edit during the run: {key}: {reason}")

    def fail(self) -> None:
        """End with each failed job's own message, which is otherwise only in its log."""
        records = records_of_last_run(self.plan)
        failed = {key: record for key, record in records.items() if record.state == "failed"}
        for key, record in failed.items():
            logger.error(f"densemble: {key}: {record.error}")
        if any(record.exit_code == InputError.exit_code for record in failed.values()):
            sys.exit(InputError.exit_code)


def _refuse(message: str) -> NoReturn:
    print(f"densemble: {message}", file=sys.stderr)
    sys.exit(InputError.exit_code)
