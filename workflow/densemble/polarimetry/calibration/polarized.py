"""The modulation measured on calibration sources of known polarization."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Curve, Modulation, PowerLaws, energy_groups

_EVENTS_PER_NODE = 4000
_GAIN_DRIFT = 0.15
_LEAST_SIGNIFICANCE = 5


class Beam(NamedTuple):
    """A calibration file's events. `polarization` is the beam's q + iu, and `stokes` each event's Q + iU."""

    source: str
    polarization: complex
    stokes: np.ndarray
    weight: np.ndarray
    energy: np.ndarray


def measured_modulation(beams: Sequence[Beam]) -> Modulation:
    """Fit the scale at each calibrated energy."""
    for beam in beams:
        _check(beam)
    nodes, node = energy_groups([b.energy for b in beams], [b.weight**2 for b in beams], _EVENTS_PER_NODE)
    seen = np.concatenate([b.weight * (b.stokes * np.conj(b.polarization)).real for b in beams])
    ideal = np.concatenate([(b.weight * abs(b.polarization)) ** 2 for b in beams])
    totals = np.bincount(node, ideal)
    values = np.bincount(node, seen) / totals
    variances = np.bincount(node, (seen - values[node] * ideal) ** 2) / totals**2
    curve = PowerLaws if (values > 0).all() else Curve
    alternatives = {
        "gain+": curve(nodes * (1 + _GAIN_DRIFT), values),
        "gain-": curve(nodes / (1 + _GAIN_DRIFT), values),
        "interpolation": Curve(nodes, values),
        # Beyond the outermost nodes the scale is taken as level; it might as well follow the energy.
        "extrapolation": curve(
            np.r_[nodes[0] / 9, nodes, nodes[-1] * 9], np.r_[values[0] / 9, values, values[-1] * 9]
        ),
    }
    return Modulation(curve(nodes, values), variances, alternatives)


def _check(beam: Beam) -> None:
    """A wrong angle would lower the modulation factor, and so raise every degree, without a sign."""
    direction = beam.polarization / abs(beam.polarization)
    total = np.sum(beam.weight * beam.stokes) / direction
    error = np.sqrt(np.sum(np.abs(beam.weight * beam.stokes) ** 2) / 2)
    if abs(total) <= _LEAST_SIGNIFICANCE * error:
        raise InputError(
            f"{beam.source}: {len(beam.weight):,} events show no clear modulation, so they calibrate "
            "nothing; give more events of a polarized source"
        )
    if abs(np.angle(total)) > max(_LEAST_SIGNIFICANCE * error / abs(total), np.radians(6)):
        stated, found = np.degrees(np.angle([direction, total * direction])) / 2
        raise InputError(
            f"{beam.source}: the beam said to be polarized at {stated:.1f}° is modulated at {found:.1f}°; "
            "give its angle in the detector's frame"
        )
