"""Polarization against true energy, unfolded through the energy smearing and the modulation response.

This is the basis-function unfolding with the response table in place of simulated events. The test functions
are the table's measured bins × w·(cos 2φ, sin 2φ); the unknown is q + iu as a polynomial in each cell of true
energy. Energies beyond the requested bins have cells of their own, so they need not be unpolarized.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.response import Response
from densemble.unfolding.inversion import IllPosedError, invert

_MAX_CONDITION = 100
_FEWEST_EVENTS = 20
_FEWEST_SIMULATED = 20
# Cells beyond the requested bins widen by this factor, for as long as this share of the signal lies beyond.
_OUTER_STEP = 1.5
_OUTER_SHARE = 2e-3
# A cell's polynomial gains a degree for each such share of the resolution by which its energies spread.
# A cell that has a slope, or a requested one with half that spread, gains one more on the richer basis, and
# one if its statistical error is as small as the basis's bias can be.
_BRIGHT_ERROR = 0.01
_SPREAD_PER_DEGREE = 0.9
_HIGHEST_DEGREE = 4


@dataclass(frozen=True)
class TrueEnergyPolarization:
    """The mean `stokes` = q + iu of the detected photons in each bin, and their number and mean energy.

    `covariance` runs over every q, then every u, and includes the simulation's statistics. `shift` is the
    result on a richer basis less this one, and `shift_error` its noise; both are None if it has no solution.
    """

    edges: np.ndarray
    energy: np.ndarray
    events: np.ndarray
    stokes: np.ndarray
    covariance: np.ndarray
    condition: float
    shift: np.ndarray | None
    shift_error: np.ndarray | None

    def covariance_in(self, index: int) -> np.ndarray:
        """That of (q, u) in one bin."""
        return self.covariance[index :: len(self.stokes), index :: len(self.stokes)]

    @property
    def systematic(self) -> np.ndarray | None:
        """The basis's error in each of q and u: the part of the shift that is not noise."""
        if self.shift is None or self.shift_error is None:
            return None
        return np.sqrt(np.maximum(np.abs(self.shift) ** 2 / 2 - self.shift_error**2, 0))


def unfold_polarization(
    energy: np.ndarray, stokes: np.ndarray, factor: np.ndarray, response: Response, edges: Sequence[float]
) -> TrueEnergyPolarization:
    """Unfold events, given before any cut on energy, into bins of true energy in keV.

    `stokes` is each event's weight × 2 exp(2iφ). `factor` is 1, or minus the ratio of areas for background.
    """
    bins = np.array(edges, dtype=float)
    if len(bins) < 2 or not (np.diff(bins) > 0).all() or not 0 < bins[0] < bins[-1] < np.inf:
        raise InputError("the edges of true energy must be two or more positive, increasing numbers of keV")
    problem = _Problem(response, response.reweight(energy, factor), bins)
    counts = problem.photons * _overlaps(response, bins)
    events = counts.sum(axis=1)
    if events.min() < _FEWEST_EVENTS:
        raise IllPosedError(
            f"the true-energy bin {bins[events.argmin()]:g} to {bins[events.argmin() + 1]:g} keV is empty or "
            f"nearly so ({events.min():.0f} events); widen it or leave it out"
        )
    averages = counts / events[:, None]
    profile, condition = problem.solve(richer=False)
    transfer = averages @ profile

    def total(values: np.ndarray) -> np.ndarray:
        return response.histogram(energy, values)[problem.used]

    measured = total(factor * stokes.real) + 1j * total(factor * stokes.imag)
    truth = profile @ measured
    # The spectrum was fitted to these energies, so only the scatter about the expected modulation counts.
    expected = truth * problem.rows @ response.modulation / np.maximum(problem.rows @ response.count, 1e-30)
    residual = factor * (stokes - np.interp(energy, response.centres, expected))
    scatter = response.modulation_squared - response.modulation**2 / np.maximum(response.count, 1)
    noise = [
        [
            total(first(residual) * second(residual))
            + (first(truth) * second(truth) * problem.rows**2 @ scatter)[problem.used]
            for second in (np.real, np.imag)
        ]
        for first in (np.real, np.imag)
    ]
    covariance = np.block([[transfer * variance @ transfer.T for variance in row] for row in noise])
    try:
        change = averages @ problem.solve(richer=True)[0] - transfer
        shift, shift_error = change @ measured, np.sqrt(change**2 @ (noise[0][0] + noise[1][1]) / 2)
    except IllPosedError:
        shift = shift_error = None
    mean_energy = averages @ response.centres
    return TrueEnergyPolarization(
        bins, mean_energy, events, transfer @ measured, covariance, condition, shift, shift_error
    )


