"""What the fit needs to know of a density."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import casadi
import numpy as np

from densemble.likelihood.sample import FitSample


@dataclass(frozen=True)
class Density:
    """log p(y | x) in terms of unknowns z, which are of order 1 whatever the data's units and offset."""

    z: Any
    y: Any
    log_density: Any
    parameters: dict[str, Any]  # what is reported, as expressions in z
    start: np.ndarray
    centre: Any = 0.0  # where the values lie and how widely, to place the nodes of integrals
    spread: Any = 1.0
    x: Any = field(default_factory=lambda: casadi.SX.sym("x", 0))
    lower: Any = -np.inf
    upper: Any = np.inf
    reach: Any = 1.0  # how far from `start` other starts are tried
    widths: tuple[int, ...] = ()  # the z that are widths, in units of `spread`
    positive: Any = None  # expressions in z that must not be negative
    smeared: tuple[Any, Any] | None = None  # symbols σ, and log p(y) with Gaussian noise σ added
    periods: dict[str, float] = field(default_factory=dict)  # of the parameters that are angles
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)  # of parameters that are no unknown
    log_total: Any = None  # of the density's integral over the range, where it has a closed form
    components: dict[str, Any] = field(default_factory=dict)  # the named terms of a sum, which add up to it
    angular: bool = False
    normalised: bool = True
    convex: bool = False  # for exact values and no truncation

    def reported(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, and their derivatives with respect to z."""
        values, slopes = self._report(z)
        return values.full()[:, 0], slopes.full()

    def reported_values(self, z: np.ndarray) -> np.ndarray:
        """The parameters for each row of z."""
        return self._report(z.T)[0].full().T

    def wrapped(self, values: np.ndarray) -> np.ndarray:
        """Parameters, or differences of them, with each angle within half a period of zero."""
        periods = np.array([self.periods.get(name, 0.0) for name in self.parameters])
        return values - periods * np.round(values / np.where(periods, periods, np.inf))

    @cached_property
    def _report(self) -> casadi.Function:
        values = casadi.vertcat(*self.parameters.values())
        return casadi.Function("report", [self.z], [values, casadi.jacobian(values, self.z)])


def centre_and_spread(sample: FitSample) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted median, and a robust standard deviation that is never zero."""
    sample = sample.thinned(20_000)
    shares = np.abs(sample.shares) / np.abs(sample.shares).sum()
    low, centre, high = np.quantile(
        sample.values, [0.25, 0.5, 0.75], 0, method="inverted_cdf", weights=shares
    )
    spread = np.where(high > low, (high - low) / 1.349, shares @ np.abs(sample.values - centre))
    if sample.posteriors and sample.posteriors.prior.kind in ("scalar", "vector"):
        # The means of vague or symmetric posteriors are all but equal, whatever the density's width.
        spread = np.maximum(spread, np.median(sample.posteriors.sigma, axis=0) / 2)
    return centre, np.where(spread > 0, spread, 1.0 if sample.noise is None else sample.noise.min(axis=0))
