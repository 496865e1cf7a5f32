"""The jobs that Snakemake finds for a configuration, in this process and without running them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from snakemake.api import SnakemakeApi
from snakemake.settings.enums import Quietness
from snakemake.settings.types import ConfigSettings, DAGSettings, OutputSettings, ResourceSettings

from densemble.planning.calls import Call
from densemble.planning.configuration import ROOT, load_study
from densemble.planning.hooks import stage_calls


class PlannedJob(NamedTuple):
    call: Call
    resources: dict[str, Any]


def planned_jobs(
    files: Iterable[Path] = (), values: Mapping[str, Any] | None = None, targets: Iterable[str] = ()
) -> dict[str, PlannedJob]:
    """By key, each after those that it needs. Snakemake leaves .snakemake/ in the working folder."""
    config = ConfigSettings(config=dict(values or {}), configfiles=list(files))
    # Inside Snakemake, a bad setting would end the process.
    load_study(config.configfiles, values)
    with patch.dict(os.environ), SnakemakeApi(OutputSettings(quiet={Quietness.ALL})) as api:
        described = api.workflow(ResourceSettings(cores=64), config, snakefile=ROOT / "Snakefile")
        described.dag(DAGSettings(targets=frozenset(targets)))
        workflow = described._workflow
        workflow._prepare_dag(forceall=True, ignore_incomplete=True, lock_warn_only=True)
        workflow._build_dag()
        calls = stage_calls(workflow.dag)
        return {call.key: PlannedJob(call, dict(job.resources.items())) for job, call in calls.items()}


def run_stages(files: Iterable[Path], skip: Iterable[str] = ()) -> None:
    """Run a study's stages here, which spares each its start-up. `skip` names rules."""
    for call, _ in planned_jobs(files).values():
        if call.rule not in skip:
            call.module().run(call.job())
