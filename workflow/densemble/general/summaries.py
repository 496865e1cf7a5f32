"""Smooth functions of the label, and what each example's posterior expects them to be."""

import itertools
from dataclasses import dataclass

import numpy as np

from densemble.general.label_cells import LabelCells
from densemble.likelihood.result import Fit
from densemble.likelihood.terms import slices

# By the label's dimensions: the highest degree of all the functions, and of those that test a shape.
_DEGREES = {1: (8, 4), 2: (5, 3), 3: (3, 3)}
_MOST_CROSSED_COVARIATES = 3
# How far the density may differ from the pilot, as a multiple of it: in effect freely, and in its details.
FREE, _DETAIL = 30.0, 0.5
_STEPS, _STEP_SMOOTHING = 128, 0.5


@dataclass(frozen=True)
class Summaries:
    """A summary is a function of the label times a term of the covariates. There is one for each pair."""

    cells: LabelCells
    pilot: Fit | np.ndarray
    """A first estimate of the density: a share for each cell or, with covariates, a fit."""
    functions: np.ndarray
    """A column for each function, a row for each cell."""
    covariates: np.ndarray
    """The covariates' means, and their standard deviations."""
    amplitudes: np.ndarray
    """How far the density may differ from the pilot along each summary."""
    leading: np.ndarray
    """Marks the summaries that tell most about the parameters."""
    tested: np.ndarray
    """Marks the summaries that are smooth enough to test a shape by."""

    @classmethod
    def around(
        cls,
        fit: Fit,
        cells: LabelCells,
        weights: np.ndarray,
        influence: np.ndarray,
        covariates: np.ndarray,
    ) -> "Summaries":
        """`weights` give the held-out labels the pilot's density; `fit` and `influence` are theirs."""
        masses, count = np.bincount(cells.members, weights), covariates.shape[1]
        if count:
            offsets = (cells.centres - cells.stretch.centre) / cells.stretch.spread
            leading = np.c_[offsets, offsets**2]
        else:
            leading = cells.means(influence)
        leading -= masses @ leading
        leading = leading @ whitening((leading.T * masses) @ leading)
        details, amplitudes, tested = _details(cells, masses)
        scaling = np.array([covariates.mean(axis=0), covariates.std(axis=0) + 1e-300])
        terms = _covariate_terms(covariates[:1], scaling).shape[1]
        return cls(
            cells,
            fit if count else masses,
            np.c_[leading, details],
            scaling,
            np.r_[np.full(leading.shape[1], _DETAIL), amplitudes].repeat(terms),
            np.outer(
                np.arange(leading.shape[1] + len(tested)) < leading.shape[1], np.arange(terms) <= count
            ).ravel(),
            np.r_[np.ones(leading.shape[1], bool), tested].repeat(terms),
        )

    def expected(self, likelihoods: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The summaries' expected values, for examples with these likelihoods in each cell."""
        parts = []
        for part in slices(len(likelihoods), 2048):
            masses = self._masses(covariates[part])
            posterior = (likelihoods[part] + 1e-25) * masses
            means = posterior @ self.functions / posterior.sum(axis=1, keepdims=True)
            parts.append(self._times_covariates(means - masses @ self.functions, covariates[part]))
        return np.vstack(parts)

    def exact(self, cells: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The summaries' values, for examples whose labels are known to lie in `cells`."""
        usual = [self._masses(covariates[part]) @ self.functions for part in slices(len(cells), 2048)]
        return self._times_covariates(
            self.functions[cells] - (np.vstack(usual) if covariates.size else usual[0]), covariates
        )

    def _masses(self, covariates: np.ndarray) -> np.ndarray:
        if isinstance(self.pilot, Fit):
            return self.cells.conditional_masses(self.pilot, covariates)
        return self.pilot[None]

    def _times_covariates(self, values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        terms = _covariate_terms(covariates, self.covariates)
        return (values[:, :, None] * terms[:, None]).reshape(len(values), -1)


def _covariate_terms(covariates: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """1, the covariates, and bounded terms of the second degree."""
    linear = (covariates - scaling[0]) / scaling[1]
    bounded = np.tanh(linear.T / 2)
    crossed = itertools.combinations(bounded, 2) if len(bounded) <= _MOST_CROSSED_COVARIATES else ()
    return np.column_stack(
        [np.ones(len(linear)), linear, *(4 * bounded**2), *(4 * a * b for a, b in crossed)]
    )


def _details(cells: LabelCells, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Legendre polynomials of the label's rank under `masses` (Neyman 1937), or for classes indicators.

    Also each one's amplitude, and whether it is tested.
    """
    if cells.prior.kind == "class":
        indicators = np.eye(len(cells)) / np.sqrt(masses + 1e-4)
        return indicators, np.full(len(cells), FREE), np.ones(len(cells), bool)
    highest, tested = _DEGREES[cells.centres.shape[1]]
    axes = []
    for values in cells.centres.T:
        ranks = np.sign(values[:, None] - values) @ masses
        axes.append(
            np.polynomial.legendre.legvander(ranks, highest) * np.sqrt(2 * np.arange(highest + 1) + 1)
        )
    orders = [each for each in np.ndindex((highest + 1,) * len(axes)) if 0 < sum(each) <= highest]
    columns = [
        np.prod([axis[:, order] for axis, order in zip(axes, each, strict=True)], axis=0) for each in orders
    ]
    degrees = np.sum(orders, axis=1)
    return np.transpose(columns), _DETAIL / np.sqrt(degrees), degrees <= tested


def pilot_masses(cells: LabelCells, sample: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """The cells' shares, by expectation-maximisation from a flat start, given each example's likelihoods.

    Each step is divided by the one that the held-out examples would take if they had the same shares, which
    cancels the networks' miscalibration. It is also smoothed, since otherwise noise would grow into spikes.
    """
    masses, smoothing = cells.sizes / cells.sizes.sum(), cells.kernel(_STEP_SMOOTHING)
    sample, held_out = (
        rows / (rows.max(axis=1, keepdims=True) + 1e-30) + 1e-12 for rows in (sample, held_out)
    )
    for _ in range(_STEPS):
        single, weights = masses.astype(np.float32), cells.spread(masses).astype(np.float32)
        found = masses * (1 / (sample @ single) @ sample) / len(sample)
        expected = masses * (weights / (held_out @ single) @ held_out)
        masses = masses * (smoothing @ found) / (smoothing @ expected) + 1e-12
        masses /= masses.sum()
    return masses


def covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows.T))


def whitening(matrix: np.ndarray, tolerance: float = 1e-6) -> np.ndarray:
    """Columns W with Wᵀ matrix W = 1, leaving out the directions in which nothing varies."""
    scale = np.sqrt(np.diag(matrix).clip(min=0))
    scale[scale <= 1e-9 * scale.max(initial=0)] = np.inf
    strengths, directions = np.linalg.eigh(matrix / scale / scale[:, None])
    kept = strengths > tolerance
    return directions[:, kept] / np.sqrt(strengths[kept]) / scale[:, None]
