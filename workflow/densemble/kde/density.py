"""The Clara kernel density estimator."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from densemble.errors import InputError
from densemble.kde import kernel
from densemble.kde.axes import Axis
from densemble.kde.sums import MAX_REPEATS, Kernels
from densemble.kde.tree import build_tree
from densemble.statistics.arrays import as_points, as_weights, finite
from densemble.statistics.cells import Cells
from densemble.statistics.estimator import Estimator
from densemble.statistics.sums import WeightedSums, effective_events, weighted_sums
from densemble.statistics.terms import Term, check_angle_unit, parse_terms, term_values

if TYPE_CHECKING:
    import pandas as pd

MAX_DIMENSIONS = 20
MAX_LEAVES = 256
MAX_GAMMA = 100
Column = int | str
Box = Mapping[Any, tuple[float | None, float | None]]


@dataclass(eq=False)
class ClaraKDE(Estimator):
    """An exact density estimate with the product kernel Π (1 − u²)^γ. Columns go by number or by name.

    bandwidth: half-widths of the support: one, one for each axis (also by name), or a row for each leaf.
        None chooses them by held-out likelihood.
    periodic, bounds: a column's period; its walls, either of which may be None.
    splits: equal-count parts along each axis in turn. The points of each leaf get their own bandwidths.
    folds: k-fold instead of leave-one-out likelihood.
    optimizer: "gradient" (the default) or "annealing" (the default where γ < 1).
    floor: the share of a broad density that is mixed in, so that no outlier dictates the bandwidths.
    validation_points: at most so many points are scored, each against all the others.

    After `fit`: `bandwidth_`, `local_bandwidths_` on the leaves `cells_`, and, if they were chosen,
    `held_out_score_` and `ties_left_out_`.
    """

    bandwidth: ArrayLike | Mapping[Any, float] | None = None
    gamma: float = kernel.DEFAULT_GAMMA
    periodic: Mapping[Any, float] | None = None
    bounds: Box | None = None
    splits: int | Sequence[int] = 1
    folds: int | None = None
    optimizer: Literal["gradient", "annealing"] | None = None
    floor: float = 1e-3
    validation_points: int = 16384
    random_state: int = 0

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to an array with a row for each point, a data frame, or a mapping of names to columns."""
        if not 0 <= self.gamma <= MAX_GAMMA:
            raise InputError(f"gamma is {self.gamma}; it must be from 0 to {MAX_GAMMA}")
        keys = _column_names(X)
        points = as_points(np.column_stack([X[key] for key in keys]) if keys else X, "the sample")
        if not 1 <= points.shape[1] <= MAX_DIMENSIONS:
            raise InputError(f"{points.shape[1]} columns are beyond the limits; use 1 to {MAX_DIMENSIONS}")
        self.n_features_in_ = points.shape[1]
        self.columns_ = keys or list(range(self.n_features_in_))
        self.weights_ = as_weights(sample_weight, len(points))
        self.axes_ = self._make_axes(points)
        self.points_ = self._fold(points)
        self.cells_ = self._make_cells()
        self.leaves_ = (
            self.cells_.locate(self.points_) if len(self.cells_) > 1 else np.zeros(len(points), np.int64)
        )
        vars(self).pop("_kernels", None)
        if self.bandwidth is None:
            self._choose_bandwidths()
        else:
            self._take_bandwidths()
        return self

    def table(self) -> "pd.DataFrame":
        """Each column's half-width, and the limits of its axis."""
        import pandas as pd

        axes = [{"low": axis.low, "high": axis.high, "periodic": axis.periodic} for axis in self.axes_]
        return pd.DataFrame(axes, self.columns_).assign(half_width=self.bandwidth_)

    def heading(self) -> str:
        how = "chosen by held-out scores" if self.bandwidth is None else "as given"
        rows = f"{len(self.weights_):,} rows ({effective_events(self.weights_):,.0f} effective)"
        return f"{rows}. Half-widths, {how}:"

    def remarks(self) -> list[str]:
        remarks = [f"The density uses {len(self.cells_)} local bandwidths."] if len(self.cells_) > 1 else []
        if self.bandwidth is None and self.ties_left_out_:
            remarks.append(
                "Identical rows were left out together, since they would have shrunk the bandwidth."
            )
        return remarks

    def density(self, X: Any) -> np.ndarray:
        """The density at each point; 0 beyond a wall."""
        if names := _column_names(X):
            if any(isinstance(column, str) for column in self.columns_):
                if missing := [column for column in self.columns_ if column not in names]:
                    raise InputError(f"the evaluation points have no column {missing[0]!r}")
                names = self.columns_
            X = np.column_stack([X[name] for name in names])
        points = as_points(X, "the evaluation points", self.n_features_in_)
        inside = np.all([axis.contains(x) for axis, x in zip(self.axes_, points.T, strict=True)], axis=0)
        density = np.zeros(len(points))
        if inside.any():
            places = build_tree(self._fold(points[inside]), self.bandwidth_)
            nothing = np.full(len(places.order), -1)
            density[np.flatnonzero(inside)[places.order]] = sum(
                kernels.sum_at(places, nothing, width, self.axes_, self.gamma)[0]
                for kernels, width in self._kernels
            )
        return density / self.weights_.sum()

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density at each point; −∞ where no kernel reaches."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(self.density(X), 0))

    def score(self, X: Any, y: None = None) -> float:
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: int | np.random.Generator | None = None) -> np.ndarray:
        if self.weights_.min() < 0:
            raise InputError("a density with negative weights cannot be sampled")
        rng = np.random.default_rng(random_state)
        rows = np.repeat(
            np.arange(len(self.points_)), rng.multinomial(n_samples, self.weights_ / self.weights_.sum())
        )
        rng.shuffle(rows)
        offsets = kernel.draw(rng, (n_samples, self.n_features_in_), self.gamma)
        return self._fold(self.points_[rows] + offsets * self.local_bandwidths_[self.leaves_[rows]])

    def grid(self, points: int, trim: float = 0) -> np.ndarray:
        """So many points a side over the density's support, less a share `trim` of the rows at each end."""
        lines = []
        for axis, values, widths in zip(self.axes_, self.points_.T, self.local_bandwidths_.T, strict=True):
            reach = np.inf if axis.periodic else widths[self.leaves_]
            low = np.quantile(np.maximum(values - reach, axis.low), trim)
            lines.append(
                np.linspace(low, np.quantile(np.minimum(values + reach, axis.high), 1 - trim), points)
            )
        return np.column_stack([values.ravel() for values in np.meshgrid(*lines, indexing="ij")])

    def marginal(self, columns: Sequence[Column]) -> Self:
        """The fitted density of these columns, with all others integrated out."""
        kept = [self._index(column) for column in columns]
        marginal = copy.copy(self)
        vars(marginal).pop("_kernels", None)
        marginal.n_features_in_, marginal.columns_ = len(kept), [self.columns_[d] for d in kept]
        marginal.axes_, marginal.points_ = [self.axes_[d] for d in kept], self.points_[:, kept]
        marginal.bandwidth_ = self.bandwidth_[kept]
        marginal.local_bandwidths_ = self.local_bandwidths_[:, kept]
        return marginal

    def integrate(self, box: Box) -> float:
        """The probability of a box, given as column → (low, high). Other columns are integrated out."""
        return float(self._weights_in(box).sum() / self.weights_.sum())

    def fourier_moments(
        self,
        terms: str | Sequence[str | Term],
        angles: Sequence[Column],
        box: Box | None = None,
        corrected: bool = True,
    ) -> WeightedSums:
        """The moments 2⟨term⟩ within a box of other columns, as `.mean`, `.covariance` and `.error`.

        `angles` names the periodic columns φ and, if needed, φ_S. The density's own moments are damped by
        λ(nh)λ(mh_S); `corrected` divides that out of each kernel, which leaves its undamped term.
        """
        parsed, indices = parse_terms(terms), [self._index(column) for column in angles]
        if not all(self.axes_[d].periodic for d in indices) or {*indices} & {*map(self._index, box or {})}:
            raise InputError("the angles of Fourier moments must be periodic columns, outside the box")
        radians = np.array([2 * math.pi / self.axes_[d].repeat for d in indices])
        values = 2 * term_values(parsed, self.points_[:, indices] * radians)
        if not corrected:
            orders = np.array([(term.n, term.m)[: len(indices)] for term in parsed])
            widths = self.local_bandwidths_[:, None, indices] * radians
            values *= kernel.damping(orders * widths, self.gamma).prod(axis=2)[self.leaves_]
        return weighted_sums(values, self._weights_in(box or {}))

    def _weights_in(self, box: Box) -> np.ndarray:
        weights = self.weights_
        for column, limits in box.items():
            d = self._index(column)
            widths = self.local_bandwidths_[self.leaves_, d]
            limits = _interval(limits, column)
            weights = weights * self.axes_[d].mass(self.points_[:, d], widths, *limits, self.gamma)
        return weights

    @cached_property
    def _kernels(self) -> list[tuple[Kernels, np.ndarray]]:
        kernels = []
        for leaf in np.flatnonzero(np.bincount(self.leaves_)):
            rows, width = self.leaves_ == leaf, self.local_bandwidths_[leaf]
            points = self.points_ if rows.all() else self.points_[rows]
            labels = np.zeros(len(points), dtype=np.int64)
            kernels.append((Kernels.of(points, self.weights_[rows], labels, width), width))
        return kernels

    def _index(self, column: Column) -> int:
        if column in self.columns_:
            return self.columns_.index(column)
        if column in range(self.n_features_in_):
            return int(column)
        raise InputError(f"there is no column {column!r}; choose from {', '.join(map(str, self.columns_))}")

    def _fold(self, points: np.ndarray) -> np.ndarray:
        folded = np.array(points, order="C")
        for d, axis in enumerate(self.axes_):
            folded[:, d] = axis.fold(folded[:, d])
        return folded

    def _make_axes(self, points: np.ndarray) -> list[Axis]:
        axes = [Axis(str(column)) for column in self.columns_]
        for column, period in (self.periodic or {}).items():
            d = self._index(column)
            if not 0 < period < math.inf:
                raise InputError(f"the period of column {column!r} is {period}; it must be positive")
            if (degrees := period in (180, 360)) or np.isclose(period, [math.pi, math.tau], atol=0.005).any():
                mend = "give the period in the column's own unit, or reduce the column to one period"
                check_angle_unit(points[:, d], degrees, f"column {column!r}", mend)
            low = -period / 2 if points[:, d].min() < 0 else 0.0
            axes[d] = Axis(axes[d].name, low, low + period, periodic=True)
        for column, limits in (self.bounds or {}).items():
            d = self._index(column)
            if axes[d].periodic:
                raise InputError(f"column {column!r} is both periodic and bounded; choose one")
            axes[d] = Axis(axes[d].name, *_interval(limits, column))
            if (beyond := ~axes[d].contains(points[:, d])).any():
                raise InputError(
                    f"column {column!r} is {points[beyond.argmax(), d]:g} at index {beyond.argmax()}, beyond "
                    "its bounds; widen them, or remove such rows"
                )
        return axes

    def _make_cells(self) -> Cells:
        splits = self._per_axis(self.splits, "splits")
        if splits.min() < 1 or (splits % 1).any() or splits.prod() > MAX_LEAVES:
            raise InputError(
                f"the splits must be whole numbers from 1 that make at most {MAX_LEAVES} leaves "
                "(a single number splits every axis)"
            )
        cells = Cells(np.full(len(splits), -np.inf), np.full(len(splits), np.inf))
        for d in np.flatnonzero(splits > 1):
            cells = cells.split_evenly(int(d), int(splits[d]), self.points_)
        return cells

    def _per_axis(self, values: Any, what: str) -> np.ndarray:
        array = finite(values, what)
        if array.ndim > 1 or array.size not in (1, self.n_features_in_):
            raise InputError(
                f"{what}: {array.size} values for {self.n_features_in_} columns; give one for each"
            )
        return np.resize(array, self.n_features_in_)

    def _choose_bandwidths(self) -> None:
        # Imported here because a given bandwidth needs no optimizer.
        from densemble.kde.bandwidth import Search, choose_bandwidths

        search = Search.parse({name: getattr(self, name) for name in Search.model_fields}, "kernel density")
        choice = choose_bandwidths(self.points_, self.weights_, self.leaves_, self.axes_, search)
        self.bandwidth_, self.local_bandwidths_ = choice.overall, choice.local
        self.held_out_score_, self.ties_left_out_ = choice.score, choice.ties_left_out

    def _take_bandwidths(self) -> None:
        given: Any = self.bandwidth
        if isinstance(given, Mapping):
            if len(given) != self.n_features_in_:
                raise InputError("bandwidth: give one for each column")
            given = [given[column] for column in sorted(given, key=self._index)]
        widths = finite(given, "bandwidth")
        if widths.shape != (len(self.cells_), self.n_features_in_):
            widths = np.tile(self._per_axis(widths, "bandwidth"), (len(self.cells_), 1))
        for axis, column in zip(self.axes_, widths.T, strict=True):
            if column.min() <= 0:
                raise InputError(f"the bandwidth of column {axis.name!r} must be positive")
            if column.max() > MAX_REPEATS * (axis.high - axis.low):
                raise InputError(
                    f"the bandwidth of column {axis.name!r} is over {MAX_REPEATS} times its period or range; "
                    "give it in the column's own units"
                )
        self.bandwidth_ = widths[0] if len(widths) == 1 else np.exp(np.log(widths).mean(axis=0))
        self.local_bandwidths_ = widths


def _column_names(X: Any) -> list[Column]:
    return list(X) if isinstance(X, Mapping) else list(getattr(X, "columns", ()))


def _interval(limits: tuple[float | None, float | None], column: Column) -> tuple[float, float]:
    low, high = limits
    low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    if not low < high:
        raise InputError(f"the limits of column {column!r} are {low:g} and {high:g}; give the lower first")
    return low, high
