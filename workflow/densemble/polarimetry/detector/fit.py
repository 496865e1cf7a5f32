"""Fit the simulator's settings to unlabelled tracks, by matching their mean shapes at each charge.

The residuals' covariance holds the tracks' own scatter, and a mismatch between simulator and detector whose
size is fitted too. So a poor fit gets larger errors, and its mismatch says how poor it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densemble.polarimetry.detector.atlas import Atlas, cell_of, excess_terms, hats
from densemble.polarimetry.detector.shapes import SHAPES, measure_shapes
from densemble.statistics.spectra import richardson_lucy
from densemble.tracks.batch import Tracks

PEAK = 0.25
"""The half-width, in the logarithm of charge, that holds a line's peak."""
REACH = 1.4
"""The furthest that a fit goes on an axis, whose own ends are at ±1."""
_NODE_SPACING, _MISMATCH_LENGTH = 0.55, 0.8  # in the logarithm of charge
# In standard deviations of single tracks. The least is the atlas's own precision.
_MISMATCHES = np.geomspace(0.02, 3, 48)
_SEARCH_TRACKS, _SEARCH_STEP, _SEARCH_MISMATCH = 2_000, 0.22, np.array([0.04])
# How shapes vary across a line's width rests on a deconvolution, which is only this exact.
_EXCESS_MISMATCH = 0.2
_LOOSE_PRIOR = 2.0
_KNOWN_ENERGY_ERROR = 0.01
# No node's sum is trusted to better than this share of all tracks. A spectrum's far tails would mislead.
_LEAST_SHARE = 0.002


@dataclass(frozen=True)
class DetectorFit:
    """`gain` is relative to the atlas's, and the other settings hold once charges are divided by it."""

    gain: float
    coordinates: np.ndarray
    covariance: np.ndarray
    """The covariance of the gain's logarithm and the coordinates on the atlas's other axes."""
    mismatch: float
    """How far real and simulated shapes differ beyond chance, in single tracks' standard deviations."""
    worst_shape: str
    known: np.ndarray
    """Which tracks could be judged. The others are strays, or too faint or too bright."""
    gain_offsets: np.ndarray
    """For each judged track, a noisy estimate of the logarithm of its own gain over the fitted one."""


