"""Fit every method to the same resamples of a test pool."""

from collections.abc import Iterable, Sequence

import numpy as np

from densemble.errors import DensembleError
from densemble.likelihood.polarization import Bootstrap, Events
from densemble.polarimetry.merit.tuned import TunedMethod
from densemble.statistics.resampling import Resamples
from densemble.storage.parquet import Columns


def bootstrap_pool(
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
