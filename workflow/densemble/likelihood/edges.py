"""The places at which a user's density jumps. No quadrature is accurate across one."""

import numpy as np

from densemble.likelihood import quadrature
from densemble.likelihood.densities.density import Density
from densemble.likelihood.kernel import Kernel

_PROBES, _MOST_EDGES, _HALVINGS = 4096, 32, 60
_REACH = 1e4  # spreads from the centre
_LEAST_JUMP = 1e-4  # of the density's typical height


def find_edges(kernel: Kernel, density: Density, z: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """In rising order, for a density of one value, at one row of covariates."""
    centre, spread = np.ravel(density.centre)[0], np.ravel(density.spread)[0]

    def height(values: np.ndarray) -> np.ndarray:
        rows = np.c_[values, np.tile(covariates, (len(values), 1))]
        return np.nan_to_num(np.exp(kernel(rows, z)[:, 0]), posinf=0)

    reach = _REACH * spread
    probes, _ = quadrature.rule(centre - reach, centre + reach, centre, spread, _PROBES, 1)
    heights = height(probes)
    steps = np.abs(np.diff(heights))
    suspects = 1 + np.argsort(np.maximum(steps[:-2], steps[2:]) - steps[1:-1])[:_MOST_EDGES]
    ends, at_ends = (np.stack([values[suspects], values[suspects + 1]]) for values in (probes, heights))
    # Only a jump survives the halving of its interval.
    for _ in range(_HALVINGS):
        middle = ends.mean(axis=0)
        at_middle = height(middle)
        dropped = np.abs(at_ends - at_middle).argmin(axis=0), np.arange(len(middle))
        ends[dropped], at_ends[dropped] = middle, at_middle
    typical = heights[np.abs(probes - centre) < spread].mean()
    return np.unique(ends[1, np.ptp(at_ends, axis=0) > _LEAST_JUMP * typical])
