"""The mission's correction for spurious modulation: read back from Level 2, and carried over to the network.

Level 2 holds z = 2 exp(2iφ) − c, turned to the sky, where c is the event's correction. So |z| is exactly 2 if
nothing was subtracted, and otherwise 2 − |z| is the part of c that lies along z.

That correction is for the moment analysis. A fault that acts on faint pixels misleads the network more than
the moments, and one of bright pixels less. The tracks show that difference in their halos (see `halo`).
"""

from dataclasses import replace

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Curve
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.screening import findings_of
from densemble.storage.parquet import Columns

# Well above the rounding of single precision, and below any real correction.
_SHOWN = 1e-4
_LEAST_CORRECTED = 0.25
_LENGTHS = (1.9, 2.1)
# The unweighted moment analysis's modulation factor, for which the mission's maps are made (CALDB, DU1).
_MOMENTS_FACTOR = Curve(
    np.array([1.5, 2.0, 2.7, 3.0, 3.7, 4.5, 5.9, 6.4, 8.0]),
    np.array([0.045, 0.132, 0.267, 0.308, 0.366, 0.402, 0.463, 0.483, 0.515]),
)
# The false degree that the network sees over the one that the moments see, against energy. It is fitted to
# the tuning faults of `python -m benchmarks polarization_spurious`.
_RATIO = Curve(np.array([2.3, 2.9, 3.9, 6.0]), np.array([0.98, 0.83, 0.73, 0.68]))
# The share of each part of the correction that those faults showed to be in doubt, against the zero
# suppression in ADC counts at the model's gain. A higher one hides the rim that the halo measures.
_SUPPRESSIONS, _DOUBTS = (20, 36), (0.15, 0.32)
# Events stored without halos cannot show a fault of faint pixels, which may double the false degree.
_DOUBT_WITHOUT_HALOS = 1.0
_BAND_WIDTH = 0.15  # in the logarithm of energy


def read_back(listed: np.ndarray) -> np.ndarray | None:
    """An estimate of c for each event, right in any selection's mean. None if nothing was subtracted."""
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


def false_halo(events: Columns) -> np.ndarray:
    """Each track's false Q + iU beyond the mission's correction. It is noisy, and right in the mean.

    The network's weighted Q + iU holds all that a track says of the source's polarization. So the part of
    the halo that does not correlate with it is blind to the source, and its mean is the detector's alone.
    """
    halo, stokes, weight = events["halo"], events["stokes"], events["weight"].astype(float) ** 2
    band = (np.log(np.maximum(events["energy"], 1)) / _BAND_WIDTH).astype(np.intp)
    together, alone = (np.bincount(band, weight * (z * stokes.conj()).real) for z in (halo, stokes))
    return (halo - (together / np.maximum(alone, 1e-30))[band] * stokes).astype(np.complex64)


def carried_over(exposure: Exposure, modulation: np.ndarray) -> Exposure:
    """Subtract from tracks on the sky the polarization that Level 2's correction and their halos stand for.

    `modulation` is what a fully polarized source gives each track. The halos' part of the column `subtracted`
    is kept as `false_halo`, because its error is independent of the other part's.
    """
    events = exposure.events
    correction = read_back(events["listed"])
    if correction is None:
        return exposure
    false = (modulation * false_polarization(correction, events["energy"])).astype(np.complex64)
    doubt = _DOUBT_WITHOUT_HALOS
    if "halo" in events:
        state = findings_of(exposure).state
        doubt = float(np.interp(state.values["threshold"] if state else 0, _SUPPRESSIONS, _DOUBTS))
        exposure = exposure.with_columns(false_halo=false_halo(events))
        false += exposure.events["false_halo"]
    corrected = exposure.with_columns(stokes=events["stokes"] - false, subtracted=false)
    return replace(corrected, correction="carried over", doubt=doubt)
