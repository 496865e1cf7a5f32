"""How well a fitted density agrees with its sample: the cells and expectations that its χ² test needs."""

import numpy as np

from densemble.likelihood.goodness import Goodness, chi_squared_test, equal_cells, goodness_of_fit
from densemble.likelihood.likelihood import Likelihood
from densemble.likelihood.prior import TURN
from densemble.likelihood.problem import Objective
from densemble.likelihood.sample import FitSample
from densemble.likelihood.uncertainty import Optimum

# The test holds for any share of the rows. With covariates, each costs two integrals.
_MOST_ROWS, _MOST_CONDITIONAL_ROWS = 1_000_000, 20_000


def agreement(
    likelihood: Likelihood, sample: FitSample, optimum: Optimum, repeats: np.ndarray | None
) -> Goodness | None:
    """The χ² test. There is none for noise, posteriors, over two columns, classes or users' counts."""
    model, z = likelihood.model, optimum.at.z
    conditional = bool(model.covariates) and model.density != "binomial"
    if (
        not sample.is_exact
        or sample.dimensions + conditional > 2
        or model.density == "categorical"
        or (model.is_custom and not model.limits and sample.is_whole)
    ):
        return None
    if repeats is None:
        sample = sample.take(np.flatnonzero(sample.weights))
        sample = sample.thinned(_MOST_CONDITIONAL_ROWS if conditional else _MOST_ROWS)
    objective = Objective(likelihood.terms(sample), sample.shares, repeats)
    rows = objective.rows(z, 1 + len(z))
    scores, events = rows[:, 1:] @ optimum.free, objective.effective_events
    if model.density == "binomial":
        return _rates(sample, np.exp(rows[:, 0]), scores, objective, events)
    values, box = sample.values, likelihood.box()
    if likelihood.density.angular:
        values = box[0, 0] + (values - box[0, 0] + 1e-9) % TURN - 1e-9
    elif model.is_custom and not model.limits:
        box = sample.span
    if conditional:
        # Each value's rank in its own density is uniform, whatever its covariates.
        below = np.stack([np.broadcast_to(box[:, 0], values.shape), values], axis=2)
        part, whole = (likelihood.integrals(z, ends, sample.covariates)[:, :1] for ends in (below, box[None]))
        cells, boxes = equal_cells(part / whole, np.array([[0.0, 1.0]]), events)
        expected = np.ptp(boxes[:, 0], axis=1)
    else:
        cells, boxes = equal_cells(values, box, events)
        expected = likelihood.integrals(z, boxes, sample.covariates[:1])[:, 0]
    return goodness_of_fit(cells, expected, sample.weights, scores)


def _rates(
    sample: FitSample, likelihoods: np.ndarray, scores: np.ndarray, objective: Objective, events: float
) -> Goodness | None:
    """Successes against their expectation, in groups of the fitted probability."""
    outcomes = sample.values[:, 0]
    chance = np.where(outcomes == 1, likelihoods, 1 - likelihoods).clip(1e-12, 1 - 1e-12)
    levels, groups = np.unique(chance.round(10), return_inverse=True)
    if len(levels) > events / 20:
        # Cells that expect few of either outcome would not follow the χ² distribution.
        groups = equal_cells(
            chance[:, None], np.array([[0.0, 1.0]]), events * np.mean(chance * (1 - chance))
        )[0]
    slopes = scores * (likelihoods * (2 * outcomes - 1))[:, None]
    residuals, *moved = (np.bincount(groups, sample.shares * each) for each in (outcomes - chance, *slopes.T))
    variances = np.bincount(groups, objective.squares * chance * (1 - chance))
    return chi_squared_test(residuals, variances, np.reshape(moved, (-1, len(residuals))).T)
