"""Azimuthal moments: overall, in bins, or as a smooth curve along a kinematic variable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from densemble.errors import DensembleError, InputError
from densemble.kde import kernel
from densemble.kde.asymmetry import fit_asymmetries, mean_polarization
from densemble.kde.axes import Axis
from densemble.kde.curves import checked_count, curve_bandwidth, curve_points, increasing, kernel_window
from densemble.statistics.arrays import as_column, as_points, as_weights
from densemble.statistics.estimator import Estimator
from densemble.statistics.sums import effective_events, weighted_sums
from densemble.statistics.terms import DEFAULT_TERMS, Term, check_angle_unit, parse_terms, term_values

if TYPE_CHECKING:
    import pandas as pd

# Errors come from the events' own scatter, so they are themselves uncertain in small samples.
FEW_EVENTS = 20
_LEAST_EVENTS_IN_A_PART = 5


@dataclass(frozen=True)
class Moments:
    """One set of amplitudes. They are NaN, and `problem` says why, where the events determine none.

    In a bin or on a curve, `position` is the weighted mean of the kinematic variable: plot against that.
    """

    values: np.ndarray
    covariance: np.ndarray
    events: int
    effective_events: float
    position: float = np.nan
    problem: str | None = None

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))


@dataclass(eq=False)
class AzimuthalMoments(Estimator):
    """The amplitudes a in 1 + Σ a·term, for terms cos or sin(nφ + mφ_S).

    Without a polarization they are 2⟨term⟩, which assumes full acceptance. With each event's signed target
    polarization and the `luminosity` of the positive and negative states, they are fitted asymmetries.

    bins: a number of equal-count bins, or their edges. None gives a smooth curve.
    bandwidth: the kernel's half-width along the kinematic variable (default for a curve: Silverman's rule).
        With `bins`, each event is shared between the bins that its kernel overlaps.
    points: the number of points on the curve, or their positions.

    After `fit`: `terms_` and `overall_`; with a kinematic variable also `parts_` (a `Moments` for each bin or
    point), `bandwidth_`, and `edges_` or `points_`.
    """

    terms: str | Sequence[str | Term] = DEFAULT_TERMS
    bins: int | ArrayLike | None = None
    bandwidth: float | None = None
    points: int | ArrayLike = 41
    luminosity: tuple[float, float] | None = None
    gamma: float = kernel.DEFAULT_GAMMA

    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        along: ArrayLike | None = None,
        polarization: ArrayLike | None = None,
    ) -> Self:
        """X holds φ, or the columns φ and φ_S, in radians."""
        angles = as_points(X, "the angles")
        check_angle_unit(angles, False, "the angle", "give radians, reduced to one turn")
        self.terms_ = parse_terms(self.terms)
        if not self.terms_:
            raise InputError("there are no terms; give at least one")
        if (polarization is None) != (self.luminosity is None):
            raise InputError("a target's polarization and its spin states' luminosities go together")
        weights = as_weights(sample_weight, len(angles))
        events = _Events(term_values(self.terms_, angles), weights / np.abs(weights).max())
        if polarization is not None and self.luminosity is not None:
            spins = as_column(polarization, "the polarization", len(angles))
            events = replace(
                events, spins=spins, mean_spin=mean_polarization(spins, weights, self.luminosity)
            )
        if effective_events(events.weights) < 1.5:
            raise InputError("the sample is a single effective event, whose moments have no error; give more")
        self.overall_ = events.moments()
        self.along_name_ = str(getattr(along, "name", ""))
        self.parts_: list[Moments] = []
        self.bandwidth_: float | None = None
        self.edges_: np.ndarray | None = None
        self.points_: np.ndarray | None = None
        if along is not None:
            self._fit_parts(events, as_column(along, "the kinematic variable", len(angles)))
        elif self.bins is not None or self.bandwidth is not None:
            raise InputError("bins and a bandwidth need a kinematic variable to lie along; give one")
        return self

    def __getitem__(self, term: str) -> tuple[float, float]:
        """The whole sample's amplitude of this term, and its error."""
        wanted = parse_terms(term)
        if len(wanted) != 1 or wanted[0] not in self.terms_:
            raise InputError(f"{term!r} is not one of the terms {', '.join(map(str, self.terms_))}")
        index = self.terms_.index(wanted[0])
        return float(self.overall_.values[index]), float(self.overall_.errors[index])

    def places(self) -> dict[str, np.ndarray]:
        """The bins' `low` and `high` edges, or the places `at` which the curve's kernels are centred."""
        if self.edges_ is not None:
            return {"low": self.edges_[:-1], "high": self.edges_[1:]}
        return {} if self.points_ is None else {"at": self.points_}

    def columns(self) -> dict[str, np.ndarray]:
        """A row for each bin or point, or one row for the whole sample."""
        parts, columns = self.parts_ or [self.overall_], self.places()
        for name in ("position", "events", "effective_events")[not self.parts_ :]:
            columns[name] = np.array([getattr(part, name) for part in parts])
        for index, term in enumerate(self.terms_):
            columns[str(term)] = np.array([part.values[index] for part in parts])
            columns[f"{term}_error"] = np.array([part.errors[index] for part in parts])
        return columns

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    def printed_table(self) -> "pd.DataFrame":
        return self.table().drop(columns=["events", "effective_events"])

    def heading(self) -> str:
        kind = "Fitted asymmetries" if self.luminosity else "Moments 2⟨term⟩, for full acceptance"
        return f"{kind}; {self.overall_.events:,} events ({self.overall_.effective_events:,.0f} effective):"

    def remarks(self) -> list[str]:
        lines = [f"Warning: {warning}." for warning in self.warnings()]
        if self.bandwidth_:
            return [f"The kernel's half-width is {self.bandwidth_:.4g}; nearby rows are correlated.", *lines]
        return lines

    def warnings(self) -> list[str]:
        unreliable = f"fewer than {FEW_EVENTS} effective events, so the errors are rough"
        if self.overall_.effective_events < FEW_EVENTS:
            return [f"the sample has {unreliable}"]
        kind = "points" if self.edges_ is None else "bins"
        failed = [part.problem for part in self.parts_ if part.problem]
        few = sum(part.effective_events < FEW_EVENTS and not part.problem for part in self.parts_)
        warnings = [f"{len(failed)} of the {kind} have no result: {failed[0]}"] if failed else []
        return warnings + ([f"{few} of the {kind} have {unreliable}"] if few else [])

    def _fit_parts(self, events: "_Events", x: np.ndarray) -> None:
        if not np.ptp(x):
            raise InputError(f"the kinematic variable is constant ({x[0]:g}); choose another")
        if self.bandwidth is not None and not 0 < self.bandwidth < np.inf:
            raise InputError(f"the bandwidth is {self.bandwidth}; it must be positive")
        order = np.argsort(x)
        events, x = events.take(order), x[order]
        if self.bins is None:
            self.bandwidth_ = self.bandwidth or curve_bandwidth(x, np.abs(events.weights), self.gamma)
            self.points_ = curve_points(self.points, x)
            windows = [kernel_window(x, point, self.bandwidth_, self.gamma) for point in self.points_]
        else:
            self.bandwidth_, self.edges_ = self.bandwidth, _edges(self.bins, x)
            windows = [self._bin(x, self.edges_, index) for index in range(len(self.edges_) - 1)]
        self.parts_ = [events.take(rows, shares).part(x[rows]) for rows, shares in windows]

    def _bin(self, x: np.ndarray, edges: np.ndarray, index: int) -> tuple[slice, Any]:
        low, high, reach = edges[index], edges[index + 1], self.bandwidth or 0
        last = index == len(edges) - 2
        rows = slice(
            np.searchsorted(x, low - reach), np.searchsorted(x, high + reach, "right" if last else "left")
        )
        if not reach:
            return rows, 1.0
        axis = Axis("", min(x[0], edges[0]), max(x[-1], edges[-1]))
        return rows, axis.mass(x[rows], reach, low, high, self.gamma)


