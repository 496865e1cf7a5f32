"""Join members' posteriors, and rank members by the bias of the density that they give."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import softmax

from densemble.general.estimators import integrated
from densemble.general.held_out import HeldOut, relative_error
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import component_names
from densemble.likelihood.posteriors import FIELDS, Posteriors
from densemble.likelihood.sample import Sample
from densemble.likelihood.solver import ConvergenceError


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


def uncertainty_columns(members: Sequence[Posteriors], total: np.ndarray) -> dict[str, np.ndarray]:
    """Share the `total` σ, in quadrature, between the members' own σ and their disagreement."""
    share = (np.mean([member.sigma**2 for member in members], axis=0) / mix(members).sigma ** 2).clip(0, 1)
    columns: dict[str, np.ndarray] = {}
    for name, part in {"aleatoric": share, "epistemic": 1 - share}.items():
        parts = (total * np.sqrt(part)).reshape(len(total), -1).T
        columns.update(zip(component_names(f"sigma_{name}", len(parts)), parts, strict=True))
    return columns


def density_errors(
    model: Model, sample: Sample, members: Mapping[str, Posteriors], labels: np.ndarray, seed: int
) -> dict[str, float]:
    """Each member's squared bias plus variance of the parameters, from its posteriors for held-out `labels`.

    `sample` holds the posteriors of all members together, whose fit sets the density to judge them at.
    """
    pilot = fit_density(model, sample, seed=seed)
    held_out = HeldOut.like(model, sample, pilot, labels, seed=seed)

    def score(posteriors: Posteriors) -> float:
        try:
            bias = held_out.bias(integrated, posteriors)
        except ConvergenceError:
            return np.inf
        return relative_error(bias.value, bias.fit.errors**2 * bias.fit.effective_events / len(sample), pilot)

    return {name: score(posteriors) for name, posteriors in members.items()}
