"""Where a density has a narrow peak, a kink or an edge, which its integrals must not step across.

Sampling can miss a peak that is narrow enough. But the formula of a peak holds a difference such as m − mass,
and that of an edge a comparison, and either changes sign at the feature however narrow it is.
"""

from typing import Any

import casadi
import numpy as np

from densemble.likelihood import quadrature
from densemble.likelihood.densities.density import Density
from densemble.likelihood.kernel import Kernel, Vectorised

# Differences that lie deeper in a formula than this are the terms of a series, not the places of features.
_DEEPEST = 4
_PROBES, _MOST_EDGES, _HALVINGS = 4096, 32, 60
_REACH = 1e4  # spreads from the centre
_LARGEST_LOG = 300  # an overflow is no edge
_LEAST_JUMP = 1e-4  # of the density's typical height


class Landmarks:
    """The roots, along one of the value's axes, of the formula's differences and comparisons."""

    def __init__(self, density: Density, axis: int) -> None:
        self._axis = axis
        row = casadi.vertcat(density.y, density.x)
        differences = [density.y[axis], *_differences(row, density.z, density.log_density, axis)]
        self._differences = Vectorised(row, density.z, casadi.vertcat(*differences))

    def __call__(self, rows: np.ndarray, probes: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the place of each root between that row's rising `probes`."""
        heights = self._at(rows.repeat(probes.shape[1], axis=0), probes.ravel(), z).reshape(*probes.shape, -1)
        row, gap, which = np.nonzero((heights[:, :-1] < 0) ^ (heights[:, 1:] < 0))
        (a, b), (at_a, at_b) = (
            (probes[row, gap], probes[row, gap + 1]),
            (heights[row, gap, which], heights[row, gap + 1, which]),
        )
        small = 1e-12 * np.minimum(np.abs(at_a), np.abs(at_b))
        # False position in its Illinois form, which needs one step for a straight line.
        for _ in range(40 if len(row) else 0):
            share = at_b / (at_b - at_a)
            place = b + (a - b) * np.where(np.isfinite(at_a - at_b), np.nan_to_num(share), 0.5)
            height = self._at(rows[row], place, z)[np.arange(len(row)), which]
            settled = ~(np.abs(height) > small) | (np.abs(place - b) <= 1e-13 * np.abs(b))
            crossed = np.sign(height) != np.sign(at_b)
            a, at_a, b, at_b = np.where(crossed, b, a), np.where(crossed, at_b, at_a / 2), place, height
            if settled.all():
                break
        return row, b

    def _at(self, rows: np.ndarray, places: np.ndarray, z: np.ndarray) -> np.ndarray:
        rows[:, self._axis] = places
        return self._differences(rows, z)


def _differences(row: Any, z: Any, formula: Any, axis: int) -> list[Any]:
    function = casadi.Function("formula", [row, z], [formula])
    nodes, found = function.instructions_sx(), []
    # For each slot of the work vector, how many sums lie between the value and it; None if it is constant.
    depths: dict[int, int | None] = {}
    for index in range(function.n_instructions()):
        operation, given = function.instruction_id(index), function.instruction_input(index)
        if operation == casadi.OP_OUTPUT:
            continue
        if operation == casadi.OP_INPUT:
            depth = 0 if list(given) == [0, axis] else None
        else:
            varying = [each for each in map(depths.get, given) if each is not None]
            depth = max(varying, default=None)
            if depth is not None and operation in (casadi.OP_LT, casadi.OP_LE):
                found.append(nodes[index].dep(0) - nodes[index].dep(1))
            elif depth is not None and operation in (casadi.OP_ADD, casadi.OP_SUB):
                found += [nodes[index]] if depth < _DEEPEST else []
                depth += 1
        depths |= dict.fromkeys(function.instruction_output(index), depth)
    return found


def find_edges(kernel: Kernel, density: Density, z: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """The places at which a density of one value jumps, in rising order, at one row of covariates."""
    centre, spread = np.ravel(density.centre)[0], np.ravel(density.spread)[0]

    def height(values: np.ndarray) -> np.ndarray:
        rows = np.c_[values, np.tile(covariates, (len(values), 1))]
        return np.nan_to_num(np.exp(kernel(rows, z)[:, 0].clip(max=_LARGEST_LOG)))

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
    # Far outside its range a density may grow so large that its rounding would pass for a jump.
    least = np.maximum(_LEAST_JUMP * typical, 1e-9 * at_ends.max(axis=0))
    return np.unique(ends[1, np.ptp(at_ends, axis=0) > least])
