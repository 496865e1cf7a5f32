# What every study's rules share. docs/stages.md says how to write one.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

ROOT = Path(str(workflow.current_basedir.get_path_or_uri(secret_free=True))).parents[1]
# A checkout runs its own code, whichever copy of the package is installed.
if Path(ROOT, "workflow", "densemble").is_dir():
    sys.path.insert(0, str(Path(ROOT, "workflow")))

from functools import partial

from densemble.planning.driver import Driver
from densemble.planning.rule_parts import RUN_STAGE, job_resources, one_of, own_files, stage_params
from densemble.planning.slurm import Cost
from densemble.planning.study import file_name

driver = Driver(workflow, config)
study = driver.study
stage = partial(stage_params, study)
request = partial(job_resources, study)
CPU = str(Path(ROOT, "envs", "cpu.yaml"))
GPU = str(Path(ROOT, "envs", "gpu.yaml"))


pathvars:
    results=str(study.folder),
    logs="<results>/logs",
    benchmarks="<results>/benchmarks",


onstart:
    driver.start()


onsuccess:
    driver.finish()


onerror:
    driver.fail()
