"""The analytic figure of merit of the exact likelihood, against the number of members."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from densemble.polarimetry.events import EVENTS, PREDICTIONS
from densemble.polarimetry.merit.pools import CHUNK_ROWS
from densemble.storage.parquet import Columns, iter_columns

_DRAWS = 1000


def posterior_errors(events: Path, predictions: Sequence[Path]) -> Iterator[np.ndarray]:
    """Chunks of each member's posterior vector, turned so that the true angle is 0. Flagged events are 0."""
    streams = [iter_columns(path, PREDICTIONS, ["flag", "phi", "weight"], CHUNK_ROWS) for path in predictions]
    for truth, *members in zip(iter_columns(events, EVENTS, ["true_phi"], CHUNK_ROWS), *streams, strict=True):
        usable = np.all([member["flag"] == 0 for member in members], axis=0)
        errors = np.array([member["phi"] for member in members]) - truth["true_phi"].astype(np.float32)
        lengths = np.array([member["weight"] for member in members])
        yield np.where(usable, lengths * (np.cos(2 * errors) + 1j * np.sin(2 * errors)), 0)


def merit_by_size(chunks: Iterable[np.ndarray], events: int, rng: np.random.Generator) -> Columns:
    """For each size, the mean and spread over random ensembles, in samples of `events`.

    An ensemble's vector m is the sum of its members', and its figure of merit is √Σ|m|² / Σ Re m times a
    constant. So the members' sums and products give it for every ensemble at once.
    """
    pool, signal, products = 0, np.zeros(()), np.zeros(())
    for vectors in chunks:
        parts = np.hstack([vectors.real, vectors.imag]).astype(float)
        pool, products = pool + vectors.shape[1], products + parts @ parts.T
        signal = signal + vectors.real.sum(axis=1, dtype=float)
    members = len(signal)
    orders = [rng.permutation(members) for _ in range(_DRAWS // members + 1)]
    # Rotating each order makes every member count alike.
    places = np.array([(order + shift) % members for order in orders for shift in range(members)])
    sizes, figures = np.arange(1, members + 1), []
    for size in sizes:
        chosen = (places < size).astype(float)
        seen, square = chosen @ signal, ((chosen @ products) * chosen).sum(axis=1)
        figures.append(100 * np.sqrt(np.pi * square * pool / events) / np.where(seen > 0, seen, np.nan))
    mean = np.mean(figures, axis=1)
    return {
        "members": sizes,
        "fom_analytic": mean,
        "fom_spread": np.std(figures, axis=1),
        "ratio_to_one_member": mean / mean[0],
    }
