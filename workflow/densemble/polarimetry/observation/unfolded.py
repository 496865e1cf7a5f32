"""Bins of true energy, with the limits and systematic errors that measured bins have."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from densemble.polarimetry.observation.sample import Bin, Sample
from densemble.polarimetry.observation.stokes import SPURIOUS, Sensitivity, describe
from densemble.polarimetry.true_energy import unfold_polarization


@dataclass(frozen=True)
class Unfolded:
    """`covariance` runs over every bin's q, and then every u. Neighbouring bins are anticorrelated."""

    bins: list[Bin]
    covariance: np.ndarray


def unfold(sample: Sample, edges: Sequence[float]) -> Unfolded:
    """From a sample that is calibrated by simulation, before any cut on energy."""
    events = sample.columns("energy", "weight", "stokes", "factor")
    response = sample.calibrators[0].response
    assert response is not None
    stokes = events["weight"] * events["stokes"]
    solution = unfold_polarization(events["energy"], stokes, events["factor"], response, edges)
    covariance, count, bins = solution.covariance.copy(), len(edges) - 1, []
    for index, (low, high) in enumerate(pairwise(edges)):
        estimate, value = None, solution.stokes[index]
        # The calibration's errors are those of the same band of measured energy, enlarged as the noise is.
        if measured := sample.band(low, high).estimate():
            variance = np.trace(solution.covariance_in(index)) / 2
            noise = np.trace(measured.covariance) / 2 - measured.spurious_error**2
            growth = max(float(np.sqrt(variance / noise)), 1.0)
            spurious_error = growth * measured.spurious_error
            covariance[index::count, index::count] += spurious_error**2 * np.eye(2)
            systematics = {
                cause: float(size * abs(value) / measured.degree)
                for cause, size in measured.systematics.items()
                if cause != SPURIOUS
            }
            if solution.systematic is not None:
                systematics["unfolding basis"] = float(solution.systematic[index])
            sensitivity = Sensitivity(
                float(np.sqrt(variance + spurious_error**2)),
                spurious_error,
                growth * measured.spurious_floor,
                measured.modulation_factor,
                measured.effective_events / growth**2,
                measured.spurious_correction,
            )
            parts = np.array([value.real, value.imag])
            estimate = describe(parts, covariance[index::count, index::count], sensitivity, systematics)
        bins.append(Bin(low, high, round(solution.events[index]), 0, estimate))
    return Unfolded(bins, covariance)
