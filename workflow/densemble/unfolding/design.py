"""The three bases of an unfolding, and the richer ones that test it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.statistics.cells import Cells
from densemble.statistics.terms import Term, angle_count, parse_terms
from densemble.unfolding.basis import Basis, Function
from densemble.unfolding.blocks import Blocks
from densemble.unfolding.events import Chunk, Data, Rows, Simulation, stack
from densemble.unfolding.resolution import MeasuredAxis
from densemble.unfolding.settings import MAX_FUNCTIONS, Unfolding

_DEFAULT_TERMS = ("cos1", "cos2")
_LEAST_DAMPING = 0.05


class Enrichment(NamedTuple):
    """Functions to add to each cell's. `complete` is False where some that could matter are left out."""

    description: str
    functions: tuple[Function, ...]
    complete: bool = True


class Evaluated(NamedTuple):
    """The bases at some simulated events. Rejected events have no entries in `test`."""

    report: Blocks
    ratio: Blocks
    test: Blocks
    weights: np.ndarray
    acceptance: np.ndarray
    noise: np.ndarray | float


@dataclass(frozen=True)
class Design:
    """f (`report`, followed by the columns to average), g (`ratio`) and e (`test`).

    `parents` holds the report's cell for each of the ratio's. `sidebands` says whether events measured
    beyond the test's cells are used.
    """

    report: Basis
    ratio: Basis
    test: Basis
    terms: tuple[Term, ...]
    averaged: int
    parents: np.ndarray
    sidebands: bool

    @property
    def places(self) -> np.ndarray:
        """The centres of the ratio's cells, in units of the ranges; logarithmic where the cells grow."""
        places, cells = self.ratio.inner_centres, self.report.cells
        first, last = (cells.boxes[1] - cells.boxes[0])[[0, -1]]
        scale = np.where(last > 4 * first, 2 * first, 100 * (cells.high - cells.low))
        return np.arcsinh((places - cells.low) / scale) / np.arcsinh((cells.high - cells.low) / scale)

    @property
    def report_shape(self) -> tuple[int, int]:
        return self.report.shape[0], self.report.shape[1] + self.averaged

    def enriched(self, functions: Sequence[Function]) -> "Design":
        ratio, test = (replace(b, functions=(*b.functions, *functions)) for b in (self.ratio, self.test))
        return replace(self, ratio=ratio, test=test)

    def at_data(self, data: Data, chunk: Chunk) -> Blocks:
        """v·e for each collision."""
        weights = data.weights[chunk.rows]
        blocks = self.test.evaluate(*data.measured.take(chunk.rows, len(weights)))
        return blocks.per_collision(weights, chunk.collisions)

    def at_simulation(self, simulation: Simulation, rows: Rows) -> Evaluated:
        weights, acceptance = simulation.weights[rows], simulation.acceptance[rows]
        variables, angles = simulation.generated.take(rows, len(weights))
        ratio = self.ratio.evaluate(variables, angles)
        # The ratio's first functions are the report's.
        cell = self.parents[ratio.cell]
        averaged = stack(simulation.averaged, rows, len(weights)) - simulation.origins
        report = Blocks(ratio.start, cell, np.hstack([ratio.values[:, : self.report.shape[1]], averaged]))
        accepted = acceptance > 0
        measured = (
            values.compress(accepted, axis=0) for values in simulation.measured.take(rows, len(weights))
        )
        return Evaluated(
            report,
            ratio,
            self.test.evaluate(*measured).among(accepted),
            weights,
            acceptance,
            simulation.noise(rows),
        )


