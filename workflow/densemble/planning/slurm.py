"""What a job asks of SLURM, and whether SLURM still has it."""

import math
import os
import shutil
import subprocess
from collections.abc import Iterable
from typing import Any, NamedTuple

from densemble.planning.records import Record
from densemble.planning.study import Cluster
from densemble.planning.tasks import Cost

# Queue rounding, start-up and a first compilation, on a slow shared file system.
_OVERHEAD_MINUTES = 10


class Request(NamedTuple):
    minutes: int
    memory_mb: int


def time_and_memory(cost: Cost, cluster: Cluster, attempt: int) -> Request:
    """Attempts count from 1. Each retry has twice the time and 1.5 times the memory."""
    minutes = (_OVERHEAD_MINUTES + cost.minutes * cluster.time_factor) * 2 ** (attempt - 1)
    return Request(
        min(math.ceil(minutes), cluster.max_minutes), math.ceil(cost.memory_mb * 1.5 ** (attempt - 1))
    )


def placement(cluster: Cluster, gpu: bool) -> dict[str, Any]:
    """The resources that send a job to its account, partition and GPU."""
    asked: dict[str, Any] = {
        "slurm_account": cluster.account,
        "slurm_partition": (gpu and cluster.gpu_partition) or cluster.partition,
        # Spares each job an inner srun, which loses SLURM_CONF and parses the Snakefile once more.
        "mpi": 0,
    }
    if gpu and cluster.gres:
        asked["gres"] = f"gpu:{cluster.gpu_model}:1" if cluster.gpu_model else "gpu:1"
    elif gpu:
        asked |= {"gpu": 1, "gpu_model": cluster.gpu_model}
    return {name: value for name, value in asked.items() if value is not None}


def still_queued(records: Iterable[Record]) -> list[str]:
    """The numbers of those jobs that have outlived the Snakemake that submitted them."""
    unfinished = {record.attempts[-1].slurm_job for record in records if record.state == "running"} - {None}
    if not (unfinished and shutil.which("squeue")):
        return []
    query = ["squeue", "--me", "--noheader", "--format=%A"]
    queued = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    # A local run inside an allocation shares that allocation's number with the jobs before it.
    return [job for job in queued if job in unfinished and job != os.environ.get("SLURM_JOB_ID")]
