"""Simulated and reconstructed events for the polarization benchmarks."""

import numpy as np

from densemble.parallel import ordered_map
from densemble.polarimetry.detector.correction import Correction
from densemble.polarimetry.reconstruct import reconstruct
from densemble.storage.columns import join, take
from densemble.storage.parquet import read_columns
from densemble.tracks.simulation.simulate import simulate


def reconstructed(model, source, detector, events, seed):
    """With the charges as they are."""
    return join(
        list(
            ordered_map(
                lambda tracks: reconstruct(tracks, model, correction=Correction()),
                simulate(source, detector, events, seed),
            )
        )
    )


def plus_minus(value, error, digits=3):
    return f"{value:.{digits}f} ± {error:.{digits}f}"


def closure(events, sensitivity):
    """The measured degree over the true one, and its error, from unpolarized events and their true angles."""
    modulation = events["weight"] * np.cos(2 * (events["phi"] - events["true_phi"]))
    total = sensitivity.sum()
    return modulation.sum(dtype=float) / total, np.linalg.norm(modulation - sensitivity) / total


def measured_over_true(path, measurement):
    """The same for a file of such events, as `measurement` calibrated it."""
    events = read_columns(path)
    events = take(events, events["flag"] == 0)
    weight = events["weight"].astype(float)
    return closure(
        events, weight**2 * measurement.estimate.modulation_factor * weight.sum() / (weight @ weight)
    )
