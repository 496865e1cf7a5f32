"""Try a model's curves on the data, to find its optima, and on noise, to count the trials.

A rate or an angle means nothing where there is no signal, so Wilks's theorem does not hold (Davies 1977). The
same search is run on Gaussian noise in the cells instead, which is exact for any model and any range.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from densemble.polarimetry.fitting.grid import Grid
from densemble.polarimetry.fitting.models import RATE, SourceModel

_CURVES_PER_TRIAL = 4
_MOST_STARTS = 4
# Bounds on the work: values of the model, and products of a curve's cell with a replicate's.
_MOST_VALUES, _MOST_PRODUCTS, _VALUES_AT_ONCE = 1.5e7, 3e9, 500_000
_REPLICATES = (400, 2000)
_MOST_NOISE_CELLS = 8192
_IN_TAIL = 20
# The roots of primes, whose multiples fill a unit cube evenly.
_STEPS = np.sqrt([number for number in range(2, 110) if all(number % each for each in range(2, number))])


@dataclass(frozen=True)
class Trials:
    """The best gain in χ² that the search found in the data, and in each replicate of noise."""

    observed: float
    replicates: np.ndarray
    parameters: int

    def significance(self, fitted: float, faked: float) -> float:
        """In two-sided σ. `fitted` is the optimum's gain; spurious modulation may add `faked` σ."""
        # Chance cannot give twice the best replicate's gain, so there the search's coarseness need not count.
        gain = fitted if fitted > 2 * self.replicates.max() + 10 else self.observed
        gain = max(np.sqrt(max(gain, 0)) - faked, 0) ** 2
        count, edge = len(self.replicates), np.sort(self.replicates)[-_IN_TAIL]
        if gain <= max(edge, 0):
            log_chance = np.log((np.sum(self.replicates >= gain) + 1) / (count + 1)) if gain else 0.0
        else:
            # The highest of many trials has the tail of a χ² with at most this many degrees of freedom.
            log_chance = np.log(_IN_TAIL / (count + 1)) + self._log_tail(gain) - self._log_tail(max(edge, 0))
        return abs(float(special.ndtri_exp(log_chance - np.log(2))))

    def _log_tail(self, gain: float) -> float:
        half = self.parameters / 2
        if gain < 1000:
            return float(np.log(special.gammaincc(half, gain / 2)))
        return float((half - 1) * np.log(gain / 2) - gain / 2 - special.gammaln(half))


@dataclass(frozen=True)
class Search:
    """`gains` are those of the `points` over no polarization; `starts` are the best that differ."""

    points: np.ndarray
    gains: np.ndarray
    starts: np.ndarray
    over_unpolarized: Trials
    over_constant: Trials


def spread_points(model: SourceModel, count: int) -> np.ndarray:
    """Evenly over the searched ranges; in equal steps along the last parameter, which is the rate."""
    index = np.arange(count)[:, None] + 0.5
    shares = np.hstack([index * _STEPS[: len(model.unknowns) - 1] % 1, index / count])
    return model.each("first") + shares * (model.each("last") - model.each("first"))


def search(model: SourceModel, grid: Grid, flattest: np.ndarray, seed: int) -> Search:
    """`flattest` are the parameters that come closest to a constant."""
    nodes, (signal, matrix) = grid.nodes_of(model), grid.terms
    points = _points(model, flattest, nodes.shape[0] * nodes.shape[1])
    flat = matrix @ np.ones(len(signal))
    constant = signal.sum() / flat.sum()
    noise = grid.noise(np.full(len(signal), constant))
    unit, root = noise.sum() / flat.sum(), _root(noise, seed)
    count = int(np.clip(_MOST_PRODUCTS / len(points) / root.shape[1], *_REPLICATES))
    draws = (
        np.random.default_rng(seed).standard_normal((root.shape[1], 2 * count), np.float32).view(np.complex64)
    )
    # Every replicate is moved to the data's own constant, so the test holds whatever the true one is.
    means = np.append(constant, root.sum(axis=0).astype(np.float32) @ draws / flat.sum()).astype(np.complex64)
    best, gains, amplitudes = np.full((2, count + 1), -np.inf), [], []
    for curves in _curves(model, nodes, points):
        size = np.einsum("ij,ji->i", curves.conj(), matrix @ curves.T).real
        # A subtracted background can leave a curve with no weight.
        usable = size > 0.01 * np.abs(curves) ** 2 @ np.abs(matrix.diagonal()) * (not grid.cells.has_nebula)
        size = np.where(usable, size, np.inf)
        duals = curves.conj() / np.sqrt(size * unit)[:, None]
        overlap, own = (duals @ flat)[:, None], duals @ signal
        # What each curve finds in the data and in the replicates, beyond their constants.
        found = np.column_stack(
            [own - overlap[:, 0] * constant, (duals @ root).astype(np.complex64) @ draws]
        ).astype(np.complex64)
        found[:, 1:] -= overlap.astype(np.complex64) * means[1:]
        common = overlap * constant
        offset = (np.abs(common) ** 2 - abs(constant) ** 2 * flat.sum() / unit).astype(np.float32)
        change = (found * (found + 2 * common.astype(np.complex64)).conj()).real + offset
        whole = np.abs(found + overlap.astype(np.complex64) * means) ** 2
        best = np.maximum(best, [whole.max(axis=0), change.max(axis=0)])
        amplitudes.append(own * np.sqrt(unit / size))
        gains.append(
            np.abs(own) ** 2
            if model.scaled
            else np.where(usable, 2 * own.real, -1) * np.sqrt(size / unit) - size / unit
        )
    gain, amplitude = np.concatenate(gains), np.concatenate(amplitudes)
    chosen = _unlike_best(model, points, gain)
    starts = np.array([_rescaled(model, points[row], amplitude[row]) for row in chosen])
    trials = (Trials(float(each[0]), each[1:], max(len(model.unknowns), 2)) for each in best)
    return Search(points, gain, starts, *trials)


