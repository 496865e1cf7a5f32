"""Join members' posteriors, and rank members by the bias of the density that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from densemble.general.held_out import HeldOut, integrated, relative_error
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import component_names
from densemble.likelihood.posteriors import FIELDS, Posteriors
from densemble.likelihood.prior import Marginal, Prior, stretched_edges
from densemble.likelihood.quadrature import component_density
from densemble.likelihood.sample import FitSample
from densemble.likelihood.solver import ConvergenceError
from densemble.likelihood.terms import slices

_ROWS_FOR_PRIOR, _PRIOR_BINS = 50_000, 360
_FLOOR = 0.3


def mix(members: Sequence[Posteriors]) -> Posteriors:
    """The mixture in which each member has the same mass within the prior's support."""
    first = members[0]
    if first.family == "softmax":
        return Posteriors(first.family, first.prior, np.mean([member.weight for member in members], axis=0))
    present = [name for name in FIELDS if getattr(first, name) is not None]
    arrays = {name: np.concatenate([getattr(member, name) for member in members], axis=1) for name in present}
    shares = softmax([-member.log_mass for member in members], axis=0)
    arrays["weight"] *= shares.T.repeat(first.weight.shape[1], axis=1)
    return Posteriors(first.family, first.prior, **arrays)


def average_prior(labelled: Posteriors) -> Prior:
    """The mean of posteriors for labelled examples: the prior that they truly have.

    Over a histogram of the labels, a posterior would gain a peak at each dip that is too fine for it to
    follow, and a fit could collapse on to one.
    """
    prior, labelled = labelled.prior, labelled.take(np.s_[:: -(-len(labelled) // _ROWS_FOR_PRIOR)])
    if prior.kind == "class":
        return prior.model_copy(update={"shares": tuple(labelled.weight.mean(axis=0).tolist())})
    marginals = tuple(_average_marginal(labelled, axis) for axis in range(len(prior.marginals)))
    return prior.model_copy(update={"marginals": marginals})


def _average_marginal(labelled: Posteriors, axis: int) -> Marginal:
    old = labelled.prior.marginals[axis]
    edges = stretched_edges(old.quantiles(np.linspace(0, 1, 101)), old.low, old.high, _PRIOR_BINS)
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    counts = np.zeros(len(middles))
    for part in slices(len(labelled), 256):
        some = labelled.take(part)
        location, scale = (np.atleast_3d(each)[..., [axis]] for each in (some.location, some.scale))
        scale = np.maximum(scale, 0.6 * np.interp(location, middles, widths))
        distance = ((middles - location) / widths.min()).astype(np.float32)
        unit = widths.min() if some.family == "von-mises" else 1.0
        dof = None if some.dof is None else some.dof[..., None]
        heights = component_density(some.family, distance * unit, scale / widths.min() * unit, dof)
        masses = np.einsum("nk,nkb->nb", some.weight, heights) * widths
        counts += (masses / masses.sum(axis=1, keepdims=True)).sum(axis=0)
    # Between the sparse examples of a tail, sharp posteriors would leave deep dips.
    total = np.r_[0, counts.cumsum()]
    coarse = np.interp(np.linspace(0, total[-1], max(2, len(labelled) // 10)), total, edges)
    coarse[[0, -1]] = old.low, old.high
    floor = np.diff(np.interp(edges, coarse, np.linspace(0, total[-1], len(coarse))))
    counts = np.maximum(counts, _FLOOR * floor)
    shares, inner = (tuple(values.tolist()) for values in (counts / counts.sum(), edges[1:-1]))
    return old.model_copy(update={"shares": shares, "inner_edges": inner})


def uncertainty_columns(members: Sequence[Posteriors], total: np.ndarray) -> dict[str, np.ndarray]:
    """Share the `total` σ, in quadrature, between the members' own σ and their disagreement."""
    share = (np.mean([member.sigma**2 for member in members], axis=0) / mix(members).sigma ** 2).clip(0, 1)
    columns: dict[str, np.ndarray] = {}
    for name, part in {"aleatoric": share, "epistemic": 1 - share}.items():
        parts = (total * np.sqrt(part)).reshape(len(total), -1).T
        columns.update(zip(component_names(f"sigma_{name}", len(parts)), parts, strict=True))
    return columns


def density_errors(
    model: Model, sample: FitSample, members: Mapping[str, Posteriors], labels: np.ndarray, seed: int
) -> dict[str, float]:
    """Each member's squared bias plus variance of the parameters, from its posteriors for held-out `labels`.

    `sample` holds the posteriors of all members together, whose fit sets the density to judge them at.
    """
    assert sample.posteriors
    prior = average_prior(mix(list(members.values())))
    sample = replace(sample, posteriors=replace(sample.posteriors, prior=prior))
    pilot = fit_density(model, sample, seed=seed)
    held_out = HeldOut.like(model, sample, pilot, labels, seed=seed)

    def score(posteriors: Posteriors) -> float:
        try:
            bias = held_out.bias(integrated, replace(posteriors, prior=prior))
        except ConvergenceError:
            return np.inf
        return relative_error(bias.value, bias.fit.errors**2 * bias.fit.effective_events / len(sample), pilot)

    return {name: score(posteriors) for name, posteriors in members.items()}
