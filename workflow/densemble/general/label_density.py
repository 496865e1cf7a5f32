"""The density of a sample's labels with no assumed shape, and the fit that its true labels would give.

The density is a set of weights on the held-out examples, adjusted until their posteriors' summaries average
what the sample's do. The fit to their weighted true labels is then the result. The networks only have to tell
labels apart: neither their calibration nor the assumed shape biases it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from densemble.errors import InputError
from densemble.general.comparison import Comparison, Step
from densemble.general.held_out import Labelled, check_effective, model_of_labels
from densemble.general.label_cells import LabelCells, Stretch
from densemble.general.summaries import Summaries, pilot_masses, whitening
from densemble.likelihood.densities.catalogue import in_range
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import FitSample
from densemble.statistics.seeds import named_rng

_PILOT_ROWS = 20_000
_MOST_PASSES = 8
_LEAST_FACTOR = 1e-3
_FEWEST_OWN, _FEW_LABELS = 20, 2.5


@dataclass(frozen=True)
class LabelDensity:
    rows: np.ndarray
    """The rows of the held-out examples that lie in the model's range."""
    covariates: np.ndarray
    """For each of those examples, a random row of the sample's covariates."""
    comparison: Comparison
    step: Step
    influence: np.ndarray
    """Each example's influence on the parameters."""
    fit: Fit
    """The fit to their weighted labels. The result's errors come from `covariances`, not from this."""
    at_limit: np.ndarray
    """The parameters that a bound or constraint holds, whose errors `covariances` understates."""

    @property
    def cells(self) -> LabelCells:
        return self.comparison.cells

    @property
    def weights(self) -> np.ndarray:
        """The weights that make the held-out examples a stand-in for the sample."""
        return self.step.updated_weights.clip(min=0)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The two parts of the parameters' covariance: from the sample's size, and from all else."""
        slopes, step = self.step.slopes(self.influence), self.step
        # A variance from few labels is too small whenever they miss a tail. This allows for that, much as
        # Student's t does, and the more so the longer the tails of a parameter's influence are.
        squares = self.influence**2
        kurtosis = step.weights @ squares**2 / np.maximum(step.weights @ squares, 1e-150) ** 2
        widening = np.sqrt(1 + _FEW_LABELS * kurtosis / self.comparison.recalibration_rows)
        others = slopes @ (step.labelled_covariance + step.unresolved_covariance) @ slopes.T
        return slopes @ step.sample_covariance @ slopes.T, others * np.outer(widening, widening)


def estimate_density(
    model: Model,
    sample: FitSample,
    held_out: Labelled,
    integrated: Fit | None = None,
    own: Labelled | None = None,
    seed: int = 0,
) -> LabelDensity:
    """The `integrated` fit is needed with covariates. `own` are labelled examples from the sample itself."""
    assert sample.posteriors
    prior = sample.posteriors.prior
    model = model_of_labels(model, prior)
    rows = np.flatnonzero(in_range(model, held_out.labels[:, 0]))
    check_effective(np.ones(len(rows)))
    labels = held_out.labels[rows]
    cells = LabelCells(labels, prior, Stretch.around(sample.thinned(_PILOT_ROWS)))
    covariates = sample.covariates[named_rng(seed, "covariates").integers(len(sample), size=len(rows))]
    evidence = _Evidence(cells, sample, held_out, rows, covariates, own)
    # A class with no share at all would hold the fit on its limit, where a step has no error.
    least_share = (prior.kind == "class") / len(sample)
    if model.covariates:
        assert integrated
        weights = cells.fitted_weights(integrated, covariates)
    else:
        weights = cells.spread(np.maximum(evidence.first_masses(), least_share))
    check_effective(weights)
    truth = FitSample(labels, weights, covariates)
    fit = fit_density(model, truth, seed=seed)

    # A step is linear about its weights, so it is repeated until what one neglects is well below the error.
    for attempt in range(_MOST_PASSES):
        weights, influence = truth.shares, np.nan_to_num(fit.influence(), posinf=0, neginf=0)
        at_limit = weights**2 @ influence**2 < 0.8 * fit.errors**2
        summaries = Summaries.around(fit, cells, weights, influence, sample.covariates)
        exact = summaries.exact(cells.members, covariates)
        comparison = evidence.comparison(summaries, exact)
        pulls = influence @ whitening((influence.T * weights) @ influence)
        step = comparison.step(weights, pulls, exact)
        slopes = step.slopes(pulls)
        shift, error = slopes @ step.best, np.sqrt(np.trace(slopes @ step.covariance @ slopes.T))
        settled = shift @ shift <= error / 2 or attempt == _MOST_PASSES - 1
        wanted = weights @ pulls + shift
        if settled or model.covariates:
            weights = _tilted(weights, pulls, wanted)
        else:
            # Tilting alone could not widen a density that is far too narrow.
            width = min(float(np.linalg.norm(shift)), 1) / 2
            weights = cells.spread(cells.blurred(np.bincount(cells.members, weights), width))
            masses = np.bincount(cells.members, _tilted(weights, pulls, wanted))
            weights = cells.spread(np.maximum(masses, least_share))
        truth = replace(truth, weights=weights)
        fit = fit_density(model, truth, seed=seed)
        if settled:
            break
    check_effective(truth.weights)
    return LabelDensity(rows, covariates, comparison, step, influence, fit, at_limit)


class _Evidence:
    """The examples' likelihoods in each cell."""

    def __init__(
        self,
        cells: LabelCells,
        sample: FitSample,
        held_out: Labelled,
        rows: np.ndarray,
        covariates: np.ndarray,
        own: Labelled | None,
    ) -> None:
        assert sample.posteriors
        heights = cells.heights(held_out.posteriors)
        # The posteriors' own average, unlike a histogram of labels, has no feature that they cannot follow.
        self._prior = np.maximum(heights.mean(axis=0), np.float32(1e-12))
        self._held_out = heights[rows] / self._prior, covariates
        self._sample = self._likelihoods(cells, sample.posteriors), sample.covariates
        self._cells, self._own = cells, own

    def _likelihoods(self, cells: LabelCells, posteriors: Posteriors) -> np.ndarray:
        heights = cells.heights(posteriors)
        heights /= self._prior
        return heights

    def first_masses(self) -> np.ndarray:
        cells, likelihoods = self._cells, self._sample[0]
        masses = pilot_masses(cells, likelihoods[:: -(-len(likelihoods) // _PILOT_ROWS)], self._held_out[0])
        if not self._own:
            return masses
        # The networks may be far off, and the few labels may miss a tail.
        counts = np.bincount(cells.of(self._own.labels), minlength=len(cells))
        width = np.std(cells.stretch(self._own.labels), axis=0).mean() * counts.sum() ** -0.2
        return masses + cells.blurred(counts / counts.sum(), width)

    def comparison(self, summaries: Summaries, exact: np.ndarray) -> Comparison:
        sample, own = summaries.expected(*self._sample), self._own
        if not own:
            return Comparison(summaries, sample, summaries.expected(*self._held_out))
        predicted = summaries.expected(self._likelihoods(self._cells, own.posteriors), own.covariates)
        _check_drawn_at_random(predicted[:, summaries.leading], sample[:, summaries.leading])
        true = summaries.exact(self._cells.of(own.labels), own.covariates)
        return Comparison.recalibrated(summaries, sample, predicted, true, exact)


def _check_drawn_at_random(own: np.ndarray, sample: np.ndarray) -> None:
    if len(own) < (fewest := max(_FEWEST_OWN, 4 * own.shape[1])):
        raise InputError(
            f"the sample's own labelled examples are too few: give at least {fewest}, not {len(own)}"
        )
    if own.size and stats.ks_2samp(own, sample, method="asymp").pvalue.min() * own.shape[1] < 1e-5:
        raise InputError(
            "the sample's own labelled examples are unlike the rest of it, and would bias the result; "
            "label examples that are drawn from it at random"
        )


def _tilted(weights: np.ndarray, pulls: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The nearest positive weights under which `pulls` have this `mean`."""
    terms, wanted = np.c_[np.ones(len(pulls)), pulls], np.r_[1, mean]
    tilt = np.r_[1, 0 * mean]
    for _ in range(10):
        factors = terms @ tilt
        free = weights * (factors > _LEAST_FACTOR)
        missing = wanted - (weights * factors.clip(min=_LEAST_FACTOR)) @ terms
        tilt += np.linalg.lstsq((terms.T * free) @ terms, missing, rcond=1e-4)[0]
    return weights * (terms @ tilt).clip(min=_LEAST_FACTOR)
