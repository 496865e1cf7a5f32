"""Each detector unit's own result. They are clocked 120° apart, so a fault of theirs makes them disagree."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from densemble.polarimetry.observation.sample import Bin, Sample


@dataclass(frozen=True)
class Agreement:
    """Of the units' q and u with their common mean, by their statistical errors."""

    chi2: float
    degrees_of_freedom: int
    chance: float


def measure_units(sample: Sample) -> dict[str, Bin]:
    """Empty unless there are several named units."""
    places: dict[str, list[int]] = {}
    for place, part in enumerate(sample.parts):
        if part.unit:
            places.setdefault(part.unit, []).append(place)
    if len(places) < 2:
        return {}
    return {unit: Bin.of(*sample.limits, sample.of_parts(places[unit])) for unit in sorted(places)}


def agreement(units: dict[str, Bin]) -> Agreement | None:
    estimates = [unit.estimate for unit in units.values() if unit.estimate]
    if len(estimates) < 2:
        return None
    values = np.array([[estimate.q, estimate.u] for estimate in estimates])
    weights = np.linalg.inv([estimate.covariance for estimate in estimates])
    offsets = values - np.linalg.solve(weights.sum(axis=0), np.einsum("nij,nj->i", weights, values))
    chi2, freedom = float(np.einsum("ni,nij,nj", offsets, weights, offsets)), 2 * len(estimates) - 2
    return Agreement(chi2, freedom, float(special.chdtrc(freedom, chi2)))
