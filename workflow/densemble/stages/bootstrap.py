"""Fit one job's share of a spectrum's bootstrap replicates."""

from pathlib import Path

import numpy as np

from densemble.polarimetry.merit.bootstrap import bootstrap_pool
from densemble.polarimetry.merit.bootstrap_settings import Bootstrap
from densemble.polarimetry.merit.pools import TEST_POOLS, pool_chunks, pool_size
from densemble.polarimetry.merit.replicates import Replicates, write_replicates
from densemble.polarimetry.merit.tuned import read_tuned
from densemble.settings import Settings
from densemble.statistics.resampling import Resamples
from densemble.statistics.seeds import named_seed
from densemble.storage.shards import part_file


class Job(Settings):
    seed: int
    spectrum: str
    index: int
    bootstrap: Bootstrap
    tuned: Path
    pools: Path
    replicates: Path


def run(job: Job) -> None:
    methods, indices = read_tuned(job.tuned), job.bootstrap.replicates_of(job.index)
    fits: dict[str, np.ndarray] = {}
    for name in TEST_POOLS:
        path = part_file(job.pools, name)
        seed = named_seed(job.seed, "bootstrap", job.spectrum, name)
        resamples = Resamples(pool_size(path), indices, seed, job.bootstrap.events)
        whole, replicates = bootstrap_pool(methods, pool_chunks(path), resamples)
        fits |= {name: (replicates @ [1, 1j]).T, f"{name}_pool": whole @ [1, 1j]}
    names = [method.name for method in methods]
    provenance = {"seed": job.seed, "spectrum": job.spectrum}
    write_replicates(job.replicates, Replicates(job.bootstrap.events, **fits), indices, names, provenance)