@dataclass(frozen=True)
class _Sample:
    """Tracks as they look at one trial gain."""

    atlas: Atlas
    log_gain: float
    known: np.ndarray
    x: np.ndarray
    features: np.ndarray
    energies: np.ndarray | None

    @classmethod
    def of(cls, tracks: Tracks, atlas: Atlas, log_gain: float, energies: np.ndarray | None) -> "_Sample":
        x, shapes = measure_shapes(tracks, atlas.threshold, float(np.exp(log_gain)))
        known, features = atlas.features(x, shapes)
        return cls(atlas, log_gain, known, x[known], features, None if energies is None else energies[known])

    @cached_property
    def cell(self) -> np.ndarray:
        return cell_of(self.x, self.atlas.charges)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.cell, minlength=len(self.atlas.cells))

    @cached_property
    def shares(self) -> np.ndarray:
        """The share that each cell of charge has in each node. Residuals are summed at the nodes."""
        low, high = self.atlas.charges
        return hats(self.atlas.cells, (low, high), int((high - low) / _NODE_SPACING) + 2)

    @cached_property
    def _sums(self) -> np.ndarray:
        return self.shares[self.cell].T @ self.features

    @cached_property
    def _parts(self) -> np.ndarray:
        """The means of `excess_terms` by part and cell, for this spectrum."""
        terms = excess_terms(self.atlas.cells - self.atlas.cells[:, None])
        # A trace on the diagonal gives every cell an answer, even one that the simulation left empty.
        table = self.atlas.counts + 1e-3 * np.eye(len(terms))
        table *= (richardson_lucy(table.sum(axis=0), self.counts) + 1e-9)[:, None]
        return np.einsum("pec,ect->pct", table, terms) / table.sum(axis=(0, 1))[:, None]

    def expected(self, coordinates: np.ndarray) -> np.ndarray:
        return self.atlas.expected(self._parts, coordinates)

    def residuals(self, coordinates: np.ndarray) -> np.ndarray:
        return (self._sums - (self.shares.T * self.counts) @ self.expected(coordinates)).ravel()

    def whitening(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Combinations of the residuals, independent and of unit scatter, and a unit mismatch's variances."""
        cells, stored, weights = self.atlas.cells, self.atlas.covariances, self.shares.T * self.counts
        # A quarter of a track in each cell keeps an empty node's scatter above zero.
        nearest = hats(cells, self.atlas.charges, len(stored)) * (self.counts + 0.25)[:, None]
        overlaps = np.einsum("ca,cb,cn->nab", self.shares, self.shares, nearest)
        scatter = sum(np.kron(*pair) for pair in zip(overlaps, stored, strict=True))
        # Errors lie mostly along the ways that tracks vary anyway, but no combination is trusted wholly.
        across = 0.8 * stored.mean(axis=0) + 0.2 * np.eye(stored.shape[1])
        each_node, excess = np.eye(len(weights)), weights @ self._parts[0, :, 1]
        scatter += np.kron(
            _EXCESS_MISMATCH**2 * np.outer(excess, excess) + (_LEAST_SHARE * len(self.x)) ** 2 * each_node,
            across,
        )
        # Files differ in their conversions in the walls, and a simulated one may have none.
        gas_alone = self._parts * np.reshape([1, 0], (2, 1, 1)) / np.maximum(self._parts[0, :, :1], 1e-6)
        by_walls = weights @ self.atlas.expected(self._parts - gas_alone, coordinates)
        scatter += 0.5 * np.outer(by_walls, by_walls) * (1 + np.kron(each_node, np.ones_like(across)))

        alike = weights @ np.exp(-0.5 * ((cells - cells[:, None]) / _MISMATCH_LENGTH) ** 2) @ weights.T
        mismatch = np.kron(alike * (0.7 + 0.3 * each_node), across)
        white = np.linalg.inv(np.linalg.cholesky(scatter))
        variances, vectors = np.linalg.eigh(white @ mismatch @ white.T)
        return vectors.T @ white, np.maximum(variances, 0)

    def charge_offsets(self, coordinates: np.ndarray) -> np.ndarray:
        """Each track's logarithm of charge, less what its stated energy gives."""
        assert self.energies is not None
        return self.x - self.atlas.usual_charge(self.energies.clip(*self.atlas.energies), coordinates)


@dataclass(frozen=True)
class _Solution:
    sample: _Sample
    coordinates: np.ndarray
    covariance: np.ndarray
    misfit: float
    """χ², with the priors' terms."""
    mismatch: float
    gain_weights: np.ndarray
    """How far each residual moves the gain's coordinate."""

    @property
    def log_gain(self) -> float:
        return self.sample.log_gain + self.coordinates[0] * self.sample.atlas.gain_unit


def fit_detector(
    tracks: Tracks,
    atlas: Atlas,
    gains: tuple[float, float],
    priors: Mapping[str, tuple[float, float]],
    energies: np.ndarray | None = None,
) -> DetectorFit | None:
    """None if at no gain within `gains` are most tracks of a charge and shape that the atlas knows.

    `priors` hold a mean and an error for some axes, in their coordinates. `energies`, in keV, fix the scale:
    a line's for every track, or each track's own.
    """
    prior = np.array([priors.get(axis.name, (0.0, _LOOSE_PRIOR)) for axis in atlas.axes]).T
    few = slice(None, None, len(tracks) // _SEARCH_TRACKS + 1)
    low, high = np.log(gains)
    searched, grid = tracks.take(few), np.linspace(low, high, int((high - low) / _SEARCH_STEP) + 2)
    samples = (_Sample.of(searched, atlas, at, None if energies is None else energies[few]) for at in grid)
    trials = [
        _solve(sample, prior[0], prior, _SEARCH_MISMATCH) for sample in samples if sample.known.mean() >= 0.5
    ]
    if not trials:
        return None
    solution = min(trials, key=lambda trial: trial.misfit)
    for _ in range(4):
        sample = _Sample.of(tracks, atlas, solution.log_gain, energies)
        if not len(sample.x):
            return None
        solution = _solve(sample, np.r_[0, solution.coordinates[1:]], prior, _MISMATCHES)
        if abs(solution.coordinates[0]) < 0.25:
            break

    units = np.r_[atlas.gain_unit, np.ones(len(atlas.axes) - 1)]
    covariance = solution.covariance * np.outer(units, units)
    # A distant gain that fits nearly as well is a doubt that the local errors do not show.
    misfits, distances = np.array([(trial.misfit, trial.log_gain - solution.log_gain) for trial in trials]).T
    distances[np.abs(distances) < _SEARCH_STEP] = 0
    covariance[0, 0] = max(
        covariance[0, 0], np.average(distances**2, weights=np.exp((misfits.min() - misfits) / 2))
    )

    residuals = sample.features - sample.expected(solution.coordinates)[sample.cell]
    if energies is None:
        weights = sample.shares[sample.cell] @ solution.gain_weights.reshape(sample.shares.shape[1], -1)
        offsets = len(residuals) * atlas.gain_unit * np.sum(weights * residuals, axis=1)
    else:
        offsets = sample.charge_offsets(solution.coordinates)
    worst = SHAPES[np.abs(residuals.mean(axis=0)[: len(SHAPES)]).argmax()]
    coordinates = np.r_[0, solution.coordinates[1:]]
    return DetectorFit(
        float(np.exp(solution.log_gain)),
        coordinates,
        covariance,
        solution.mismatch,
        worst,
        sample.known,
        offsets,
    )


def peak_of(values: np.ndarray) -> tuple[float, np.ndarray]:
    """The centre of a line's peak, and which values lie in it."""
    centre = float(np.quantile(values, 0.55, method="nearest"))
    for _ in range(4):
        inside = np.abs(values - centre) <= PEAK
        centre = float(values[inside].mean())
    return centre, inside


def _solve(sample: _Sample, start: np.ndarray, prior: np.ndarray, mismatches: np.ndarray) -> _Solution:
    """Gauss–Newton steps, each at the likeliest of the `mismatches`. The least that would do is reported."""
    (white, unit_variances), coordinates, (means, errors) = sample.whitening(start), start, prior.copy()
    variances = 1 + np.outer(mismatches**2, unit_variances)
    for _ in range(3):
        if sample.energies is not None:
            offset, inside = peak_of(sample.charge_offsets(coordinates))
            means[0] = coordinates[0] + offset / sample.atlas.gain_unit
            errors[0] = np.hypot(_KNOWN_ENERGY_ERROR, 0.1 / np.sqrt(inside.sum())) / sample.atlas.gain_unit
        residuals = white @ sample.residuals(coordinates)
        moved = [white @ sample.residuals(coordinates + step) for step in 1e-3 * np.eye(len(start))]
        slopes = (np.array(moved) - residuals) / 1e-3
        weighted = slopes / variances[:, None, :]
        information = weighted @ slopes.T + np.diag(errors**-2)
        covariances, pull = (
            np.linalg.inv(information),
            (means - coordinates) / errors**2 - weighted @ residuals,
        )
        steps = _bounded_steps(information, pull, coordinates)
        misfits = np.sum((residuals + steps @ slopes) ** 2 / variances, axis=1)
        misfits += np.sum(((coordinates + steps - means) / errors) ** 2, axis=1)
        evidence = misfits + np.log(variances).sum(axis=1) - np.linalg.slogdet(covariances)[1]
        best = evidence.argmin()
        coordinates = coordinates + steps[best]
    least = mismatches[np.argmax(evidence < evidence[best] + 9)]
    gain_weights = -(covariances[best] @ weighted[best])[0] @ white
    return _Solution(sample, coordinates, covariances[best], float(misfits[best]), float(least), gain_weights)


def _bounded_steps(information: np.ndarray, pull: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Solve each system, holding any coordinate that would go beyond REACH, where an atlas means nothing."""
    held, ends = np.zeros(pull.shape), np.zeros(pull.shape)
    for _ in start:
        stiffness = 1e9 * held
        steps = np.linalg.solve(
            information + stiffness[..., None] * np.eye(len(start)),
            (pull + stiffness * (ends - start))[..., None],
        )[..., 0]
        beyond = np.abs(start + steps) * (1 - held)
        newly = (beyond > REACH) & (beyond == beyond.max(axis=1, keepdims=True))
        if not newly.any():
            break
        held, ends = held + newly, np.where(newly, REACH * np.sign(start + steps), ends)
    return (start + steps).clip(-REACH, REACH) - start
