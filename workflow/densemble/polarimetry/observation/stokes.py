"""A constant polarization as it is reported: degree and angle, with errors, significance and limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from densemble.polarimetry.observation.cells import Cells
from densemble.polarimetry.observation.intervals import (
    DETECTION_LEVEL,
    degree_interval,
    radius,
    significance,
)

_UNKNOWN_ANGLE_ERROR = 90 / 3**0.5
SPURIOUS = "spurious modulation"


@dataclass(frozen=True)
class CalibrationErrors:
    """What the calibration leaves open. The scale's errors are relative, and the others are in q and u."""

    scale_error: float = 0.0
    scale_shifts: Mapping[str, float] = field(default_factory=dict)
    spurious_error: float = 0.0
    spurious_floor: float = 0.0
    spurious_correction: complex = 0j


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


def constant_estimate(cell: Cells, errors: CalibrationErrors) -> Estimate | None:
    """Of a single cell. None if too little is left, after background, to measure."""
    (value,), (covariance,), (null_error,) = cell.constants()
    if np.isnan(null_error):
        return None
    stokes, cell = np.array([value.real, value.imag]), cell.separated()
    calibration = errors.spurious_error**2 * np.eye(2) + errors.scale_error**2 * np.outer(stokes, stokes)
    return describe(
        stokes,
        covariance + calibration,
        Sensitivity(
            null_error=float(np.hypot(null_error, errors.spurious_error)),
            spurious_error=errors.spurious_error,
            spurious_floor=errors.spurious_floor,
            modulation_factor=float(cell.response[0] / cell.weight[0]),
            effective_events=float(cell.weight[0] ** 2 / cell.weight_squared[0]),
            spurious_correction=(errors.spurious_correction.real, errors.spurious_correction.imag),
        ),
        {name: float(abs(value)) * shift for name, shift in errors.scale_shifts.items()},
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