def _overlaps(response: Response, edges: np.ndarray) -> np.ndarray:
    """The share of each row of the table that lies in each bin."""
    return np.diff(np.clip((edges[:, None] - response.edges[:-1]) / response.step, 0, 1).round(9), axis=0)


class _Problem:
    """The response to a source with the spectrum that `rows` reweights the simulation to."""

    def __init__(self, response: Response, rows: np.ndarray, bins: np.ndarray) -> None:
        self.response, self.rows, self.bins = response, rows, bins
        self.photons = rows * response.count.sum(axis=1)
        self.used = (rows @ response.count) ** 2 > _FEWEST_SIMULATED * rows**2 @ response.count
        self.modulation = rows[:, None] * response.modulation[:, self.used]
        squares = np.maximum(response.weight_squared[:, self.used].sum(axis=1), 1e-30)
        # What each row would tell of q and u if energies were measured exactly.
        self.information = (
            self.modulation.sum(axis=1) * response.modulation[:, self.used].sum(axis=1) / squares
        )

    def solve(self, richer: bool) -> tuple[np.ndarray, float]:
        """The matrix that takes the measured sums to q + iu in each row, and the condition number."""
        edges, response = self._edges(), self.response
        overlaps = _overlaps(response, edges)
        requested = (edges[:-1] < self.bins[-1]) & (edges[1:] > self.bins[0])
        functions = [
            (cell, values)
            for cell, overlap in enumerate(overlaps)
            if overlap @ self.information > 0
            for values in self._polynomials(overlap, requested[cell], richer)
        ]
        cells, basis = (np.array(column) for column in zip(*functions, strict=True))
        noise = self.rows**2 * response.modulation_squared[:, self.used].sum(axis=1)
        simulated = (overlaps[cells] @ self.modulation.sum(axis=1)) ** 2 / (overlaps[cells] @ noise)
        # Noise in the cells beyond the requested bins does no harm: they only absorb what is smeared in.
        simulated[~requested[cells]] = np.inf

        def describe(shares: np.ndarray) -> str:
            cell = np.bincount(cells, shares).argmax()
            return f"the true-energy bin {edges[cell]:.3g} to {edges[cell + 1]:.3g} keV"

        inverse = invert(
            (basis @ self.modulation).T,
            (self.rows @ response.weight_squared)[self.used],
            np.sqrt(basis**2 @ self.information),
            simulated,
            _MAX_CONDITION,
            describe,
            "it is narrower than the energy resolution, or has too few photons; use wider bins",
        )
        return inverse.transfer(basis.T), inverse.condition

    def _edges(self) -> np.ndarray:
        """The requested edges and those of the outer cells. The outermost cells reach to the table's ends."""
        steps = _OUTER_STEP ** np.arange(1, 6)
        edges = np.concatenate([self.bins[0] / steps[::-1], self.bins, self.bins[-1] * steps])
        below = np.interp(edges, self.response.edges, np.r_[0, np.cumsum(self.information)])
        first, last = np.diff(below)[[len(steps), -len(steps) - 1]]
        beyond = np.where(edges <= self.bins[0], below / first, (self.information.sum() - below) / last)
        inner = (edges > self.bins[0]) & (edges < self.bins[-1])
        return np.r_[0, edges[inner | (beyond > _OUTER_SHARE)], self.response.edges[-1]]

    def _polynomials(self, overlap: np.ndarray, requested: bool, richer: bool) -> list[np.ndarray]:
        """The constant in one cell, and as many orthogonal powers of energy as the resolution can tell."""
        centres, shares = self.response.centres, overlap * self.information
        offset = centres - np.average(centres, weights=shares)
        spread = np.sqrt(np.average(offset**2, weights=shares))
        inside = overlap > 0
        weights = self.rows[inside, None] * self.response.weight_squared[inside]
        errors = (centres - centres[inside, None]).ravel()
        # From the quartiles, because the tail of partly collected charges would inflate a variance.
        quartiles = np.quantile(errors, [0.25, 0.75], weights=weights.ravel(), method="inverted_cdf")
        resolution = max(np.ptp(quartiles) / 1.349, self.response.step)
        resolved = spread / resolution / _SPREAD_PER_DEGREE
        bright = np.sqrt(2 / shares.sum()) < _BRIGHT_ERROR
        degree = min(int(resolved), _HIGHEST_DEGREE)
        if resolved > (0.5 if requested else 1):
            degree += int(bright) + int(richer)
        degree = min(degree, int(np.sum(shares > 1e-3 * shares.max())) - 1)
        powers = np.vander(offset, degree + 1, increasing=True)
        triangle = np.linalg.qr(powers * np.sqrt(shares)[:, None]).R
        return list(overlap * np.linalg.solve(triangle.T, powers.T))
