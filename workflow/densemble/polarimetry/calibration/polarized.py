"""The modulation measured on calibration sources of known polarization."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Curve, Modulation, PowerLaws, energy_groups
from densemble.polarimetry.calibration.spurious import Events, SpuriousMap
from densemble.storage.columns import join

_GAIN_DRIFT = 0.15
_LEAST_SIGNIFICANCE = 5


class Beam(NamedTuple):
    """A calibration file, named `source` in messages, of a beam whose q + iu is `polarization`."""

    source: str
    polarization: complex
    events: Events


def measured_modulation(beams: Sequence[Beam], subtracted: SpuriousMap | None = None) -> Modulation:
    """Fit the scale at each calibrated energy. Its error includes that of a `subtracted` map."""
    for beam in beams:
        _check(beam)
    parts = [beam.events for beam in beams]
    nodes, node = energy_groups([p["energy"] for p in parts], [p["weight"] ** 2 for p in parts])
    events = join(parts)
    expected = np.concatenate([beam.events["weight"] * beam.polarization for beam in beams])
    seen, ideal = (events["stokes"] * expected.conj()).real, np.abs(expected) ** 2
    totals = np.bincount(node, ideal)
    values = np.bincount(node, seen) / totals
    variances: np.ndarray = np.bincount(node, (seen - values[node] * ideal) ** 2)
    if subtracted:
        for index in range(len(nodes)):
            variances[index] += subtracted.variance_of_sum(events, expected * (node == index))
    variances /= totals**2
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
    """Refuse a beam that is modulated at another angle than stated: it would silently raise every degree."""
    weighted = beam.events["weight"] * beam.events["stokes"]
    direction = beam.polarization / abs(beam.polarization)
    total = weighted.sum() / direction
    error = np.sqrt(np.sum(np.abs(weighted) ** 2) / 2)
    if abs(total) <= _LEAST_SIGNIFICANCE * error:
        raise InputError(
            f"{beam.source}: {len(weighted):,} events show no clear modulation, so they calibrate "
            "nothing; give more events of a polarized source"
        )
    if abs(np.angle(total)) > max(_LEAST_SIGNIFICANCE * error / abs(total), np.radians(6)):
        stated, found = np.degrees(np.angle([direction, total * direction])) / 2
        raise InputError(
            f"{beam.source}: the beam said to be polarized at {stated:.1f}° is modulated at {found:.1f}°; "
            "give its angle in the detector's frame"
        )
