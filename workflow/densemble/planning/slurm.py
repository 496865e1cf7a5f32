"""What a job asks of SLURM, and whether SLURM still has it."""

import math
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any, NamedTuple

from densemble.planning.study import Cluster

# Queue rounding, start-up and a first compilation, on a slow shared file system.
_OVERHEAD_MINUTES = 10


@dataclass(frozen=True)
class Cost:
    """The time and memory of a job's first attempt."""

    minutes: float = 5
    memory_mb: float = 1500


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
        "qos": (gpu and cluster.gpu_qos) or cluster.qos,
        "constraint": (gpu and cluster.gpu_constraint) or cluster.constraint,
        # Spares each job an inner srun, which loses SLURM_CONF and parses the Snakefile once more.
        "mpi": 0,
    }
    extra, model = shlex.split(cluster.extra or ""), cluster.gpu_model
    if gpu and model and not model.replace("_", "").replace(".", "").isalnum():
        # The SLURM plugin refuses names such as v100-32 in its own resources.
        extra += [f"--gpus-per-node={model}:1"] if cluster.gres else ["-G", f"{model}:1"]
        asked["named_gpu"] = 1
    elif gpu and cluster.gres:
        asked["gres"] = f"gpu:{model}:1" if model else "gpu:1"
    elif gpu:
        asked |= {"gpu": 1, "gpu_model": model}
    asked["slurm_extra"] = shlex.join(extra) or None
    return {name: value for name, value in asked.items() if value is not None}


def has_gpu(resources: Any) -> bool:
    """Whether a job with these resources is given a GPU."""
    return bool(resources.get("gpu") or resources.get("named_gpu") or "gpu" in resources.get("gres", ""))


def job_states(name: str, finished: bool = False) -> dict[str, str] | None:
    """The state of each job of that name, by its number. None if SLURM does not answer."""
    if not shutil.which("squeue"):
        return None
    query = ["squeue", "--noheader", "--format=%A %T", f"--name={name}", *["--states=all"] * finished]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return None if done.returncode else dict(line.split() for line in done.stdout.splitlines())