def make_design(settings: Unfolding, data: Data, axes: Sequence[MeasuredAxis]) -> Design:
    """Cells with equal counts of the data, as measured. Its values are calibrated by `axes` already."""
    terms = parse_terms(_DEFAULT_TERMS if settings.terms is None and settings.angle else settings.terms or ())
    if angle_count(terms) == 2 and not settings.spin_angle:
        raise InputError("a term has phi_S in it; name that angle's columns under spin_angle")
    averaged = len(settings.averaged) if data.relative_errors is None else 0
    variables, names = settings.variables, [variable.measured for variable in settings.variables]
    plain = [Function(term) for term in (None, *terms)]
    functions = plain + (_polynomials(terms, len(names), 1) if settings.slopes else [])
    size = max(
        math.prod(v.measured_parts * v.measured_split for v in variables) * len(functions),
        math.prod(v.parts * v.split * v.measured_split for v in variables) * len(functions),
        math.prod(v.parts for v in variables) * (len(plain) + len(settings.averaged)),
    )
    if size > MAX_FUNCTIONS:
        raise InputError(
            f"{size} functions are beyond the limit of {MAX_FUNCTIONS}; use fewer cells or terms"
        )

    points = stack(data.measured.variables, slice(None), len(data.weights))
    report = Basis.on(_tree([(v.limits, v.parts) for v in variables], points), names, plain, points)
    ratio = _refined(replace(report, functions=tuple(functions)), [v.split for v in variables], points)
    test = ratio
    if any(v.measured_limits for v in variables):
        levels = [
            (np.sort(axis.calibrated(np.array(v.measured_limits))), v.measured_parts)
            if v.measured_limits
            else (v.limits if v.split == 1 else v.limits[:: len(v.limits) - 1], v.measured_parts)
            for v, axis in zip(variables, axes, strict=True)
        ]
        test = Basis.on(_tree(levels, points), names, functions, points)
    test = _refined(test, [v.measured_split for v in variables], points)
    per_unit = math.pi / 180 if settings.degrees else 1
    smoothing = [*(v.smoothing for v in variables), *(a.smoothing * per_unit for a in settings.angles)]
    test = replace(test, smoothing=smoothing)
    if test.damping.min() < _LEAST_DAMPING:
        term = test.functions[test.damping.argmin()].term
        raise InputError(f"the smoothing of the angle erases the term {term}; use a smaller half-width")
    parents = parents_of(np.arange(len(report.cells)), report, ratio)
    return Design(report, ratio, test, terms, averaged, parents, settings.background == "fit")


def parents_of(numbers: np.ndarray, report: Basis, ratio: Basis) -> np.ndarray:
    """`numbers` are the report's cells, each of which is split equally often; the outside cells follow."""
    return np.r_[numbers.repeat(len(ratio.cells) // len(numbers)), len(report.cells) : report.shape[0]]


def _tree(levels: Sequence[tuple[Any, int]], points: np.ndarray) -> Cells:
    """Each level has its edges, or its two ends and a number of equal counts."""
    low, high = (np.array([edges[end] for edges, _ in levels], float) for end in (0, -1))
    cells = Cells(low, high)
    for axis, (edges, parts) in enumerate(levels):
        cells = (
            cells.split_at(axis, edges[1:-1])
            if len(edges) > parts
            else cells.split_evenly(axis, parts, points)
        )
    return cells


def _refined(basis: Basis, splits: Sequence[int], points: np.ndarray) -> Basis:
    cells = basis.cells
    for axis, parts in enumerate(splits):
        cells = cells.split_evenly(axis, parts, points) if parts > 1 else cells
    return basis if cells is basis.cells else Basis.on(cells, basis.names, basis.functions, points)


def _polynomials(terms: Sequence[Term], axes: int, degree: int) -> list[Function]:
    return [Function(term, axis, degree) for term in (None, *terms) for axis in range(axes)]


def enrichments(settings: Unfolding, design: Design) -> list[Enrichment]:
    """The richer bases that fit within the size limit, richest first."""
    shape = "curvatures" if settings.slopes else "slopes"
    polynomials = _polynomials(design.terms, len(settings.variables), 2 if settings.slopes else 1)
    nearest = neighbours(design.terms) if settings.angle else []
    # Angles folded into half a turn, or defined modulo π, leave room only for terms like those given.
    step = math.gcd(*(order for term in design.terms for order in (term.n, term.m))) or 1
    kinds = {term.function for term in design.terms}
    alike = [term for term in neighbours(design.terms, step) if term.function in kinds]
    options = [
        (polynomials, nearest),
        (polynomials, alike),
        (polynomials, []),
        ([], nearest),
        ([], alike),
    ]
    found: dict[tuple[Function, ...], Enrichment] = {}
    for within, terms in options:
        functions = (*within, *map(Function, terms))
        description = ", ".join([*([f"{shape} within cells"] if within else []), *map(str, terms)])
        # All the options are summed together, so it is their union that must fit.
        summed = design.test.shape[1] + len(set(functions).union(*found))
        if functions and len(design.test.cells) * summed <= MAX_FUNCTIONS:
            complete = (within, terms) == options[0]
            found.setdefault(functions, Enrichment(description, functions, complete))
    return list(found.values())


def neighbours(terms: Sequence[Term], step: int = 1) -> list[Term]:
    """The terms that an uneven acceptance mixes most strongly into these."""
    orders = {(n + shift, m) for _, n, m in [Term("cos", 0), *terms] for shift in (-step, 0, step)}
    orders = {max((n, m), (-n, -m)) for n, m in orders} - {(0, 0)}
    candidates = (Term(function, n, m) for n, m in sorted(orders) for function in ("cos", "sin"))
    return [term for term in candidates if term not in terms]
