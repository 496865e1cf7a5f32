"""Intervals and upper limits from a profile likelihood. They need only refits at a fixed value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from densemble.errors import InputError
from densemble.likelihood.solver import ConvergenceError

ONE_SIGMA = 2 * NormalDist().cdf(1) - 1
# Beyond this many σ the likelihood adds nothing to an integral.
_NEGLIGIBLE = 5.0


@dataclass(frozen=True)
class Profile:
    """One parameter, which may lie from `low` to `high`. `error` only sets the first step.

    `deviance(value)` is −2 log of the best likelihood at that value over the best of all. It raises
    ConvergenceError where it cannot be found.
    """

    deviance: Callable[[float], float]
    best: float
    error: float
    low: float = -np.inf
    high: float = np.inf

    def interval(self, level: float = ONE_SIGMA) -> tuple[float, float]:
        """Where the deviance reaches the χ² quantile, as in MINOS; or else the parameter's limit."""
        sigmas = NormalDist().inv_cdf((1 + _checked(level)) / 2)
        return self._crossing(self.low, sigmas, 1e-5), self._crossing(self.high, sigmas, 1e-5)

    def upper_limit(self, level: float = 0.95) -> float:
        """The value below which lies that share of the likelihood's integral from `low`.

        For a Gaussian measurement and for a Poisson count this equals the CLs limit, so a deficit of events
        never excludes a signal to which the data are blind.
        """
        from scipy.interpolate import CubicSpline

        first, last = (self._crossing(end, _NEGLIGIBLE, 0.05) for end in (self.low, self.high))
        if not np.isfinite(last - first):
            raise ConvergenceError("the likelihood does not fall to zero; bound the parameter")
        if first == last:
            return last
        sides = []
        for end in (first, last):
            if abs(end - self.best) > 1e-6 * (last - first):
                steps = np.linspace(0, 1, 13) ** 1.5
                deviances = [0, *(self.deviance(self.best + step * (end - self.best)) for step in steps[1:])]
                fine = np.linspace(0, 1, 1000)
                sides.append([self.best + fine * (end - self.best), CubicSpline(steps, deviances)(fine)])
        values, deviance = np.hstack(sides)[:, np.argsort(np.hstack(sides)[0])]
        height = np.exp(-deviance / 2)
        integral = np.r_[0, np.cumsum(np.diff(values) * (height[1:] + height[:-1]))]
        return float(np.interp(_checked(level) * integral[-1], integral, values))

    def _crossing(self, limit: float, sigmas: float, precision: float) -> float:
        from scipy.optimize import brentq

        room, direction = abs(limit - self.best), np.sign(limit - self.best)
        if not self.error or room <= 1e-9 * self.error:
            return limit if self.error else self.best

        @cache
        def excess(distance: float) -> float:
            deviance = self.deviance(self.best + direction * distance) if distance else 0.0
            if deviance < -0.05:
                raise ConvergenceError("the profile leads to a better optimum than the fit's; give starts")
            return np.sqrt(max(deviance, 0)) - sigmas

        near, far, failed = 0.0, min(1.2 * sigmas * self.error, room), np.inf
        for _ in range(24):
            try:
                if excess(far) >= 0:
                    return self.best + direction * brentq(excess, near, far, xtol=precision * far)
                if far >= room * (1 - 1e-5):
                    return limit
                near = far
            except ConvergenceError as error:
                failed, failure = far, error
            far = min(2 * far, (near + failed) / 2, room)
        if np.isfinite(failed):
            raise failure
        return limit


def _checked(level: float) -> float:
    if not 0.5 <= level <= 0.9999:
        raise InputError(f"a confidence level of {level:g} is not from 0.5 to 0.9999; for 95%, give 0.95")
    return level
