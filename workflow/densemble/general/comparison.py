"""What a sample's summaries say of its labels, once labelled examples show what the summaries mean."""

from dataclasses import dataclass

import numpy as np

from densemble.general.label_cells import LabelCells
from densemble.general.summaries import FREE, Summaries, covariance, whitening


@dataclass(frozen=True)
class Step:
    """A linear update of `weights` by the factor 1 + changes · δ, where δ has a unit Gaussian prior."""

    weights: np.ndarray
    changes: np.ndarray
    gain: np.ndarray
    """The matrix that turns a difference of summaries into δ."""
    best: np.ndarray
    sample_covariance: np.ndarray
    labelled_covariance: np.ndarray
    unresolved_covariance: np.ndarray
    """The three parts of δ's covariance: the sample's noise, the labelled examples', and unseen detail."""

    @property
    def covariance(self) -> np.ndarray:
        return self.sample_covariance + self.labelled_covariance + self.unresolved_covariance

    @property
    def updated_weights(self) -> np.ndarray:
        """The weights after the step. Some may be negative, where the density is within its error of zero."""
        return self.weights * (1 + self.changes @ self.best)

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """The derivatives by δ of the weighted mean of each column of `values`."""
        return (values.T * self.weights) @ self.changes


@dataclass(frozen=True)
class Comparison:
    """The summaries' mean over the sample is to be matched by a weighted mean over the held-out examples.

    That holds if the inputs depend on the label in the same way in both, whatever the networks' faults.
    """

    summaries: Summaries
    sample: np.ndarray
    held_out: np.ndarray
    recalibration_covariance: np.ndarray | float = 0.0
    recalibration_rows: float = np.inf

    @classmethod
    def recalibrated(
        cls,
        summaries: Summaries,
        sample: np.ndarray,
        predicted: np.ndarray,
        true: np.ndarray,
        held_out: np.ndarray,
    ) -> "Comparison":
        """A comparison that regresses the `true` summaries of a few own examples on the `predicted` ones.

        This is survey sampling's regression estimator, which needs only that the few were drawn at random.
        `held_out` are true summaries too.
        """
        used = summaries.leading
        centre, white = predicted[:, used].mean(axis=0), whitening(covariance(predicted[:, used]))
        design, others = ((rows[:, used] - centre) @ white for rows in (predicted, sample))
        scatter = true - true.mean(axis=0)
        slopes = np.linalg.lstsq(design, scatter)[0]
        leverage = 1 / len(true) + (design**2).sum(axis=1) / (len(true) - 1)
        left_out = (scatter - design @ slopes) / np.maximum(1 - leverage, 0.1)[:, None]
        # A residual counts for more if the sample lies further out in its direction (Särndal et al. 1989).
        left_out *= (1 / len(true) + design @ others.mean(axis=0) / (len(true) - 1))[:, None]
        doubt = left_out.T @ left_out
        return cls(summaries, true.mean(axis=0) + others @ slopes, held_out, doubt, len(true))

    @property
    def cells(self) -> LabelCells:
        return self.summaries.cells

    @property
    def sample_covariance(self) -> np.ndarray:
        return covariance(self.sample) / len(self.sample)

    def difference(self, weights: np.ndarray) -> np.ndarray:
        return self.sample.mean(axis=0) - weights @ self.held_out

    def labelled_covariance(self, weights: np.ndarray) -> np.ndarray:
        """The part of the difference's covariance that more labelled examples would reduce."""
        return self.cells.covariance_of_sum(weights[:, None] * self.held_out) + self.recalibration_covariance

    def response(self, weights: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """How the held-out mean moves as the weights are multiplied by 1 + each column of `changes`."""
        return (self.held_out.T * weights) @ (changes - weights @ changes)

    def step(self, weights: np.ndarray, pulls: np.ndarray, exact: np.ndarray) -> Step:
        """Weights change freely along the parameters' `pulls`, and modestly along the `exact` summaries."""
        changes = np.c_[FREE * pulls, exact * self.summaries.amplitudes]
        changes -= weights @ changes
        sample, labelled = self.sample_covariance, self.labelled_covariance(weights)
        white = whitening(sample + labelled)
        response = white.T @ self.response(weights, changes)
        left = np.linalg.inv(np.eye(changes.shape[1]) + response.T @ response)
        gain = left @ response.T @ white.T
        best = gain @ self.difference(weights)
        return Step(
            weights, changes, gain, best, gain @ sample @ gain.T, gain @ labelled @ gain.T, left @ left
        )
