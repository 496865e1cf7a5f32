"""Refuse a fit whose density is not normalised, since nothing in its numbers would show that."""

from collections.abc import Iterator

import numpy as np

from densemble.errors import InputError
from densemble.likelihood import quadrature
from densemble.likelihood.integrals import MOST_DIMENSIONS
from densemble.likelihood.likelihood import Likelihood
from densemble.likelihood.problem import Objective
from densemble.likelihood.sample import FitSample
from densemble.likelihood.solver import ConvergenceError
from densemble.likelihood.terms import Focus, Normaliser
from densemble.likelihood.uncertainty import Optimum

# The share of its error by which a fault in an integral may move the fit.
_HARMLESS = 0.1


def check_normalisation(
    likelihood: Likelihood, sample: FitSample, objective: Objective, optimum: Optimum
) -> Iterator[str]:
    """Refuse an unnormalised density, or yield a note if it may be a count's probability."""
    model, terms, z = likelihood.model, objective.terms, optimum.at.z
    with np.errstate(all="ignore"):
        if model.is_custom and terms.cells is not None:
            _check_nodes(likelihood, objective, optimum, *terms.cells)
        elif not sample.is_exact or likelihood.density.log_total is not None:
            return
        elif terms.normaliser and (model.is_custom or sample.dimensions > 1):
            _check_tails(likelihood, sample, z)
        elif terms.normaliser:
            _check_nodes(likelihood, objective, optimum, likelihood.box(), terms.normaliser)
        elif model.is_custom and (mass := _stray_mass(likelihood, sample, objective, optimum)) is not None:
            fault = (
                f"{model.density}: the fitted density integrates to {mass:.4g} over the data's span, not to 1"
            )
            if not sample.is_whole:
                raise InputError(
                    f"{fault}; normalise it, or give a range (which may be -inf inf), over which it is then "
                    "normalised for you"
                )
            yield f"{fault}; unless it is the probability of a count, normalise it or give a range"


def _shift(error: np.ndarray, objective: Objective, optimum: Optimum) -> float:
    """How many errors the fit would move, were these terms added to every row's."""
    slope = optimum.free.T @ error[1 : 1 + len(optimum.at.z)]
    if not np.isfinite(slope).all():
        return np.inf
    return float(np.sqrt(objective.effective_events * slope @ np.linalg.solve(optimum.curvature, slope)))


def _check_nodes(
    likelihood: Likelihood, objective: Objective, optimum: Optimum, box: np.ndarray, on_nodes: Normaliser
) -> None:
    z = optimum.at.z
    exact = likelihood.kernel.logarithm(likelihood.integrals(z, box[None], np.empty((1, 0))))
    if _shift((on_nodes(z) - exact)[0], objective, optimum) > _HARMLESS:
        raise ConvergenceError(
            "the fitted density has a peak that is too narrow to integrate; fit a narrower range around it"
        )


def _check_tails(likelihood: Likelihood, sample: FitSample, z: np.ndarray) -> None:
    box, density, covariates = likelihood.box(), likelihood.density, sample.thinned(1).covariates
    if np.isfinite(box).all():
        return
    near = np.where(np.isfinite(box), box, sample.span + 1e7 * np.outer(density.spread, [-1, 1]))
    whole, inner = likelihood.integrals(z, np.array([box, near]), covariates)[:, 0]
    if not inner > 0.999 * whole:
        raise InputError(
            f"{likelihood.model.density}: the density has no finite integral; give a finite range"
        )


def _stray_mass(
    likelihood: Likelihood, sample: FitSample, objective: Objective, optimum: Optimum
) -> float | None:
    """The mass over the data's span, unless the density is normalised over one of the supports it may mean.

    Those are everything, the values of the data's sign, and a region that the data fill.
    """
    z, few, span = optimum.at.z, sample.thinned(20 if sample.dimensions == 1 else 3), sample.span
    covariates, everything = np.unique(few.covariates, axis=0), np.tile([-np.inf, np.inf], (len(span), 1))
    if sample.dimensions > MOST_DIMENSIONS:
        return _rough_mass(likelihood, sample, z, covariates[:1])
    # The density's mass beyond the outermost rows is that of about one row on each side.
    unseen = min((8 + 4 * len(span)) / objective.effective_events, 0.5)
    signed = np.where(span * [1, -1] >= 0, 0, everything)
    for box, slack in ((everything, 0.0), (signed, 0.0), (span, unseen)):
        terms = likelihood.kernel.logarithm(likelihood.integrals(z, box[None], covariates))
        masses = np.exp(terms[:, 0])
        # A constant factor, as from π rounded to 3.14, moves nothing.
        constant = (np.abs(masses - 1) < 0.02).all() and _shift(
            terms.mean(axis=0), objective, optimum
        ) < _HARMLESS
        if constant or (1 - slack < np.median(masses) and masses.max() < 1 + slack / 10):
            return None
    return float(np.median(masses))


def _rough_mass(
    likelihood: Likelihood, sample: FitSample, z: np.ndarray, covariates: np.ndarray
) -> float | None:
    """`_stray_mass` in many dimensions, from random nodes that follow the data's covariance."""
    shares = np.abs(sample.shares)
    focus = Focus(
        np.average(sample.values, 0, shares), np.linalg.cholesky(np.cov(sample.values.T, aweights=shares))
    )
    nodes, weights = quadrature.scattered_rule(focus)
    rows = np.hstack([nodes, covariates.repeat(len(nodes), axis=0)])
    heights = weights * np.nan_to_num(np.exp(likelihood.kernel(rows, z)[:, 0]))
    error = heights.std() * np.sqrt(len(heights))
    return None if abs(heights.sum() - 1) < min(5 * error + 1e-3, 0.1) else float(heights.sum())
