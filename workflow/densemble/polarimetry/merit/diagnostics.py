"""What the study's figures show, summed chunk by chunk from gathered pools."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from densemble.polarimetry.merit.tuned import TunedMethod
from densemble.storage.parquet import Columns

_FEWEST_EVENTS = 50


@dataclass(frozen=True)
class Profile:
    """The weighted mean of cos 2(error) in bins of some quantity, whose mean in each bin is `at`."""

    at: np.ndarray
    modulation: np.ndarray
    error: np.ndarray
    efficiency: np.ndarray  # Neff / N


def modulation_profile(
    method: TunedMethod,
    chunks: Iterable[Columns],
    quantity: Callable[[Columns], np.ndarray],
    edges: np.ndarray,
) -> Profile:
    sums = np.zeros((7, len(edges) + 1))
    for pool in chunks:
        values, w = quantity(pool), method.weights(pool)
        cos, bins = np.cos(2 * (method.phi(pool) - pool["true_phi"])), np.digitize(values, edges)
        terms = [None, values, w, w * cos, w**2, w**2 * cos, (w * cos) ** 2]
        sums += [np.bincount(bins, term, len(edges) + 1) for term in terms]
    count, at, weight, signal, square, cross, spread = sums[:, (sums[0] >= _FEWEST_EVENTS) & (sums[2] > 0)]
    mean = signal / weight
    error = np.sqrt(np.maximum(spread - 2 * mean * cross + mean**2 * square, 0)) / weight
    return Profile(at / count, mean, error, weight**2 / square / count)


def angle_densities(
    methods: Sequence[TunedMethod], chunks: Iterable[Columns], edges: np.ndarray
) -> np.ndarray:
    """Each method's weighted density of angles, on `edges` that span π."""
    counts = np.zeros((len(methods), len(edges) - 1))
    for pool in chunks:
        for row, method in zip(counts, methods, strict=True):
            angles = edges[0] + (method.phi(pool) - edges[0]) % np.pi
            row += np.histogram(angles, edges, weights=method.weights(pool))[0]
    return counts / counts.sum(axis=1, keepdims=True) / np.diff(edges)


def uncertainty_shares(ensemble: str, chunks: Iterable[Columns], edges: np.ndarray) -> dict[str, np.ndarray]:
    """The share of usable events in each bin of the aleatoric, the epistemic and the total uncertainty."""
    fields = {"aleatoric": "sigma_aleatoric", "epistemic": "sigma_epistemic", "total": "sigma"}
    counts = np.zeros((len(fields), len(edges) - 1))
    for pool in chunks:
        usable = pool[f"{ensemble}_flag"] == 0
        values = (pool[f"{ensemble}_{field}"][usable].clip(edges[0], edges[-1]) for field in fields.values())
        counts += [np.histogram(sigma, edges)[0] for sigma in values]
    return dict(zip(fields, counts / counts.sum(axis=1, keepdims=True), strict=True))
