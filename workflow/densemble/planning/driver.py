"""The study inside a running Snakemake: its configuration, the guard, and a run's start and end."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod

from densemble.digest import PACKAGE, forget_code
from densemble.errors import InputError
from densemble.planning.calls import Call, plain
from densemble.planning.configuration import ROOT, merged_settings, parse_study
from densemble.planning.contents import short_digest
from densemble.planning.guard import Guard
from densemble.planning.hooks import stage_calls
from densemble.planning.records import Run, Usage, read_records, records_of_last_run, run_path
from densemble.planning.slurm import job_states
from densemble.storage.atomic import write_text

# This environment variable names a file that holds the settings that the run began with.
_FROZEN = "DENSEMBLE_SETTINGS"


class Driver:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._is_module = not workflow.modifier.is_main_snakefile()
        # For users' plug-ins. It comes last, so that a random.py there cannot hide a library.
        sys.path.append(str(Path.cwd()))
        with refusing():
            self._settings, source = self._read(config)
            self.study = parse_study(self._settings, source)
        if workflow.is_main_process and not self._is_module:
            # For the report, which shows the configuration and fills in its first page from it.
            usage = Usage.of(read_records(self.study.folder).values())
            workflow.config.clear()
            workflow.config.update(self.study.model_dump(mode="json"), usage=str(usage))
        conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
        os.environ["DENSEMBLE_PYTHON"] = "python" if conda else sys.executable
        # The jobs of a checkout run its own code, also from a conda environment.
        paths = [str(PACKAGE.parent) if PACKAGE.is_relative_to(ROOT) else "", os.environ.get("PYTHONPATH")]
        os.environ["DENSEMBLE_PATH"] = os.pathsep.join(filter(None, paths))

    def _read(self, config: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
        workflow = self._workflow
        if self._is_module:
            return merged_settings([], config)
        if not workflow.is_main_process and _FROZEN in os.environ:
            # A cluster job parses the Snakefile again. It must not see later edits to the configuration.
            return json.loads(Path(os.environ[_FROZEN]).read_bytes()), "the run's configuration"
        given = [Path(file) for file in workflow.overwrite_configfiles]
        named = [Path(file) for file in workflow.configfiles if Path(file) not in given]
        return merged_settings([*named, *given], workflow.config_settings.config)

    def start(self) -> None:
        workflow, folder = self._workflow, self.study.folder
        if workflow.touch:
            return
        with refusing():
            self._refuse_orphans()
        executor = workflow.scheduler._executor
        slurm_name = getattr(executor, "run_uuid", None)
        if slurm_name:
            from densemble.planning.executor import make_patient

            make_patient(executor)
        calls = {job: call for job, call in stage_calls(workflow.dag).items() if call.folder == str(folder)}
        due = [call.key for job, call in calls.items() if workflow.dag.needrun(job)]
        Run([call.key for call in calls.values()], due, slurm_name).save(folder)
        if not self._is_module:
            settings = plain(self._settings)
            frozen = Path(".snakemake", "densemble", f"settings-{short_digest(settings)}.json")
            write_text(frozen, json.dumps(settings))
            os.environ[_FROZEN] = str(frozen.absolute())

    def _refuse_orphans(self) -> None:
        folder = self.study.folder
        try:
            name = Run.load(folder).slurm_name
        except (InputError, OSError):
            return
        if name and (orphans := job_states(name)):
            raise InputError(
                f"SLURM jobs of an earlier run are still queued or at work on {folder}; wait for them, "
                f"which keeps their results, or end them with: scancel {' '.join(orphans)}"
            )

    def finish(self) -> None:
        """Say what the results cost, what their jobs warned of, and whether edits have overtaken them."""
        if self._workflow.touch:
            return
        folder = self.study.folder
        logger.info(f"Results are in {folder}/. {Usage.of(read_records(folder).values())}")
        self._repeat_warnings()
        try:
            edited = not self._is_module and self._read({})[0] != self._settings
        except (InputError, OSError):
            edited = True
        if edited:
            logger.warning(
                "The configuration was edited during the run, which kept to the old one; run again."
            )
        forget_code()
        calls = stage_calls(self._workflow.dag).values()
        guard, ran = Guard(calls), records_of_last_run(folder)
        for call in calls:
            if call.key in ran and (fault := next(guard.faults(call), None)):
                logger.warning(f"Already out of date, by an edit during the run: {call.key}: {fault}")
        guard.save_digests()

    def fail(self) -> None:
        """Tabulate what did succeed, and end with each failed job's message from its log."""
        if not run_path(self.study.folder).exists():
            return
        records = records_of_last_run(self.study.folder)
        failed = {key: record for key, record in records.items() if record.state == "failed"}
        for job, call in stage_calls(self._workflow.dag).items():
            if call.partial and call.key not in failed:
                self._make_without_failed_inputs(job, call)
        self._repeat_warnings()
        for key, record in failed.items():
            logger.error(f"densemble: {key}: {record.error}")
        if any(record.exit_code == InputError.exit_code for record in failed.values()):
            sys.exit(InputError.exit_code)

    def _make_without_failed_inputs(self, job: Any, call: Call) -> None:
        """Run a job without its failed inputs, which Snakemake will not. The next run repeats it in full."""
        dag = self._workflow.dag
        # An unfinished job's output may still lie there, from older settings.
        lost = [
            str(file)
            for maker, files in dag.dependencies[job].items()
            if _unfinished(dag, maker)
            for file in files
        ]
        failed = [path for path in call.inputs if path in lost or not Path(path).exists()]
        inputs = [path for path in call.inputs if path not in failed]
        if not (lost and inputs):
            return
        fields = asdict(replace(call, inputs=inputs, context=call.context | {"failed": failed}))
        command = [sys.executable, "-P", "-m", "densemble.stages", "--rule", fields.pop("rule")]
        settings = fields.pop("settings")
        log = Path(job.log[0])
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("w") as file:
            environment = os.environ | {"PYTHONPATH": os.environ["DENSEMBLE_PATH"]}
            text = ascii((fields, settings))
            subprocess.run(
                command, input=text, text=True, stdout=file, stderr=file, env=environment, check=False
            )

    def _repeat_warnings(self) -> None:
        dag, records = self._workflow.dag, read_records(self.study.folder)
        for job, call in stage_calls(dag).items():
            if call.key in records and (call.partial or not _unfinished(dag, job)):
                for warning in records[call.key].warnings:
                    logger.warning(f"densemble: {call.key}: warning: {warning}")


@contextmanager
def refusing() -> Iterator[None]:
    """End Snakemake on a user's mistake, with its message and no traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"densemble: {error}", file=sys.stderr)
        sys.exit(InputError.exit_code)


def _unfinished(dag: DAG, job: Any) -> bool:
    return dag.needrun(job) and not dag.finished(job)
