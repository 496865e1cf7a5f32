"""Recalibrate an ensemble's posteriors on held-out labels.

A mixture of calibrated members is too wide, since averaging removes part of their errors while their
disagreement adds to the spread; overfitted members are too narrow. Either would bias a fitted width.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize, spatial, special, stats

from densemble.likelihood.posteriors import Posteriors

_FLOOR = 1e-300
_NEIGHBOURS, _SAMPLE_ROWS = 100, 20_000
_OWN_ROWS, _RIVALS = 300, 32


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
    if weights is not None:
        rows = np.flatnonzero(weights)
        rows = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
        posteriors, labels, weights = posteriors.take(rows), labels[rows], weights[rows]

    def loss(trial: Posteriors) -> float:
        return -np.average(_log_likelihood(trial, labels).ravel(), weights=weights)

    return _best(posteriors, loss, reach=2)


def fit_own_calibration(posteriors: Posteriors, labels: np.ndarray) -> np.ndarray:
    """A calibration from a sample's own labelled examples, whose labels do not follow the prior.

    Each example should pick out its own label from among the others', which needs no density for them
    (contrastive estimation: van den Oord et al. 2018).
    """
    rows = np.arange(len(labels))[:: -(-len(labels) // _OWN_ROWS)]
    rivals = np.random.default_rng(0).choice(rows, (len(rows), _RIVALS))
    rivals[:, 0] = rows
    prior = posteriors.prior.density(labels[rivals])
    log_prior = np.log(np.maximum(prior, 1e-3 * prior.max() + _FLOOR))

    def loss(trial: Posteriors) -> float:
        ratios = _log_likelihood(trial, labels[rivals.ravel()]).reshape(rivals.shape) - log_prior
        return -special.log_softmax(ratios, axis=1)[:, 0].mean()

    return _best(posteriors.take(rows.repeat(_RIVALS)), loss, reach=10)


def _best(posteriors: Posteriors, loss: Callable[[Posteriors], float], reach: float) -> np.ndarray:
    """The calibration with the least `loss`. Its offsets stay within `reach` times the typical σ."""
    unit = _units(posteriors)
    offsets = len(unit) - 1 if posteriors.family == "softmax" else len(unit) // 2
    found = optimize.minimize(
        lambda scaled: loss(calibrated(posteriors, scaled * unit)),
        np.zeros(len(unit)),
        method="L-BFGS-B",
        bounds=[(-reach, reach)] * offsets + [(-2, 2)] * (len(unit) - offsets),
    )
    return unit * found.x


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
