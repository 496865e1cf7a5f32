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


_TERMS = 32
_LENGTH = np.sqrt(_TERMS / np.sqrt(2))


def voigt(x: Any, half_width: Any, sigma: Any) -> Any:
    """A Cauchy density convolved with a Gaussian, by Weideman's (1994) series for the Faddeeva function."""
    _, _, r_real, r_imaginary = _weideman_variable(x, half_width, sigma)
    real, imaginary = _series(_weideman_coefficients(), r_real, r_imaginary)
    series = real * (r_real**2 - r_imaginary**2) - imaginary * 2 * r_real * r_imaginary
    return (2 * series + r_real / np.sqrt(np.pi)) / (sigma * np.sqrt(2 * np.pi))


def voigt_cdf(x: Any, half_width: Any, sigma: Any) -> Any:
    """The same series, integrated term by term."""
    a, b, r_real, r_imaginary = _weideman_variable(x, half_width, sigma)
    _, imaginary = _series(np.r_[_weideman_coefficients() / np.arange(_TERMS, 0, -1), 0], r_real, r_imaginary)
    return 0.5 + imaginary / (_LENGTH * np.sqrt(np.pi)) + casadi.atan(b / a) / np.pi


def _weideman_variable(x: Any, half_width: Any, sigma: Any) -> tuple[Any, Any, Any, Any]:
    """L − iz = a − ib, and the real and imaginary parts of its inverse r."""
    a, b = _LENGTH + half_width / (sigma * np.sqrt(2)), x / (sigma * np.sqrt(2))
    return a, b, a / (a * a + b * b), b / (a * a + b * b)


def _weideman_coefficients() -> np.ndarray:
    """The highest power's first."""
    angles = np.pi * np.arange(1 - 2 * _TERMS, 2 * _TERMS) / (2 * _TERMS)
    nodes = _LENGTH * np.tan(angles / 2)
    heights = np.exp(-(nodes**2)) * (_LENGTH**2 + nodes**2)
    return np.cos(np.outer(np.arange(_TERMS, 0, -1), angles)) @ heights / (4 * _TERMS)


def _series(coefficients: np.ndarray, r_real: Any, r_imaginary: Any) -> tuple[Any, Any]:
    """A real polynomial of s = 2Lr − 1, in real and imaginary parts."""
    s_real, s_imaginary = 2 * _LENGTH * r_real - 1, 2 * _LENGTH * r_imaginary
    twice, norm = 2 * s_real, s_real**2 + s_imaginary**2
    last = before = 0
    for coefficient in coefficients:
        last, before = coefficient + twice * last - norm * before, last
    return last - s_real * before, s_imaginary * before
