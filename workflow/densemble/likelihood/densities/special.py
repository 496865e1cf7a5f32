"""Special functions that CasADi lacks, accurate with their derivatives far into the tails."""

from typing import Any

import casadi
import numpy as np


def softplus(x: Any) -> Any:
    """log(1 + eˣ). Not through fabs and fmax, whose second derivatives would be wrong at 0."""
    return casadi.if_else(x > 0, x, 0) + casadi.log1p(casadi.exp(casadi.if_else(x > 0, -x, x)))


def log_normal_cdf(x: Any) -> Any:
    """In the lower tail, where 1 + erf cancels, by Laplace's continued fraction."""
    near, far = casadi.if_else(x < -3, -3, x), casadi.if_else(x < -3, -x, 3)
    fraction = far
    for order in range(40, 0, -1):
        fraction = far + order / fraction
    tail = -(far**2) / 2 - casadi.log(fraction * np.sqrt(2 * np.pi))
    return casadi.if_else(x < -3, tail, casadi.log((1 + casadi.erf(near / np.sqrt(2))) / 2))


def voigt(x: Any, half_width: Any, sigma: Any, terms: int = 32) -> Any:
    """A Cauchy density convolved with a Gaussian, by Weideman's (1994) series for the Faddeeva function."""
    length = np.sqrt(terms / np.sqrt(2))
    angles = np.pi * np.arange(1 - 2 * terms, 2 * terms) / (2 * terms)
    nodes = length * np.tan(angles / 2)
    coefficients = np.cos(np.outer(np.arange(terms, 0, -1), angles)) @ (
        np.exp(-(nodes**2)) * (length**2 + nodes**2)
    )
    # r = 1 / (L − iz) and the series' variable s = 2Lr − 1, in real and imaginary parts.
    a, b = length + half_width / (sigma * np.sqrt(2)), x / (sigma * np.sqrt(2))
    r_real, r_imaginary = a / (a * a + b * b), b / (a * a + b * b)
    s_real, s_imaginary = 2 * length * r_real - 1, 2 * length * r_imaginary
    twice, norm = 2 * s_real, s_real**2 + s_imaginary**2
    last = before = 0
    for coefficient in coefficients / (4 * terms):
        last, before = coefficient + twice * last - norm * before, last
    real, imaginary = last - s_real * before, s_imaginary * before
    series = real * (r_real**2 - r_imaginary**2) - imaginary * 2 * r_real * r_imaginary
    return (2 * series + r_real / np.sqrt(np.pi)) / (sigma * np.sqrt(2 * np.pi))