def _points(model: SourceModel, flattest: np.ndarray, nodes: int) -> np.ndarray:
    """A strong source shows slight changes, so some points crowd to the constant, and to a user's start."""
    count = _CURVES_PER_TRIAL * model.trials
    if RATE not in model.unknowns or model.name != "rotating":  # whose every rate must be tried
        count = int(np.clip(_MOST_VALUES / nodes / 3, 4, count))
    centres = [flattest] if model.scaled else [flattest, model.each("start")]
    near = spread_points(model, min(count, 128))
    nearness = 10 ** (-4 * (np.arange(len(near))[:, None] * np.e % 1))
    crowds = [centre + nearness * (near - centre) for centre in centres]
    return np.vstack([spread_points(model, count), *crowds, flattest, model.each("start")])


def _curves(model: SourceModel, nodes: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """The cells' q + iu at some of the points at a time; zero where the model has no value."""
    step = max(_VALUES_AT_ONCE // (nodes.shape[0] * nodes.shape[1]), 1)
    for first in range(0, len(points), step):
        degree, angle = np.stack(
            [model.degree_and_angle(nodes, row) for row in points[first : first + step]], 1
        )
        with np.errstate(all="ignore"):
            turns = angle / 180
            twice = ((turns - np.rint(turns)) * (2 * np.pi)).astype(np.float32)  # several times faster
            curves = (degree * np.cos(twice)).mean(axis=2) + 1j * (degree * np.sin(twice)).mean(axis=2)
            curves[~(np.abs(curves.sum(axis=1)) < 1e30)] = 0
        yield curves


def _root(noise: Any, seed: int) -> Any:
    """R with RRᵀ equal to the noise. Very many cells share their draws, with random signs."""
    if not sparse.issparse(noise):
        values, vectors = np.linalg.eigh(noise)
        return vectors * np.sqrt(np.maximum(values, 0))
    cells = np.arange(noise.shape[0])
    signs = np.random.default_rng(seed).choice([-1, 1], len(cells))
    return sparse.csr_array((signs * np.sqrt(noise.diagonal()), (cells, cells % _MOST_NOISE_CELLS)))


def _unlike_best(model: SourceModel, points: np.ndarray, gains: np.ndarray) -> list[int]:
    shaping = [not model.scaled or name not in ("degree", "angle_deg") for name in model.unknowns]
    places = (points / (model.each("last") - model.each("first")))[:, shaping]
    apart = model.trials ** (-1 / max(sum(shaping), 1))
    chosen: list[int] = []
    # A coarse curve may miss its optimum by a share of the gain.
    left = np.flatnonzero(gains >= gains.max() - 9 - 0.2 * abs(gains.max()))
    while len(left) and len(chosen) < (1 if "degree_slope" in model.scaled else _MOST_STARTS):
        chosen.append(int(left[np.argmax(gains[left])]))
        left = left[np.abs(places[left] - places[chosen[-1]]).max(axis=1, initial=0) > apart]
    return chosen


def _rescaled(model: SourceModel, point: np.ndarray, amplitude: complex) -> np.ndarray:
    if not model.scaled:
        return point
    names = np.array(list(model.unknowns))
    turned = point + (names == "angle_deg") * np.degrees(np.angle(amplitude)) / 2
    return turned * np.where(np.isin(names, model.scaled), abs(amplitude), 1)
