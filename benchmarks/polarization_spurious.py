"""The mission's correction, carried over to the network, on an E⁻² source in a detector with a fault.

The same tracks are reconstructed with and without each fault, and both go through `measure_polarization`, so
their difference is the fault's alone. Each fault gives 2 keV tracks a modulation of 2% in the moment
analysis. The constants of `mission_correction.py` were set on the tuning kinds, with other tracks, and never
on the held-out ones.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks._distortions import DETECTOR, HELD_OUT, TUNING, distorted
from benchmarks._flight import write_events, write_level2
from densemble.parallel import ordered_map
from densemble.polarimetry.detector.correction import Correction
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.mission_correction import false_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.reconstruct import reconstruct
from densemble.storage.columns import join
from densemble.tracks.simulation.settings import Source
from densemble.tracks.simulation.simulate import simulate

EVENTS, PILOT, SOURCE = 131_072, 16_384, Source(power_law=2, band=(1.7, 9))
# A fault is sized at this modulation, which stands out from the noise, and then scaled down.
SIZED_AT = 0.06
BANDS = np.array([1.7, 2.0, 2.3, 2.7, 3.2, 4.0, 5.0, 6.5])
TURN = np.exp(2j * np.radians(37))


def moment_stokes(events):
    return 2 * np.exp(2j * events["phi_moments"].astype(float))


def charge_energy(events):
    return events["pha"] / np.median(events["pha"] / events["true_energy"])


def amplitude_for(modulation, kind, pilot):
    """That at which the fault gives 2 keV tracks this modulation in the moment analysis."""

    def mean(amplitude):
        return np.mean([moment_stokes(reconstruct(distorted(t, kind, amplitude))).mean() for t in pilot])

    amplitude, plain = 10.0 if "pedestal" in kind else 0.01, mean(0)
    for _ in range(3):
        amplitude *= modulation / abs(mean(amplitude) - plain)
    return amplitude


def measured(events, correction, model, folder):
    """With a Level 2 in which `correction` has been subtracted from each event."""
    energy = charge_energy(events)
    listed = TURN * (moment_stokes(events) - correction(energy))
    with TemporaryDirectory(dir=folder) as name:
        level2 = write_level2(Path(name, "l2.fits"), events["time"], energy, listed, trg_id=events["trg_id"])
        tracks = write_events(Path(name, "events.parquet"), events, model)
        return measure_polarization(tracks, Analysis(level2=(level2,))).estimate


def missions_map(faulty, plain):
    """What ground calibration would find: the moments' false Q + iU against energy."""
    energy = charge_energy(plain)
    band, false = np.digitize(energy, BANDS), moment_stokes(faulty) - moment_stokes(plain)
    count = np.bincount(band)
    nodes, real, imag = (np.bincount(band, values) / count for values in (energy, false.real, false.imag))
    return lambda energy: np.interp(energy, nodes, real + 1j * imag)


def noise(faulty, plain):
    """Of each part of the remainder, from the scatter of single tracks' changes."""
    energy = charge_energy(plain)
    change = np.subtract(*(events["weight"] * 2 * np.exp(2j * events["phi"]) for events in (faulty, plain)))
    expected = plain["weight"] ** 2 * false_polarization(moment_stokes(faulty) - moment_stokes(plain), energy)
    band = (energy > 2) & (energy <= 8)
    return np.linalg.norm((change - expected)[band]) / 2**0.5 / np.sum(plain["weight"][band] ** 2)


def remainders(kinds, model, at_2_kev=0.02, events=EVENTS, pilot=PILOT):
    """For each kind: the false degree without the correction, that with it, its noise, and the floor."""
    line = list(simulate(Source(energy=2), DETECTOR, pilot, seed=30))
    blocks = list(simulate(SOURCE, DETECTOR, events, seed=31))

    def with_fault(kind, amplitude):
        return join(
            list(
                ordered_map(
                    lambda t: reconstruct(distorted(t, kind, amplitude), model, correction=Correction()),
                    blocks,
                )
            )
        )

    plain = with_fault(None, 0)
    with TemporaryDirectory() as folder:
        truth = measured(plain, np.zeros_like, model, folder)
        for kind in kinds:
            faulty = with_fault(kind, amplitude_for(SIZED_AT, kind, line) * at_2_kev / SIZED_AT)
            raw, corrected = (
                measured(faulty, c, model, folder) for c in (np.zeros_like, missions_map(faulty, plain))
            )
            false, left = (np.hypot(e.q - truth.q, e.u - truth.u) for e in (raw, corrected))
            yield kind, false, left, noise(faulty, plain), corrected.spurious_floor


def run():
    return [
        {
            "fault": kind,
            "used in tuning": "yes" if kind in TUNING else "no",
            "false degree": f"{false:.2%}",
            "remainder": f"{left:.2%} ± {error:.2%}",
            "claimed floor": f"{floor:.2%}",
        }
        for kind, false, left, error, floor in remainders([*HELD_OUT, *TUNING], load_model())
    ]
