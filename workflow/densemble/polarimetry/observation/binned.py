"""The polarization in bins along one or two axes, and whether it is the same in all of them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import special

from densemble.polarimetry.observation.estimate_text import AXIS_NAMES, bin_table, span_text
from densemble.polarimetry.observation.light_curve import LightCurve
from densemble.polarimetry.observation.sample import Bin
from densemble.polarimetry.observation.units import Agreement, agreement
from densemble.statistics.tabular import Tabular

if TYPE_CHECKING:
    import pandas as pd

Axis = Literal["energy", "time", "phase"]
Span = tuple[float, float]
_TABLE_COLUMNS = (
    *("events", "q", "q_error", "u", "u_error", "degree", "degree_error"),
    *("angle_deg", "angle_error_deg", "detected", "upper_limit"),
)


@dataclass(frozen=True)
class Binned(Tabular):
    """`edges` has one or two axes, in the order energy, time, phase.

    `bins` is flat: the last axis changes fastest, and gives each bin's `low` and `high`. Bins are
    independent, unless they share a nebula: then `covariance` is that of their q, and of their u.
    """

    edges: dict[Axis, np.ndarray]
    bins: Sequence[Bin]
    light_curves: Sequence[LightCurve] = ()
    covariance: np.ndarray | None = None

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(self.edges)

    def spans(self) -> list[dict[Axis, Span]]:
        """Each bin's two edges along each axis."""
        pairs = product(*(pairwise(edges.tolist()) for edges in self.edges.values()))
        return [dict(zip(self.axes, spans, strict=True)) for spans in pairs]

    def along(self, axis: Axis) -> dict[Span | None, list[Bin]]:
        """A run of bins along `axis` for each span of the other axis, or under None if it is alone."""
        runs: dict[Span | None, list[Bin]] = {}
        for part, spans in zip(self.bins, self.spans(), strict=True):
            low, high = spans.pop(axis)
            runs.setdefault(next(iter(spans.values()), None), []).append(replace(part, low=low, high=high))
        return runs

    @cached_property
    def constancy(self) -> dict[str, Agreement | None]:
        """The χ² of q and u about one constant (`all`), and about one for each run along each axis.

        A test is None unless it has two measured bins to compare.
        """
        places = np.arange(len(self.bins)).reshape([len(edges) - 1 for edges in self.edges.values()])
        tests = {"all": self._test(places.reshape(1, -1), len(self.edges.get("energy", ())) > 2)}
        for axis, runs in zip(self.axes[::-1], (places, places.T), strict=False):
            tests[axis] = self._test(np.atleast_2d(runs), axis == "energy")
        return tests

    def _test(self, runs: np.ndarray, across_energy: bool) -> Agreement | None:
        """Each row of `runs` has the places of bins that share a constant."""
        estimates = {place: part.estimate for place, part in enumerate(self.bins) if part.estimate}
        measured = [own for run in runs.tolist() if len(own := [n for n in run if n in estimates]) > 1]
        if not measured:
            return None
        if self.covariance is None:
            tests = (agreement({str(n): self.bins[n] for n in run}) for run in measured)
            chi2 = sum(test.chi2 for test in tests if test)
        else:
            stokes = np.array([complex(e.q, e.u) if (e := part.estimate) else 0 for part in self.bins])
            chi2 = _correlated_chi2(stokes, self.covariance, measured)
        if across_energy:  # spurious modulation depends on energy, so only what exceeds its floors counts
            compared = (estimates[n] for run in measured for n in run)
            faked = sum(e.spurious_floor**2 / np.linalg.eigvalsh(e.covariance)[0] for e in compared)
            chi2 = max(math.sqrt(chi2) - math.sqrt(faked), 0) ** 2
        freedom = sum(2 * len(run) - 2 for run in measured)
        return Agreement(chi2, freedom, float(special.chdtrc(freedom, chi2)))

    def as_dict(self) -> dict[str, Any]:
        """Keys of the measurement's JSON."""
        bins = [
            part.as_dict() | {"edges": {axis: list(span) for axis, span in spans.items()}}
            for part, spans in zip(self.bins, self.spans(), strict=True)
        ]
        return {
            "bin_axis": self.axes[-1],
            "bin_axes": list(self.axes),
            "bins": bins,
            "constancy": {name: test and asdict(test) for name, test in self.constancy.items()},
            "light_curves": [curve.as_dict() for curve in self.light_curves],
        }

    def tables(self) -> list[list[list[str]]]:
        """Rows of text, each table under its header: the bins, and the tests of constancy."""
        rows = bin_table(AXIS_NAMES[self.axes[-1]], self.bins)
        for axis in self.axes[:-1]:
            cells = [AXIS_NAMES[axis], *(span_text(*spans[axis]) for spans in self.spans())]
            rows = [[cell, *row] for cell, row in zip(cells, rows, strict=True)]
        tests = [
            [name, f"{test.chi2:.1f}", str(test.degrees_of_freedom), f"{test.chance:.2g}"]
            for name, test in self._named_tests().items()
        ]
        header = ["Test of constant q and u", "χ²", "Degrees of freedom", "Chance"]
        return [rows, [header, *tests]] if tests else [rows]

    def table(self) -> "pd.DataFrame":
        """A row for each bin. The degree and angle are NaN unless detected."""
        import pandas as pd

        ends = [edge_columns(spans) for spans in self.spans()]
        values = pd.DataFrame([part.values() for part in self.bins])[list(_TABLE_COLUMNS)].astype(float)
        values = values.assign(events=values["events"].astype(int), detected=values["detected"] == 1)
        values.loc[~values["detected"], "degree":"angle_error_deg"] = np.nan
        return pd.concat([pd.DataFrame(ends), values], axis=1)

    def heading(self) -> str:
        return f"Polarization in bins of {' and '.join(self.axes)}"

    def remarks(self) -> list[str]:
        return [
            f"Constancy {name.lower()}: χ² = {test.chi2:.1f} for {test.degrees_of_freedom}, a chance of "
            f"{test.chance:.2g}"
            for name, test in self._named_tests().items()
        ]

    def _named_tests(self) -> dict[str, Agreement]:
        names = {"all": "Over all bins"}
        if len(self.axes) > 1:
            names |= {a: f"Along {a}, at each {b}" for a, b in (self.axes, self.axes[::-1])}
        return {name: test for key, name in names.items() if (test := self.constancy[key])}


def edge_columns(spans: dict[Axis, Span]) -> dict[str, float]:
    """A bin's edges as cells of a table: `energy_low`, `energy_high` and so on."""
    return {
        f"{axis}_{end}": edge
        for axis in spans
        for end, edge in zip(("low", "high"), spans[axis], strict=True)
    }


def _correlated_chi2(stokes: np.ndarray, covariance: np.ndarray, runs: Sequence[Sequence[int]]) -> float:
    """Of the differences of q + iu between neighbours in each run."""
    identity = np.eye(len(stokes))
    steps = np.concatenate([np.diff(identity[list(run)], axis=0) for run in runs])
    return float(np.vdot(steps @ stokes, np.linalg.solve(steps @ covariance @ steps.T, steps @ stokes)).real)
