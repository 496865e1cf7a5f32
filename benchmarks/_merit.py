"""A model's figure of merit beside the moment analysis's, on the same events."""

from collections.abc import Iterable

import numpy as np

from densemble.parallel import ordered_map
from densemble.polarimetry.detector.correction import Correction
from densemble.polarimetry.event_stream import TrackModel
from densemble.polarimetry.merit.analytic import analytic_merit
from densemble.polarimetry.reconstruct import reconstruct
from densemble.storage.columns import join
from densemble.storage.parquet import Columns
from densemble.tracks.batch import Tracks
from densemble.tracks.flags import NO_ANSWER, STRAY


def reconstructed(chunks: Iterable[Tracks], model: TrackModel) -> Columns:
    """With the charges as they are."""
    return join(list(ordered_map(lambda tracks: reconstruct(tracks, model, correction=Correction()), chunks)))


def merit_ratios(events: Columns) -> dict[str, float]:
    """The network weights by |m|. It drops what it calls stray, which the moment analysis keeps."""
    has_moments = np.isin(events["flag"], (0, STRAY, NO_ANSWER))
    angles = np.stack([events["phi_moments"], events["phi_moments"], events["phi"]])
    weights = np.stack([has_moments, events["weight_moments"], events["weight"] * (events["flag"] == 0)])
    merit = analytic_merit([(angles - events["true_phi"], weights)])
    (plain, plain_error), (weighted, weighted_error) = merit.ratio_to(0), merit.ratio_to(1)
    return {
        "to moments": plain[2],
        "error": plain_error[2],
        "to weighted moments": weighted[2],
        "its error": weighted_error[2],
    }


def comb(phi: np.ndarray) -> float:
    """The histogram's strongest ripple that the lattice allows, as a share of its mean."""
    return float(max(abs(2 * np.cos(6 * harmonic * phi).mean()) for harmonic in range(1, 7)))