def _edges(bins: Any, x: np.ndarray) -> np.ndarray:
    if np.ndim(bins):
        return increasing(bins, least=2)
    return increasing(np.quantile(x, np.linspace(0, 1, checked_count(bins) + 1)), least=2)


@dataclass(frozen=True)
class _Events:
    terms: np.ndarray
    weights: np.ndarray
    spins: np.ndarray | None = None
    mean_spin: float = 0.0

    def take(self, rows: slice | np.ndarray, shares: Any = 1.0) -> "_Events":
        spins = None if self.spins is None else self.spins[rows]
        return _Events(self.terms[rows], self.weights[rows] * shares, spins, self.mean_spin)

    def moments(self) -> Moments:
        if self.spins is None:
            sums = weighted_sums(self.terms, self.weights)
            values, covariance = 2 * sums.mean, 4 * sums.covariance
        else:
            used = self.weights != 0
            values, covariance = fit_asymmetries(
                self.terms[used], self.spins[used], self.mean_spin, self.weights[used]
            )
        return Moments(values, covariance, len(self.weights), effective_events(self.weights))

    def part(self, x: np.ndarray) -> Moments:
        """The moments of a bin or point, which may fail without taking the others with it."""
        effective = effective_events(self.weights) if self.weights.sum() > 0 else 0.0
        position = float(np.average(x, weights=self.weights)) if effective else np.nan
        problem = f"fewer than {_LEAST_EVENTS_IN_A_PART} effective events"
        if effective >= _LEAST_EVENTS_IN_A_PART:
            try:
                return replace(self.moments(), position=position)
            except DensembleError as error:
                problem = str(error)
        missing = np.full(self.terms.shape[1], np.nan)
        return Moments(missing, np.outer(missing, missing), len(x), effective, position, problem)
