"""What the study's figures show, summed chunk by chunk from gathered pools."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from densemble.polarimetry.merit.tuned import TunedMethod
from densemble.statistics.sums import weighted_sums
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
    """Bins with few events, or with no weight, are left out."""
    sums, totals = [weighted_sums(np.empty((0, 1)))] * (len(edges) + 1), np.zeros(len(edges) + 1)
    for pool in chunks:
        values, weights = quantity(pool), method.weights(pool)
        cos, bins = np.cos(2 * (method.phi(pool) - pool["true_phi"])), np.digitize(values, edges)
        totals += np.bincount(bins, values, len(totals))
        for index in np.unique(bins):
            sums[index] += weighted_sums(cos[bins == index, None], weights[bins == index])
    rows = [
        (total / each.events, each.mean[0], each.error[0], each.effective_events / each.events)
        for total, each in zip(totals, sums, strict=True)
        if each.events >= _FEWEST_EVENTS and each.weight > 0
    ]
    return Profile(*np.reshape(rows, (-1, 4)).T)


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
