"""What a job asks of SLURM."""

import math

from densemble.planning.study import Cluster
from densemble.planning.tasks import Cost

# Queue rounding, start-up and a first compilation, on a slow shared file system.
_OVERHEAD_MINUTES = 10
RESOURCES = ("runtime", "mem_mb", "gpu", "gpu_model", "gres", "slurm_partition", "slurm_account", "mpi")


def request(cost: Cost, cluster: Cluster, attempt: int) -> dict[str, int | str | None]:
    """Snakemake's resources for an attempt, from 1. A retry has twice the time and 1.5 times the memory."""
    minutes = (_OVERHEAD_MINUTES + cost.minutes * cluster.time_factor) * 2 ** (attempt - 1)
    asked: dict[str, int | str | None] = dict.fromkeys(RESOURCES) | {
        "runtime": min(math.ceil(minutes), cluster.max_minutes),
        "mem_mb": math.ceil(cost.memory_mb * 1.5 ** (attempt - 1)),
        # Spares each job an inner srun, which loses SLURM_CONF and parses the Snakefile once more.
        "mpi": 0,
        "slurm_account": cluster.account,
        "slurm_partition": (cost.gpu and cluster.gpu_partition) or cluster.partition,
    }
    if cost.gpu and cluster.gres:
        asked["gres"] = f"gpu:{cluster.gpu_model}:1" if cluster.gpu_model else "gpu:1"
    elif cost.gpu:
        asked |= {"gpu": 1, "gpu_model": cluster.gpu_model}
    return asked
