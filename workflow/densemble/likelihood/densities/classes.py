"""Densities of a class: the binomial generalised linear model, and plain shares."""

from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density
from densemble.likelihood.densities.special import log_normal_cdf, softplus
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample

_MOST_CLASSES = 30


def binomial(model: Model, sample: FitSample) -> Density:
    """P(y = 1) = link⁻¹(intercept + Σ slope × covariate)."""
    mean, deviation = _standardisation(model, sample)
    z, y, x = casadi.SX.sym("z", len(mean) + 1), casadi.SX.sym("y"), casadi.SX.sym("x", len(mean))
    slopes = [z[index + 1] / deviation[index] for index in range(len(mean))]
    predictor = z[0] + sum(slope * (x[index] - mean[index]) for index, slope in enumerate(slopes))
    intercept = z[0] - sum(slope * offset for slope, offset in zip(slopes, mean, strict=True))
    return Density(
        z,
        y,
        _log_probability(model.link, predictor, y),
        {"intercept": intercept, **dict(zip(model.covariates, slopes, strict=True))},
        np.zeros(z.numel()),
        x=x,
        convex=True,
    )


def _log_probability(link: str, predictor: Any, y: Any) -> Any:
    if link == "cloglog":
        rate = casadi.exp(casadi.fmin(casadi.fmax(predictor, -30), 300))
        success = casadi.if_else(predictor < -30, predictor, casadi.log(-casadi.expm1(-rate)))
        return casadi.if_else(y, success, -rate)
    signed = (2 * y - 1) * predictor
    return -softplus(-signed) if link == "logit" else log_normal_cdf(signed)


def _standardisation(model: Model, sample: FitSample) -> tuple[np.ndarray, np.ndarray]:
    shares, covariates = np.abs(sample.shares) / np.abs(sample.shares).sum(), sample.covariates
    mean = shares @ covariates
    deviation = np.sqrt(shares @ (covariates - mean) ** 2)
    used = covariates[shares > 0]
    for name, span in zip(model.covariates, np.ptp(used, axis=0), strict=True):
        if not span:
            raise InputError(f"the covariate {name!r} is constant, like the intercept; leave it out")
    triangle = np.linalg.qr(np.sqrt(shares)[:, None] * (covariates - mean) / deviation, mode="r")
    for name, own in zip(model.covariates, np.abs(np.diag(triangle)), strict=False):
        if own < 1e-6:
            raise InputError(
                f"the covariate {name!r} is a linear combination of those before it; leave it out"
            )
    return mean, deviation


def refuse_separation(model: Model, sample: FitSample) -> None:
    """Refuse outcomes that a line through the covariates parts without error (Albert and Anderson 1984)."""
    from scipy.optimize import linprog

    mean, deviation = _standardisation(model, sample)
    used = sample.weights != 0
    outcomes = sample.values[used]
    if np.ptp(outcomes) == 0:
        raise InputError(
            f"every outcome is {outcomes[0, 0]:g}, a perfect separation: the fit needs both classes"
        )
    signed = (2 * outcomes - 1) * np.c_[np.ones(len(outcomes)), (sample.covariates[used] - mean) / deviation]
    line = linprog(-signed.sum(axis=0), -signed, np.zeros(len(signed)), bounds=(-1, 1))
    if line.success and (signed @ line.x).max() > 1e-5:
        names = [name for name, slope in zip(model.covariates, line.x[1:], strict=True) if abs(slope) > 1e-7]
        raise InputError(
            f"the classes are perfectly separated by {' and '.join(map(repr, names))}, so the best slope is "
            "infinite; leave that covariate out, bound its slope, or add rows where the classes overlap"
        )


def categorical(model: Model, sample: FitSample) -> Density:
    """The share of each of the classes 0, 1, ..."""
    classes = sample.posteriors.weight.shape[1] if sample.posteriors else int(sample.values.max()) + 1
    if not 2 <= classes <= _MOST_CLASSES:
        raise InputError(f"there must be 2 to {_MOST_CLASSES} classes, numbered from 0, not {classes}")
    z, y = casadi.SX.sym("z", classes - 1), casadi.SX.sym("y")
    # The commonest class takes the remainder, so that only simple bounds are ever met.
    counts = np.bincount(sample.values[:, 0].astype(int), sample.shares, classes)
    if counts.min() < 0:
        raise InputError(
            f"the weights of class {counts.argmin()} have a negative sum, which no share can fit"
        )
    shares = casadi.vertsplit(z)
    shares.insert(int(counts.argmax()), 1 - casadi.sum1(z))
    return Density(
        z,
        y,
        casadi.log(sum((y == index) * share for index, share in enumerate(shares))),
        {f"share_{index}": share for index, share in enumerate(shares)},
        np.delete(0.7 * counts + 0.3 / classes, counts.argmax()),
        lower=0.0,
        reach=0.1 / classes,
        positive=1 - casadi.sum1(z),
        spans={f"share_{index}": (0.0, 1.0) for index in range(classes)},
        convex=True,
    )
