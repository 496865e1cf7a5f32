"""What a reader of a fit should know, and faults that only the fitted density reveals."""

from collections.abc import Iterator

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density
from densemble.likelihood.likelihood import Likelihood
from densemble.likelihood.model import Model
from densemble.likelihood.problem import Objective
from densemble.likelihood.sample import FitSample
from densemble.likelihood.uncertainty import Optimum


def notes_on(
    likelihood: Likelihood, sample: FitSample, objective: Objective, optimum: Optimum
) -> Iterator[str]:
    density, z = likelihood.density, optimum.at.z
    slopes = density.reported(z)[1]
    for index in np.flatnonzero(optimum.at_bound):
        name = list(density.parameters)[np.argmax(np.abs(slopes[:, index]) / np.linalg.norm(slopes, axis=1))]
        yield f"{name} is at a limit: its error is one-sided, the distance at which the likelihood falls by ½"
    if len(optimum.binding):
        yield "the best fit lies on a constraint, so the errors are one-sided and approximate"
    if objective.effective_events < 15 * len(z):
        yield f"with only {objective.effective_events:.3g} effective events, the errors are likely too small"
    if sample.posteriors and sample.posteriors.prior.kind in ("scalar", "vector") and density.normalised:
        normaliser = None if likelihood.model.range else likelihood.normaliser()
        if normaliser and (outside := 1 - np.exp(normaliser(z)[0, 0])) > 0.02:
            yield (
                f"{outside:.0%} of the fitted density lies beyond the training labels; the fit assumes that "
                "no event does, so train on a wider range if some do"
            )


def vague_angles(density: Density, covariance: np.ndarray) -> Iterator[str]:
    """A note for each angle whose amplitude is within about two errors of zero."""
    for name, variance in zip(density.parameters, np.diag(covariance), strict=True):
        if variance > (density.periods.get(name, np.inf) / 4 / np.pi) ** 2:
            yield f"the data may well be uniform: {name} is barely determined, and the amplitude biased high"


def faint_peaks(model: Model, density: Density, values: np.ndarray, covariance: np.ndarray) -> Iterator[str]:
    """A peak whose place is free finds the largest fluctuation, if there is no signal."""
    index = {name: place for place, name in enumerate(density.parameters)}
    for label in model.shapes if len(model.shapes) > 1 else ():
        size, place = index[f"{label}_yield"], index.get(f"{label}_location")
        if (
            place is not None
            and covariance[place, place] > 0
            and values[size] ** 2 < 16 * covariance[size, size]
        ):
            yield (
                f"the peak {label!r} may be a fluctuation: its place was free and its yield is under 4 "
                "errors; for a limit, fix its location and scale"
            )


def check_edges(likelihood: Likelihood, z: np.ndarray, free: np.ndarray) -> None:
    """Refuse a jump that a `free` parameter moves: no derivative tells the optimiser of that."""
    edges, spread = likelihood.edges(z), np.ravel(likelihood.density.spread)[0]
    nudged = likelihood.edges(z + 1e-4 * free * np.sqrt(np.arange(len(z)) + 2)) if len(edges) else ()
    for edge in nudged:
        if 1e-9 < np.abs(edges - edge).min() / spread < 0.05:
            raise InputError(
                f"{likelihood.model.density}: the density jumps near {edge:.4g}, and a parameter moves that "
                "edge; fix that parameter, or round the edge off, as with casadi.erf"
            )


def dispersion(counts: FitSample, probability: np.ndarray, unknowns: int) -> float:
    """Pearson's χ² per degree of freedom for counts out of trials, if beyond chance at 0.1%; else 1."""
    from scipy.special import chdtrc

    expected = counts.trials * probability
    # Rows that expect less than one of either outcome would not follow the χ² distribution.
    used = (counts.weights > 0) & (expected >= 1) & (counts.trials - expected >= 1)
    freedom = np.count_nonzero(used) - unknowns
    chi_squared = (
        (counts.values[used, 0] - expected[used]) ** 2 / (expected * (1 - probability))[used]
    ).sum()
    return float(chi_squared / freedom) if freedom > 0 and chdtrc(freedom, chi_squared) < 1e-3 else 1.0
