"""A pulsar in a nebula, drawn by `xpobssim`: `--nebula` against on-minus-off at its best aperture and phases.

The pulsar is 30% polarized and has two peaks. The nebula has ten times its flux, lies 12″ to one side, and is
40% polarized at an angle that turns across it. Dead time takes a fifth of the events. Both methods weight
events by the modulation factor.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import _fields
from benchmarks._flight import CENTRE, PIXEL, write_level2
from benchmarks._observations import plus_minus
from benchmarks._xpobssim import NOT_SET, is_installed, responses, simulated
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.response_files import ResponseFile
from densemble.polarimetry.observation.settings import Analysis
from densemble.storage.columns import join, take

STOKES, PARTS_PER_UNIT, OFF_PULSE = 0.3 * np.exp(1j), 40, (0.8, 1.1)
SOURCES = """
xPeriodicPointSource(
    'pulsar', RA, DEC,
    power_law(
        lambda p: 1e-6 + 12 * np.exp(-((p - 0.25) / 0.05)**2) + 5 * np.exp(-((p - 0.6) / 0.08)**2), 1.7
    ),
    constant(0.3), constant(0.5), xEphemeris(0, 1),
),
xGaussianDisk(
    'nebula', RA, DEC + 12 / 3600, 20 / 3600, power_law(25, 2.1),
    constant(0.4), lambda E, t, ra, dec: 0 * E - 0.6 + (dec - DEC) * 3600 / 60,
)"""


def measured(parts, folder):
    """`parts` has the events of each unit that is used."""
    with TemporaryDirectory(dir=folder) as name:
        paths = []
        for unit, events in parts.items():
            columns = (
                *(events[key] for key in ("time", "energy", "stokes")),
                events["place"].real,
                events["place"].imag,
            )
            more = {"PHASE": ("E", events["time"] % 1)}
            paths.append(write_level2(Path(name, f"{unit}.fits"), *columns, unit=f"DU{unit}", more=more))
        files = {key: sum((responses(unit)[key] for unit in parts), ()) for key in responses(1)}
        return measure_polarization(paths, Analysis(point_source=True, nebula=True, **files))


def on_minus_off(events):
    """The least error of q among circles, with the on-pulse where the true profile is above some level."""
    events = take(events, (events["energy"] > 2) & (events["energy"] <= 8))
    phase = (events["time"] % 1 * 100).astype(int)
    factor = ResponseFile.open(responses(1)["modulation"][0])(events["energy"])
    off = (np.arange(100) / 100 + 1e-9 - OFF_PULSE[0]) % 1 < OFF_PULSE[1] - OFF_PULSE[0]
    errors = []
    for radius in range(10, 60, 3):
        squares = factor**2 * (PIXEL * np.abs(events["place"] - CENTRE) < radius)
        total, pulsar = (np.bincount(phase, squares * chosen, 100) for chosen in (1, events["origin"] == 0))
        for level in np.linspace(0.02, 0.8, 20):
            on = pulsar > level * pulsar.max()
            # Every phase that is not on may serve as off, if that is better.
            for rest in (off, *(pulsar < share * pulsar.max() for share in (0.02, 0.05, 0.1))):
                weight = on - (rest := rest & ~on) * on.sum() / rest.sum()
                errors.append(np.sqrt(2 * weight**2 @ total) / (weight @ pulsar))
    return min(errors)


def run():
    if not is_installed():
        return NOT_SET
    with TemporaryDirectory() as name:
        lists = simulated(Path(name), "pulsar", SOURCES, 4000)
        units = {unit: _fields.events_of(path) for unit, path in enumerate(lists, 1)}
        whole, pulls = measured(units, name), []
        for unit, events in units.items():
            for rows in np.array_split(np.arange(len(events["time"])), PARTS_PER_UNIT):
                part = measured({unit: take(events, rows)}, name).estimate
                pulls += [(part.q - STOKES.real) / part.q_error, (part.u - STOKES.imag) / part.u_error]
    estimate, theirs = whole.estimate, on_minus_off(join(list(units.values())))
    origin = np.concatenate(
        [units[unit]["origin"][e.events["trg_id"]] for unit, e in zip(units, whole.exposures, strict=True)]
    )
    chance = np.concatenate([exposure.events["chance"] for exposure in whole.exposures]).astype(float)
    return [
        {"case": "events", "value": f"{whole.events:,}"},
        {"case": f"q (truly {STOKES.real:.3f})", "value": plus_minus(estimate.q, estimate.q_error)},
        {"case": f"u (truly {STOKES.imag:.3f})", "value": plus_minus(estimate.u, estimate.u_error)},
        {
            "case": "error over on-minus-off's",
            "value": f"{estimate.mdp99 / np.sqrt(2 * np.log(100)) / theirs:.2f}",
        },
        {"case": "off-pulse found", "value": str(whole.point_source.off_pulse)},
        {"case": "scale, by the known origins", "value": f"{chance @ (origin == 0) / (chance @ chance):.3f}"},
        {"case": f"mean of {len(pulls)} pulls", "value": plus_minus(np.mean(pulls), len(pulls) ** -0.5)},
        {"case": "their width", "value": plus_minus(np.std(pulls), (2 * len(pulls)) ** -0.5)},
    ]
