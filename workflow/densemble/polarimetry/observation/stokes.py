"""A calibrated polarization, with its errors and limits, from events' Stokes parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from densemble.polarimetry.observation.intervals import (
    DETECTION_LEVEL,
    degree_interval,
    radius,
    significance,
)
from densemble.statistics.sums import WeightedSums, weighted_sums

# With less net signal than this many standard deviations, a ratio to it has no Gaussian error.
_LEAST_SIGNAL = 3
_UNKNOWN_ANGLE_ERROR = 90 / 3**0.5
SPURIOUS = "spurious modulation"


@dataclass(frozen=True)
class Terms:
    """What each event adds to q + iu = Σ factor × weight × stokes / Σ factor × sensitivity.

    `stokes` is 2 exp(2iφ), less any spurious modulation. `sensitivity` is the weight times the modulation
    that a fully polarized source gives such an event. `factor` is 1, or minus the ratio of areas for an
    event in the background region.
    """

    stokes: np.ndarray
    weight: np.ndarray
    sensitivity: np.ndarray
    factor: np.ndarray


@dataclass(frozen=True)
class CalibrationErrors:
    """What the calibration leaves open, in the units of the two sums of `Terms`."""

    sensitivity_variance: float = 0.0
    sensitivity_shifts: Mapping[str, float] = field(default_factory=dict)
    spurious_variance: float = 0.0
    spurious_left: float = 0.0
    spurious_subtracted: complex = 0j


@dataclass(frozen=True)
class Sensitivity:
    """`null_error` is that of q or u for an unpolarized source; it includes the map's `spurious_error`."""

    null_error: float
    spurious_error: float
    spurious_floor: float
    modulation_factor: float
    effective_events: float
    spurious_correction: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Estimate:
    """Degrees are fractions. The degree is never clipped, and is biased upwards unless `detected`."""

    degree: float
    degree_error: float
    degree_interval: tuple[float, float]
    degree_systematic: float | None
    systematics: dict[str, float]
    angle_deg: float
    angle_error_deg: float
    q: float
    u: float
    q_error: float
    u_error: float
    covariance: list[list[float]]
    mdp99: float
    spurious_error: float
    spurious_floor: float
    spurious_correction: tuple[float, float]
    significance: float
    detected: bool
    upper_limit: float | None
    modulation_factor: float
    effective_events: float


def sums_of(terms: Terms) -> WeightedSums:
    """They add across parts of a sample."""
    weighted = terms.weight * terms.stokes
    values = np.stack([weighted.real, weighted.imag, terms.sensitivity, terms.weight])
    return weighted_sums(values.T, terms.factor)


def estimate_polarization(sums: WeightedSums, errors: CalibrationErrors) -> Estimate | None:
    """From `sums_of` the events. None if too little is left, after background, to measure."""
    signal, weight, spread = sums.total[2], sums.total[3], sums.total_covariance[:3, :3]
    if signal <= _LEAST_SIGNAL * np.sqrt(spread[2, 2]):
        return None
    stokes = sums.total[:2] / signal
    slopes = np.column_stack([np.eye(2), -stokes])
    covariance = slopes @ spread @ slopes.T
    # A few events may line up by chance, but no source scatters less than a fully polarized one.
    least = (spread[0, 0] + spread[1, 1]) / 2 - spread[2, 2]
    shortfall = max(least - np.linalg.eigvalsh(covariance)[0], 0)
    covariance += (shortfall + errors.spurious_variance) * np.eye(2)
    covariance = (covariance + errors.sensitivity_variance * np.outer(stokes, stokes)) / signal**2
    null_error = np.sqrt((spread[0, 0] + spread[1, 1]) / 2 + errors.spurious_variance) / signal

    correction = errors.spurious_subtracted / signal
    shifts = {name: float(shift / signal) for name, shift in errors.sensitivity_shifts.items()}
    return describe(
        stokes,
        covariance,
        Sensitivity(
            null_error=float(null_error),
            spurious_error=float(np.sqrt(errors.spurious_variance) / signal),
            spurious_floor=float(errors.spurious_left / signal),
            modulation_factor=float(signal / weight),
            effective_events=float(weight**2 / sums.total_covariance[3, 3]),
            spurious_correction=(float(correction.real), float(correction.imag)),
        ),
        {name: float(np.hypot(*stokes)) * shift for name, shift in shifts.items()},
    )


def describe(
    stokes: np.ndarray, covariance: np.ndarray, sensitivity: Sensitivity, systematics: Mapping[str, float]
) -> Estimate:
    """All that follows from (q, u) and its covariance. `systematics` are errors of the degree, by cause."""
    degree, twice_angle = float(np.hypot(*stokes)), np.arctan2(stokes[1], stokes[0])
    along = np.array([np.cos(twice_angle), np.sin(twice_angle)])
    across = np.array([-along[1], along[0]])
    degree_error, across_error = (float(np.sqrt(axis @ covariance @ axis)) for axis in (along, across))
    floor, mdp = sensitivity.spurious_floor, radius(DETECTION_LEVEL) * sensitivity.null_error
    detected = degree - floor > mdp
    limit = min(degree_interval(degree, degree_error, DETECTION_LEVEL)[1] + floor, 1.0)
    systematics = {**systematics, **({SPURIOUS: floor} if floor else {})}
    return Estimate(
        degree=degree,
        degree_error=degree_error,
        degree_interval=degree_interval(degree, degree_error),
        degree_systematic=float(np.linalg.norm(list(systematics.values()))) if systematics else None,
        systematics=systematics,
        angle_deg=float(np.degrees(twice_angle) / 2),
        angle_error_deg=float(min(np.degrees(across_error / max(degree, 1e-12)) / 2, _UNKNOWN_ANGLE_ERROR)),
        q=float(stokes[0]),
        u=float(stokes[1]),
        q_error=float(np.sqrt(covariance[0, 0])),
        u_error=float(np.sqrt(covariance[1, 1])),
        covariance=covariance.tolist(),
        mdp99=mdp,
        spurious_error=sensitivity.spurious_error,
        spurious_floor=floor,
        spurious_correction=sensitivity.spurious_correction,
        significance=significance(max(degree - floor, 0) / sensitivity.null_error),
        detected=detected,
        upper_limit=None if detected else limit,
        modulation_factor=sensitivity.modulation_factor,
        effective_events=sensitivity.effective_events,
    )
