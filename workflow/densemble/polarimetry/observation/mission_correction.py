"""The mission's correction for spurious modulation: read back from Level 2, and carried over to the network.

Level 2 holds z = 2 exp(2iφ) − c, turned to the sky, where c is the event's correction. So |z| is exactly 2 if
nothing was subtracted, and otherwise 2 − |z| is the part of c that lies along z.
"""

from dataclasses import replace

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Curve
from densemble.polarimetry.observation.exposure import Exposure

# Well above the rounding of single precision, and below any real correction.
_SHOWN = 1e-4
_LEAST_CORRECTED = 0.25
_LENGTHS = (1.9, 2.1)
# The unweighted moment analysis's modulation factor, for which the mission's maps are made (CALDB, DU1).
_MOMENTS_FACTOR = Curve(
    np.array([1.5, 2.0, 2.7, 3.0, 3.7, 4.5, 5.9, 6.4, 8.0]),
    np.array([0.045, 0.132, 0.267, 0.308, 0.366, 0.402, 0.463, 0.483, 0.515]),
)
# The degree that a fault fakes for the network over that for the moments, and twice the scatter about it
# among kinds of fault and bands of energy: see `python -m benchmarks polarization_spurious`.
_RATIO = Curve(np.array([2.4, 3.6, 4.5, 6.0]), np.array([1.0, 0.85, 0.84, 0.93]))
_SPREAD = 0.12


def read_back(listed: np.ndarray) -> np.ndarray | None:
    """For each event a value whose mean over any selection is that of c; None if nothing was subtracted."""
    length = np.abs(listed)
    if not _has_usual_length(length) or np.mean(np.abs(length - 2) > _SHOWN) < _LEAST_CORRECTED:
        return None
    return 2 * (2 - length) * np.sign(listed)


def _has_usual_length(length: np.ndarray) -> bool:
    return len(length) > 0 and _LENGTHS[0] < np.median(length) < _LENGTHS[1]


def with_own_correction(exposure: Exposure) -> Exposure:
    """Record what a list's events show to have been subtracted from them, whatever its keywords say."""
    listed = exposure.events["stokes"]
    if len(listed) and not _has_usual_length(np.abs(listed)):
        raise InputError(
            f"{exposure.path}: its Q + iU has a length of about {np.median(np.abs(listed)):.2g}, where Level "
            "2 has 2; give a list with Q = 2 cos 2φ and U = 2 sin 2φ, and the weights apart"
        )
    correction = read_back(listed)
    if correction is None:
        return exposure
    return replace(exposure.with_columns(subtracted=correction), correction="mission")


def false_polarization(correction: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """The q + iu that the network sees in a fault for which the moments need this correction."""
    return _RATIO(energy) * correction / _MOMENTS_FACTOR(energy)


def carried_over(exposure: Exposure, modulation: np.ndarray) -> Exposure:
    """Subtract from tracks on the sky the polarization that Level 2's correction stands for.

    `modulation` is what a fully polarized source gives each track.
    """
    events = exposure.events
    correction = read_back(events["listed"])
    if correction is None:
        return exposure
    false = (modulation * false_polarization(correction, events["energy"])).astype(np.complex64)
    corrected = exposure.with_columns(stokes=events["stokes"] - false, subtracted=false)
    return replace(corrected, correction="carried over", doubt=_SPREAD)
