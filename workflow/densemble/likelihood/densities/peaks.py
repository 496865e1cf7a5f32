"""The Gaussian density, in any dimension up to eight, and the Cauchy density."""

from itertools import combinations
from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density, centre_and_spread
from densemble.likelihood.densities.special import voigt
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample

_SPANS = {"location": (-np.inf, np.inf), "scale": (0.0, np.inf), "correlation": (-1.0, 1.0)}


def gaussian(model: Model, sample: FitSample) -> Density:
    size = sample.dimensions
    if size > 8:
        raise InputError(f"a Gaussian is fitted to at most 8 columns, not {size}")
    centre, spread = centre_and_spread(sample)
    correlation = np.eye(size)
    if sample.is_exact:
        centre, spread, correlation = _moments(sample, centre, spread)
    pairs = list(combinations(range(size), 2))
    z, y, sigma = (
        casadi.SX.sym("z", 2 * size + len(pairs)),
        casadi.SX.sym("y", size),
        casadi.SX.sym("sigma", size),
    )
    factor = casadi.diag(z[size : 2 * size])
    for index, (column, row) in enumerate(pairs):
        factor[row, column] = z[2 * size + index]
    covariance = factor @ factor.T
    residual = (y - centre) / spread - z[:size]

    def log_density(root: Any) -> Any:
        logs = casadi.sum1(casadi.log(casadi.diag(root))) + np.log(spread * np.sqrt(2 * np.pi)).sum()
        return -casadi.sumsqr(casadi.solve(root, residual)) / 2 - logs

    scales = [casadi.norm_2(factor[row, :]) if row else z[size] for row in range(size)]
    ends = [f"_{index + 1}" if size > 1 else "" for index in range(size)]
    parameters = {f"location{ends[i]}": centre[i] + spread[i] * z[i] for i in range(size)}
    parameters |= {f"scale{ends[i]}": spread[i] * scales[i] for i in range(size)}
    parameters |= {
        f"correlation{ends[i]}{ends[j]}": covariance[i, j] / (scales[i] * scales[j]) for i, j in pairs
    }
    root = np.linalg.cholesky(correlation)
    noisy = casadi.densify(covariance + casadi.diag((sigma / spread) ** 2))
    return Density(
        z,
        y,
        log_density(factor),
        parameters,
        np.concatenate([np.zeros(size), np.diag(root), [root[row, column] for column, row in pairs]]),
        centre,
        spread,
        lower=np.repeat([-np.inf, 0, -np.inf], [size, size, len(pairs)]),
        widths=tuple(range(size, 2 * size)),
        spans={name: _SPANS[name.split("_")[0]] for name in parameters},
        smeared=(sigma, log_density(casadi.chol(noisy).T)),
        convex=True,
    )


def _moments(sample: FitSample, centre: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, ...]:
    shares, scaled = sample.shares, (sample.values - centre) / spread
    mean = shares @ scaled
    covariance = ((scaled - mean).T * shares) @ (scaled - mean)
    if np.linalg.eigvalsh(covariance)[0] < 0 and shares.min() < 0:
        raise InputError("the negative weights leave a negative variance; narrow the range, or check them")
    deviation = np.sqrt(np.diag(covariance))
    if not deviation.all():
        raise InputError("all the values with any weight are equal, so they have no width to fit")
    correlation = covariance / np.outer(deviation, deviation)
    if np.linalg.eigvalsh(correlation)[0] < 1e-10:
        raise InputError("one column is a linear combination of the others; leave it out")
    return centre + spread * mean, spread * deviation, correlation


def cauchy(model: Model, sample: FitSample) -> Density:
    """`scale` is the half-width at half maximum."""
    (centre,), (spread,) = centre_and_spread(sample)
    tied = sample.shares @ (sample.values[:, 0] == centre)
    if sample.is_exact and tied >= 0.5 - 1e-12 and "scale" not in model.parameters:
        raise InputError(
            f"half or more of the values (by weight) equal {centre:g}, so a Cauchy's width is zero"
        )
    z, y, sigma = casadi.SX.sym("z", 2), casadi.SX.sym("y"), casadi.SX.sym("sigma")
    residual = (y - centre) / spread - z[0]
    return Density(
        z,
        y,
        casadi.log(z[1] / (np.pi * spread) / (z[1] ** 2 + residual**2)),
        {"location": centre + spread * z[0], "scale": spread * z[1]},
        np.array([0, 0.67]),
        centre,
        spread,
        lower=np.array([-np.inf, 0]),
        widths=(1,),
        smeared=(sigma, casadi.log(voigt(residual, z[1], sigma / spread) / spread)),
    )
