"""Fit one job's share of a spectrum's bootstrap replicates, with every method on the same resamples."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from densemble.errors import DensembleError
from densemble.likelihood.polarization import Bootstrap, Events
from densemble.polarimetry.merit.pools import TEST_POOLS, pool_chunks, pool_size
from densemble.polarimetry.merit.replicates import Replicates, write_replicates
from densemble.polarimetry.merit.settings import BootstrapSettings
from densemble.polarimetry.merit.tuned import TunedMethod, read_tuned
from densemble.settings import Settings
from densemble.statistics.resampling import Resamples
from densemble.statistics.seeds import named_seed
from densemble.storage.parquet import Columns
from densemble.storage.shards import part_file


class Job(Settings):
    seed: int
    spectrum: str
    index: int
    bootstrap: BootstrapSettings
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
        whole, replicates = _fit_pool(methods, pool_chunks(path), resamples)
        fits |= {name: (replicates @ [1, 1j]).T, f"{name}_pool": whole @ [1, 1j]}
    names = [method.name for method in methods]
    provenance = {"seed": job.seed, "spectrum": job.spectrum}
    write_replicates(job.replicates, Replicates(job.bootstrap.events, **fits), indices, names, provenance)


def _fit_pool(
    methods: Sequence[TunedMethod], chunks: Iterable[Columns], resamples: Resamples
) -> tuple[np.ndarray, np.ndarray]:
    """Fitted (q, u) of the pool, shaped (methods, 2), and of each replicate, (methods, replicates, 2)."""
    bootstrap = Bootstrap(resamples)
    for pool in chunks:
        bootstrap.add([_events(method, pool) for method in methods])
    stokes = np.array([_fit(bootstrap, index, method) for index, method in enumerate(methods)])
    return stokes[:, 0], stokes[:, 1:]


def _events(method: TunedMethod, pool: Columns) -> Events:
    if method.weighting == "exact":
        return Events(method.phi(pool), lengths=method.weights(pool))
    return Events(method.phi(pool), weights=method.weights(pool))


def _fit(bootstrap: Bootstrap, index: int, method: TunedMethod) -> np.ndarray:
    # Unconstrained: the exact likelihood scatters about a degree of 1, and a bound would bias it.
    try:
        return bootstrap.fit_method(index, constrained=False)
    except DensembleError as error:
        raise type(error)(f"{method.name}: {error}. Train longer or enlarge the pools") from None
