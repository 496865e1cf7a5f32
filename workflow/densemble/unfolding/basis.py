"""Bases of cells × harmonics × polynomials within a cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densemble.compiled import compiled
from densemble.kde import kernel
from densemble.statistics.cells import Cells
from densemble.statistics.terms import Term, term_values
from densemble.unfolding.blocks import Blocks


class Function(NamedTuple):
    """A term (None is the constant), times a slope (degree 1) or a curvature (2) along one axis."""

    term: Term | None = None
    axis: int = 0
    degree: int = 0


@dataclass(frozen=True)
class Basis:
    """The same functions, the constant first, in each cell and beyond each wall of the region.

    Polynomials are in units of `spread` about `centre`, which have a row for each cell: that keeps them
    nearly orthogonal even where events crowd at one end of a cell. `smoothing` holds the half-widths of a
    kernel on each variable and then each angle; 0 is none.
    """

    cells: Cells
    names: Sequence[str]
    functions: tuple[Function, ...]
    centre: np.ndarray
    spread: np.ndarray
    smoothing: Sequence[float] = ()

    @classmethod
    def on(
        cls, cells: Cells, names: Sequence[str], functions: Sequence[Function], points: np.ndarray
    ) -> "Basis":
        """A basis whose polynomials suit these points."""
        cell, slots = cells.locate(points), len(cells) + 2 * len(names)
        counts = np.maximum(np.bincount(cell, minlength=slots), 1)
        centre, spread = np.zeros((2, slots, len(names)))
        for axis, values in enumerate(points.T):
            centre[:, axis] = np.bincount(cell, values, slots) / counts
            spread[:, axis] = np.sqrt(np.bincount(cell, (values - centre[cell, axis]) ** 2, slots) / counts)
        return cls(cells, names, tuple(functions), centre, np.where(spread > 0, spread, np.inf))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.centre), len(self.functions)

    @property
    def inner_centres(self) -> np.ndarray:
        return self.centre[: len(self.cells)].clip(*self.cells.boxes)

    def evaluate(self, variables: np.ndarray, angles: np.ndarray) -> Blocks:
        start, cell, mass = np.arange(len(variables) + 1), self.cells.locate(variables), None
        terms = list(dict.fromkeys(function.term for function in self.functions if function.term))
        waves = term_values(terms, angles).T if terms else np.empty((0, len(variables)))
        if any(self.smoothing):
            event, cell, mass = self._share(variables, cell)
            start, variables, waves = np.searchsorted(event, start), variables[event], waves.take(event, 1)
        recipe = np.array([(terms.index(f.term) if f.term else -1, f.axis, f.degree) for f in self.functions])
        values = np.empty((len(cell), len(recipe)))
        _multiply(variables, waves, cell, self.centre, 1 / self.spread, recipe, values)
        return Blocks(start, cell, values if mass is None else values * mass[:, None] * self.damping)

    @cached_property
    def damping(self) -> np.ndarray:
        """The factor λ by which smoothing in the angles multiplies each function."""
        widths = np.array([*self.smoothing[len(self.names) :], 0, 0][:2])
        orders = np.array([(f.term.n, f.term.m) if f.term else (0, 0) for f in self.functions])
        return kernel.damping(orders * widths).prod(axis=1)

    @property
    def typical_size(self) -> np.ndarray:
        """Each function's root mean square over a cell with an even acceptance."""
        return np.abs(self.damping) * [np.sqrt(0.5) if function.term else 1 for function in self.functions]

    def describe(self, cell: int) -> str:
        if cell >= len(self.cells):
            axis, above = divmod(cell - len(self.cells), 2)
            wall = f"≥ {self.cells.high[axis]:g}" if above else f"< {self.cells.low[axis]:g}"
            return f"the outside cell {self.names[axis]} {wall}"
        low, high = (corner[cell] for corner in self.cells.boxes)
        limits = [f"{a:.4g} ≤ {name} < {b:.4g}" for name, a, b in zip(self.names, low, high, strict=True)]
        return f"the cell {', '.join(limits)}" if limits else "the only cell"

    def _share(self, variables: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each (event, cell) that a kernel overlaps, and its mass there. Outside events keep their cell."""
        widths = np.array(self.smoothing[: len(self.names)])
        inside = own < len(self.cells)
        event = np.flatnonzero(inside)
        cell = np.zeros(len(event), dtype=np.int64)
        for axis, cuts in zip(self.cells.axes, self.cells.cuts, strict=True):
            edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))[cell]
            x = variables[event, axis, None]
            entry, part = np.nonzero((x + widths[axis] >= edges[:, :-1]) & (x - widths[axis] < edges[:, 1:]))
            event, cell = event[entry], cell[entry] * (cuts.shape[1] + 1) + part
        mass = np.ones(len(event))
        for axis in np.flatnonzero(widths).tolist():
            low, high = (
                (box[cell, axis] - variables[event, axis]) / widths[axis] for box in self.cells.boxes
            )
            mass *= kernel.cdf(high) - kernel.cdf(low)
        outside = np.flatnonzero(~inside)
        event, cell, mass = (
            np.r_[event, outside],
            np.r_[cell, own[outside]],
            np.r_[mass, np.ones(len(outside))],
        )
        order = np.argsort(event, kind="stable")
        return event[order], cell[order], mass[order]


@compiled()
def _multiply(
    variables: np.ndarray,
    waves: np.ndarray,
    cell: np.ndarray,
    centre: np.ndarray,
    inverse_spread: np.ndarray,
    recipe: np.ndarray,
    values: np.ndarray,
) -> None:
    for k in range(len(recipe)):
        wave, axis, degree = recipe[k, 0], recipe[k, 1], recipe[k, 2]
        for i in range(len(cell)):
            value = waves[wave, i] if wave >= 0 else 1.0
            if degree:
                z = (variables[i, axis] - centre[cell[i], axis]) * inverse_spread[cell[i], axis]
                value *= z if degree == 1 else (z * z - 1) / 2
            values[i, k] = value
