"""Two tests of a sample: that its labels have the fitted shape, and that its inputs are like the labelled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from densemble.general.label_density import LabelDensity
from densemble.general.summaries import covariance, whitening
from densemble.statistics.sums import effective_events

FALSE_ALARM_RATE = 0.01
_FLOOR = 0.001  # of a column's variance, for columns that all but repeat one another


def shape_p_value(density: LabelDensity) -> float:
    """A χ² of the sample's summaries against those of the held-out examples under the fitted shape."""
    comparison, tested = density.comparison, density.comparison.summaries.tested
    weights = density.cells.fitted_weights(density.fit, density.covariates)
    labelled = comparison.labelled_covariance(weights)[tested][:, tested]
    white = whitening(comparison.sample_covariance[tested][:, tested] + labelled)
    fitted = white.T @ comparison.response(weights, density.influence)[tested]
    white = white @ linalg.null_space((fitted / (np.linalg.norm(fitted, axis=0) + 1e-300)).T, 1e-6)
    rows = min(comparison.recalibration_rows, effective_events(weights))
    return _p_value(
        comparison.difference(weights)[tested] @ white, np.trace(white.T @ labelled @ white), rows
    )


@dataclass(frozen=True)
class InputColumns:
    """A few numbers that describe each example's inputs."""

    names: Sequence[str]
    sample: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class InputCheck:
    p_value: float
    worst: str
    """The column that differs most."""

    @property
    def alike(self) -> bool:
        return not self.p_value < FALSE_ALARM_RATE


def check_inputs(density: LabelDensity, inputs: InputColumns) -> InputCheck:
    """Compare the place and the spread of each column with what the labels' density alone would give."""
    comparison, step, weights = density.comparison, density.step, density.step.weights
    own, others = (
        _rank_terms(rows, inputs.sample) for rows in (inputs.sample, inputs.held_out[density.rows])
    )
    slopes = step.slopes(others)
    difference = own.mean(axis=0) - step.updated_weights @ others
    if np.isfinite(comparison.recalibration_rows):
        doubt = slopes @ step.covariance @ slopes.T
    else:
        # The density came from these same examples, so what their summaries explain does not scatter.
        explained = (slopes @ step.gain).T
        # Halved, since about as much of it is the held-out examples' noise, which is counted below.
        doubt = slopes @ step.unresolved_covariance @ slopes.T / 2
        own, others = own - comparison.sample @ explained, others - comparison.held_out @ explained
    labelled = density.cells.covariance_of_sum(weights[:, None] * others)
    total = labelled + covariance(own) / len(own) + doubt
    total += _FLOOR * np.eye(len(total)) * (1 / len(own) + weights @ weights)
    varies = np.tile(np.ptp(np.r_[inputs.sample, inputs.held_out], axis=0) > 0, 2)
    # A column of two values has no spread apart from its place.
    varies[len(inputs.names) :] &= [len(np.unique(column)) > 2 for column in inputs.sample.T]
    white = np.zeros((len(varies), np.count_nonzero(varies)))
    white[varies] = whitening(total[varies][:, varies], tolerance=0)
    p_value = _p_value(difference @ white, np.trace(white.T @ labelled @ white), effective_events(weights))
    return InputCheck(
        p_value, inputs.names[int(np.argmax(difference**2 / np.diag(total))) % len(inputs.names)]
    )


def _rank_terms(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Two polynomials of each value's rank in the `sample`. Ranks keep a few wild values from dominating."""
    ranks = np.empty(values.shape)
    for column, ordered in enumerate(np.sort(sample, axis=0).T):
        places = (np.searchsorted(ordered, values[:, column], side) for side in ("left", "right"))
        ranks[:, column] = sum(places) / len(ordered) - 1
    return np.c_[np.sqrt(3) * ranks, np.sqrt(5) * (3 * ranks**2 - 1) / 2]


def _p_value(whitened: np.ndarray, labelled_part: float, labelled_rows: float) -> float:
    """Hotelling's test, since part of the covariance comes from few rows. NaN with nothing to test."""
    count = len(whitened)
    if not count:
        return np.nan
    freedom = max(labelled_rows / max(labelled_part / count, 1e-3) ** 2, count + 1)
    left = freedom - count + 1
    return float(special.fdtrc(count, left, whitened @ whitened * left / freedom / count))
