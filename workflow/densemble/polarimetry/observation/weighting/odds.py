"""The odds that an event is the source's, as a smooth function of its features.

Events fall into cells along one axis, such as rings on the sky, over which the background's distribution is
known. Given its other features, an event then lies in cell k with a probability in proportion to
exposure[k] × (1 + odds[k]). Fitting that needs no model of how the features themselves are distributed.

The log of the odds is a sum of penalized splines. The data set the smoothness of each, by the update of Wood
and Fasiolo (2017, arXiv:1606.04802).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from densemble.storage.parquet import Columns

# The prior deviation of every coefficient. It settles what several splines could equally explain.
_VAGUE = 10.0
_MOST_STEPS, _SMOOTHING_STEPS = 60, 15
_LONGEST_STEP, _LARGEST_LOG_ODDS = 3.0, 40.0
# A step that would raise the log-likelihood by less than this ends the fit.
_SETTLED = 0.02


@dataclass(frozen=True)
class Spline:
    """A function of `feature`, linear between `knots`, and multiplied by the feature `times` if there is one.

    Differences of this `order` between its knots' values have a prior deviation within `roughness`. A
    `cyclic` spline has the period 1. An event without the feature gets 0.
    """

    feature: str
    knots: np.ndarray
    order: int
    roughness: tuple[float, float]
    times: str | None = None
    cyclic: bool = False

    def __call__(self, features: Columns, coefficients: np.ndarray) -> np.ndarray:
        knots = self.knots
        if self.cyclic:
            knots, coefficients = np.append(knots, 1), np.append(coefficients, coefficients[0])
        values = np.interp(features[self.feature], knots, coefficients)
        return np.nan_to_num(values * features[self.times] if self.times else values, copy=False)

    def basis(self, features: Columns) -> sparse.csr_array:
        size, knots = len(self.knots), np.append(self.knots, 1) if self.cyclic else self.knots
        values = features[self.feature]
        share, left = np.modf(np.interp(np.nan_to_num(values), knots, np.arange(len(knots))))
        scale = np.isfinite(values) * (np.nan_to_num(features[self.times]) if self.times else 1.0)
        columns = np.column_stack([left, left + 1]).astype(np.int32) % size
        entries = np.column_stack([1 - share, share]) * scale[:, None]
        starts = 2 * np.arange(len(values) + 1)
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (len(values), size))

    @cached_property
    def differences(self) -> np.ndarray:
        rows = np.eye(len(self.knots))
        for _ in range(self.order):
            rows = np.roll(rows, 1, axis=0) - rows if self.cyclic else np.diff(rows, axis=0)
        return rows


@dataclass(frozen=True)
class Counts:
    """A row for each event, or each group of like events, and a column for each cell.

    `exposure` is in proportion to the background in each cell, and `guess` is a first log of the odds.
    """

    features: Columns
    events: np.ndarray
    exposure: np.ndarray
    guess: np.ndarray


@dataclass(frozen=True)
class Odds:
    """What is added to the guess: splines of the features, and `shapes`, which are splines of the cell.

    The shapes share their knots, and `cells` is their feature's value in each cell.
    """

    splines: Sequence[Spline]
    shapes: Sequence[Spline]
    cells: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def flat(cls, splines: Sequence[Spline], shapes: Sequence[Spline], cells: np.ndarray) -> "Odds":
        return cls(splines, shapes, cells, np.zeros(sum(len(term.knots) for term in (*splines, *shapes))))

    def terms(self) -> list[tuple[Spline, slice]]:
        """Each spline and shape, with the places of its coefficients."""
        terms = (*self.splines, *self.shapes)
        ends = np.cumsum([len(term.knots) for term in terms])
        return [(term, slice(end - len(term.knots), end)) for term, end in zip(terms, ends, strict=True)]

    def __call__(self, features: Columns, cell: np.ndarray) -> np.ndarray:
        features = features | {self.shapes[0].feature: self.cells[cell]}
        return sum(
            (term(features, self.coefficients[own]) for term, own in self.terms()), np.zeros(len(cell))
        )


@dataclass(frozen=True)
class FittedOdds:
    """`chance` and `expected` events are by row and cell."""

    odds: Odds
    chance: np.ndarray
    expected: np.ndarray
    _design: "_Design"
    _covariance: np.ndarray

    def scale_error(self, worth: np.ndarray) -> float:
        """The relative error of Σ worth × chance × the true chance, which a degree is in proportion to."""
        signal = worth * self.expected * self.chance**2
        slopes = self._design.total(signal * (1 - self.chance))
        return float(np.sqrt(slopes @ self._covariance @ slopes) / signal.sum()) if signal.any() else np.inf


def fit_odds(odds: Odds, counts: Counts) -> FittedOdds:
    """By Fisher scoring, from `odds`."""
    design, values = _Design(odds, counts), odds.coefficients
    roughness = [float(np.sqrt(np.prod(term.roughness))) for term, _ in odds.terms()]
    state = design.state(values)
    for steps in range(_MOST_STEPS):
        information, score = design.information(state), design.score(state)
        for _ in range(3 * (0 < steps < _SMOOTHING_STEPS)):
            prior = _prior(odds, roughness)
            covariance = linalg.inv(information + prior)
            ahead = values + covariance @ (score - prior @ values)
            roughness = [
                _likelier_roughness(term, ahead[own], covariance[own, own], before)
                for (term, own), before in zip(odds.terms(), roughness, strict=True)
            ]
        prior = _prior(odds, roughness)
        covariance, slope = linalg.inv(information + prior), score - prior @ values
        step = covariance @ slope
        if steps and slope @ step / 2 < _SETTLED:
            break
        step *= min(_LONGEST_STEP / np.abs(step).max(), 1)
        before = state.log_likelihood - values @ prior @ values / 2
        for trial in values + 0.5 ** np.arange(10)[:, None] * step:
            state = design.state(trial)
            if state.log_likelihood - trial @ prior @ trial / 2 >= before:
                break
        values = trial
    expected = design.totals[:, None] * state.shares
    return FittedOdds(replace(odds, coefficients=values), state.chance, expected, design, covariance)


def _prior(odds: Odds, roughness: Sequence[float]) -> np.ndarray:
    blocks = [
        term.differences.T @ term.differences / deviation**2
        for (term, _), deviation in zip(odds.terms(), roughness, strict=True)
    ]
    return linalg.block_diag(*blocks) + np.eye(len(odds.coefficients)) / _VAGUE**2


def _likelier_roughness(term: Spline, values: np.ndarray, covariance: np.ndarray, before: float) -> float:
    rows = term.differences
    measured = len(rows) - term.cyclic - np.trace(rows @ covariance @ rows.T) / before**2
    return float(np.clip(np.linalg.norm(rows @ values) / np.sqrt(max(measured, 1e-6)), *term.roughness))


@dataclass(frozen=True)
class _State:
    """`shares` are the probabilities of the cells, in each row."""

    chance: np.ndarray
    shares: np.ndarray
    log_likelihood: float


class _Design:
    """The log odds' derivatives: `by_row` for the splines, and `factors` ⊗ `by_cell` for the shapes."""

    def __init__(self, odds: Odds, counts: Counts) -> None:
        features, first = counts.features, odds.shapes[0]
        self.by_row = sparse.hstack([spline.basis(features) for spline in odds.splines], "csr")
        self.by_cell = replace(first, times=None).basis({first.feature: odds.cells}).toarray()
        ones = np.ones(len(counts.events))
        self.factors = np.column_stack(
            [np.nan_to_num(features[shape.times]) if shape.times else ones for shape in odds.shapes]
        )
        self.counts, self.totals = counts, counts.events.sum(axis=1, dtype=float)
        self._filled = np.nonzero(counts.events)

    def state(self, values: np.ndarray) -> _State:
        own, shapes = np.split(values, [self.by_row.shape[1]])
        odds = self.factors @ (shapes.reshape(self.factors.shape[1], -1) @ self.by_cell.T)
        odds += self.counts.guess
        odds += (self.by_row @ own)[:, None]
        np.exp(np.minimum(odds, _LARGEST_LOG_ODDS, out=odds), out=odds)
        shares = 1 + odds
        odds /= shares
        shares *= self.counts.exposure
        shares /= shares.sum(axis=1, keepdims=True)
        return _State(odds, shares, self.counts.events[self._filled] @ np.log(shares[self._filled]))

    def total(self, amounts: np.ndarray) -> np.ndarray:
        """The derivatives, summed over rows and cells with these weights."""
        shapes = self.factors.T @ amounts @ self.by_cell
        return np.concatenate([self.by_row.T @ amounts.sum(axis=1), shapes.ravel()])

    def score(self, state: _State) -> np.ndarray:
        return self.total(state.chance * (self.counts.events - self.totals[:, None] * state.shares))

    def information(self, state: _State) -> np.ndarray:
        """The covariance, over each row's cells, of the chance times the derivatives."""
        source = state.shares * state.chance
        squares, share = source * state.chance * self.totals[:, None], source.sum(axis=1)
        means = self._for_each_factor(source @ self.by_cell)
        own = (self.by_row.T * (squares.sum(axis=1) - self.totals * share**2)) @ self.by_row
        mixed = self.by_row.T @ self._for_each_factor(
            (squares - source * (self.totals * share)[:, None]) @ self.by_cell
        )
        pairs = (self._for_each_factor(self.factors).T @ squares).reshape(*2 * self.factors.shape[1:], -1)
        shapes = np.einsum("mnk,ka,kb->manb", pairs, self.by_cell, self.by_cell, optimize=True)
        means *= np.sqrt(self.totals)[:, None]
        shapes = shapes.reshape(means.shape[1], -1) - means.T @ means
        return np.block([[own.toarray(), mixed], [mixed.T, shapes]])

    def _for_each_factor(self, columns: np.ndarray) -> np.ndarray:
        return (self.factors[:, :, None] * columns[:, None, :]).reshape(len(columns), -1)
