"""Fit every method to the same resamples of a test pool."""

from collections.abc import Iterable, Sequence

import numpy as np

from densemble.errors import DensembleError
from densemble.likelihood.polarization import Events, cell_matrix, fit_moments
from densemble.polarimetry.merit.tuned import TunedMethod
from densemble.statistics.resampling import Resamples
from densemble.storage.parquet import Columns


def bootstrap_pool(
    methods: Sequence[TunedMethod], chunks: Iterable[Columns], resamples: Resamples
) -> tuple[np.ndarray, np.ndarray]:
    """Fitted (q, u) of the pool, shaped (methods, 2), and of each replicate, (methods, replicates, 2)."""
    moments: list[np.ndarray] = [np.zeros(())] * len(methods)
    start = 0
    for pool in chunks:
        matrices = [cell_matrix(_events(method, pool)) for method in methods]
        for index, drawn in enumerate(resamples.sums(matrices, start)):
            moments[index] = moments[index] + np.vstack([matrices[index].sum(axis=0), drawn])
        start += matrices[0].shape[0]
    stokes = np.array([_fit(method, rows) for method, rows in zip(methods, moments, strict=True)])
    return stokes[:, 0], stokes[:, 1:]


def _events(method: TunedMethod, pool: Columns) -> Events:
    if method.weighting == "exact":
        return Events(method.phi(pool), lengths=method.weights(pool))
    return Events(method.phi(pool), weights=method.weights(pool))


def _fit(method: TunedMethod, rows: np.ndarray) -> list[np.ndarray]:
    # Unconstrained: the exact likelihood scatters about a degree of 1, and a bound would bias it.
    try:
        return [fit_moments(row, constrained=False) for row in rows]
    except DensembleError as error:
        raise type(error)(f"{method.name}: {error}. Train longer or enlarge the pools") from None
