"""The mission's correction, carried over to the network, on an E⁻² source in a detector with a fault.

The same tracks are reconstructed with and without each fault, and both go through `measure_polarization`, so
their difference is the fault's alone. Each fault gives 2 keV tracks a modulation of 2% in the moment
analysis. The constants of `mission_correction.py` and `halo.py` were set on the tuning kinds, with other
tracks, and never on the held-out ones. The last row shows what the correction does to a fully polarized
source in a detector without a fault.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks._distortions import DETECTOR, HELD_OUT, TUNING, Pixels, fault
from benchmarks._flight import write_events, write_level2
from densemble.parallel import ordered_map
from densemble.polarimetry.detector.correction import Correction
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.mission_correction import false_halo, false_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.reconstruct import reconstruct
from densemble.storage.columns import join
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate

EVENTS, PILOT, SOURCE = 98_304, 16_384, Source(power_law=2, band=(1.7, 9))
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
    faults = [fault(pixels, kind) for pixels in pilot]

    def mean(amplitude):
        return np.mean([moment_stokes(reconstruct(faulty(amplitude))).mean() for faulty in faults])

    amplitude, plain = 0.005, mean(0)
    while (found := abs(mean(amplitude) - plain)) < modulation / 3:
        amplitude *= 4
    for _ in range(2):
        amplitude *= modulation / found
        found = abs(mean(amplitude) - plain)
    return amplitude * modulation / found


def reconstructed(model, tracks_of, blocks):
    return join(
        list(ordered_map(lambda b: reconstruct(tracks_of(b), model, correction=Correction()), blocks))
    )


def measured(events, correction, model):
    """With a Level 2 in which `correction` has been subtracted from each event."""
    energy = charge_energy(events)
    listed = TURN * (moment_stokes(events) - correction(energy))
    with TemporaryDirectory() as name:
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

    def corrected(events):
        stokes, halo = 2 * np.exp(2j * events["phi"]), events["halo_q"] + 1j * events["halo_u"]
        return events["weight"] * (stokes - false_halo(events | {"stokes": stokes, "halo": halo}))

    expected = plain["weight"] ** 2 * false_polarization(moment_stokes(faulty) - moment_stokes(plain), energy)
    change, band = corrected(faulty) - corrected(plain) - expected, (energy > 2) & (energy <= 8)
    return np.linalg.norm(change[band]) / 2**0.5 / np.sum(plain["weight"][band] ** 2)


def empty_map(energy):
    """A correction that Level 2 shows, and that averages to nothing."""
    return 1e-3 * np.cos(1e4 * energy)


def difference(one, other):
    return np.hypot(one.q - other.q, one.u - other.u)


class Remainder(NamedTuple):
    """`at_2_kev` is the moments' false modulation; the others are degrees from 2 to 8 keV."""

    kind: str
    at_2_kev: float
    false: float
    left: float
    noise: float
    floor: float


def remainders(kinds, model, at_2_kev=0.02, events=EVENTS, pilot=PILOT):
    line = [Pixels(tracks) for tracks in simulate(Source(energy=2), DETECTOR, pilot, seed=30)]
    blocks = [Pixels(tracks) for tracks in simulate(SOURCE, DETECTOR, events, seed=31)]
    plain = reconstructed(model, Pixels.changed, blocks)
    plain_raw, plain_corrected = (measured(plain, c, model) for c in (np.zeros_like, empty_map))
    for kind in kinds:
        amplitude = amplitude_for(SIZED_AT, kind, line) * at_2_kev / SIZED_AT
        faulty = reconstructed(model, lambda pixels, k=kind, a=amplitude: fault(pixels, k)(a), blocks)
        correction = missions_map(faulty, plain)
        raw, corrected = (measured(faulty, c, model) for c in (np.zeros_like, correction))
        yield Remainder(
            kind,
            abs(correction(2.0)),
            difference(raw, plain_raw),
            difference(corrected, plain_corrected),
            noise(faulty, plain),
            corrected.spurious_floor,
        )


def without_fault(model, events=EVENTS):
    """A fully polarized source in a sound detector, as measured without the correction and with it."""
    source = SOURCE.model_copy(update={"degree": 1.0})
    found = reconstructed(model, lambda tracks: tracks, simulate(source, Detector(), events, seed=32))
    return measured(found, np.zeros_like, model), measured(found, empty_map, model)


def run():
    model = load_model()
    rows = [
        {
            "fault": row.kind,
            "used in tuning": "yes" if row.kind in TUNING else "no",
            "moments at 2 keV": f"{row.at_2_kev:.1%}",
            "false degree": f"{row.false:.2%}",
            "remainder": f"{row.left:.2%} ± {row.noise:.2%}",
            "claimed floor": f"{row.floor:.2%}",
        }
        for row in remainders([*HELD_OUT, *TUNING], model)
    ]
    raw, corrected = without_fault(model)
    change = f"{corrected.degree - raw.degree:+.2%}, with {corrected.mdp99 / raw.mdp99:.3f} times the error"
    return [*rows, {"fault": "none", "remainder": change, "claimed floor": f"{corrected.spurious_floor:.2%}"}]
