# What every study's rules share. The jobs themselves are planned in densemble/studies/.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code, whichever copy of the package is installed.
SOURCE = Path(workflow.basedir, "workflow")
if Path(SOURCE, "densemble").is_dir():
    sys.path.insert(0, str(SOURCE))

from densemble.planning.driver import Jobs

jobs = Jobs(workflow)
CPU = str(Path(workflow.basedir, "envs", "cpu.yaml"))
GPU = str(Path(workflow.basedir, "envs", "gpu.yaml"))


pathvars:
    results=jobs.plan.folder,
    logs="<results>/logs",
    benchmarks="<results>/benchmarks",


wildcard_constraints:
    name="[^/]+",


onstart:
    jobs.start()


onsuccess:
    jobs.finish()


onerror:
    jobs.fail()
