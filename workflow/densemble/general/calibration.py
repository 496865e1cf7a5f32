"""Recalibrate an ensemble's posteriors on held-out labels.

A mixture of calibrated members is too wide, since averaging removes part of their errors while their
disagreement adds to the spread; overfitted members are too narrow. Either would bias a fitted width.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize, spatial, special, stats

from densemble.likelihood.posteriors import Posteriors

_FLOOR = 1e-300
_NEIGHBOURS, _SAMPLE_ROWS = 100, 20_000


def likeness(posteriors: Posteriors, sample: Posteriors) -> np.ndarray:
    """Weights that spread the predictions as the sample's are, so a calibration is best where it is used.

    They depend on the inputs alone, and so leave a right posterior right.
    """
    own, wanted = _places(posteriors), _places(sample.take(np.s_[:: -(-len(sample) // _SAMPLE_ROWS)]))
    spread = own.std(axis=0) + 1e-30
    nearest = spatial.KDTree(own / spread).query(wanted / spread, min(_NEIGHBOURS, len(own)))[1]
    return np.bincount(nearest.ravel(), minlength=len(own))


def fit_calibration(
    posteriors: Posteriors, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The argument of `calibrated` under which the labels are likeliest."""
    unit = _units(posteriors)

    def loss(scaled: np.ndarray) -> float:
        return -np.average(
            _log_likelihood(calibrated(posteriors, scaled * unit), labels).ravel(), weights=weights
        )

    return (
        unit * optimize.minimize(loss, np.zeros(len(unit)), method="L-BFGS-B", bounds=[(-2, 2)] * len(unit)).x
    )


def calibrated(posteriors: Posteriors, calibration: np.ndarray) -> Posteriors:
    """For each component of the label an offset, then for each the logarithm of a stretch about the mean.

    For classes: an offset to the logit of each class but the first, then the logarithm of a temperature.
    """
    if posteriors.family == "softmax":
        logits = np.log(posteriors.weight + _FLOOR) / np.exp(calibration[-1]) + np.append(0, calibration[:-1])
        return replace(posteriors, weight=special.softmax(logits, axis=1))
    offset, log_stretch = calibration.reshape(2, -1)
    stretch = np.exp(log_stretch)
    mean = np.einsum("nk,nk...->n...", posteriors.weight, posteriors.location)[:, None]
    # Components of an angle's posterior may lie opposite one another, and must stay there.
    moved = 0 if posteriors.family == "von-mises" else (stretch - 1) * (posteriors.location - mean)
    return replace(
        posteriors, location=posteriors.location + offset + moved, scale=posteriors.scale * stretch
    )


def _places(posteriors: Posteriors) -> np.ndarray:
    if posteriors.family == "softmax":
        return posteriors.weight
    mean = posteriors.mean.reshape(len(posteriors), -1)
    return np.c_[np.cos(mean), np.sin(mean)] if posteriors.family == "von-mises" else mean


def _units(posteriors: Posteriors) -> np.ndarray:
    if posteriors.family == "softmax":
        return np.ones(posteriors.weight.shape[1])
    typical = np.atleast_1d(np.median(posteriors.sigma, axis=0))
    return np.append(typical, np.ones(len(typical)))


def _log_likelihood(posteriors: Posteriors, labels: np.ndarray) -> np.ndarray:
    if posteriors.family == "softmax":
        return np.log(np.take_along_axis(posteriors.weight, labels.astype(int), axis=1) + _FLOOR)
    scale, distance = np.atleast_3d(posteriors.scale), labels[:, None] - np.atleast_3d(posteriors.location)
    if posteriors.family == "von-mises":
        each = stats.vonmises.logpdf(distance, scale**-2)
    elif posteriors.family == "student-t":
        each = stats.t.logpdf(distance, posteriors.dof[..., None], scale=scale)
    else:
        each = stats.norm.logpdf(distance, scale=scale)
    return special.logsumexp(each.sum(axis=2), axis=1, b=posteriors.weight) - posteriors.log_mass
