"""Pulls, coverage and false detections of `densemble polarization`, with the bundled model.

Observations are drawn, with replacement, from one pool of unpolarized tracks that the calibration never saw:
by true energy for the spectrum, and by accepting or rejecting the true angle for the polarization. Each
drawn event is first turned by a random symmetry of the lattice, so the pool's own chance polarization does
not shift every observation alike. That would also hide a real false modulation, so the last row tests for it.
"""

from functools import partial

import numpy as np

from benchmarks._observations import plus_minus, reconstructed
from densemble.polarimetry.calibration.simulated import SimulatedDetectors
from densemble.polarimetry.calibration.stored import NOMINAL, read_calibration
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.intervals import degree_interval
from densemble.polarimetry.observation.sample import Part, Sample
from densemble.storage.columns import take
from densemble.tracks.lattice import turn_angles
from densemble.tracks.simulation.settings import Detector, Source

POOL, POOL_INDEX, BAND = 500_000, 1.5, (2.0, 10.0)
EVENTS, POLARIZED, UNPOLARIZED = 4000, 500, 1500
# The index of the detected spectrum, and the cut on measured energy.
CASES = {
    "soft": (4, (0, 15)),
    "soft, 2–3 keV": (4, (2, 3)),
    "hard": (0, (0, 15)),
    "hard, 4–8 keV": (0, (4, 8)),
}


def _sample(events, calibrators):
    count = len(events["phi"])
    columns = {"stokes": 2 * np.exp(2j * events["phi"]), "factor": np.ones(count)}
    return Sample.of([Part(events | columns)], calibrators, {})


def _observe(pool, below, truth, rng):
    drawn = take(pool, np.searchsorted(below, below[-1] * rng.random(rng.poisson(2 * EVENTS))))
    symmetry = rng.integers(12, size=len(drawn["phi"]))  # the lattice's symmetries
    drawn |= {name: turn_angles(drawn[name], symmetry) for name in ("phi", "true_phi")}
    chance = (1 + (truth * np.exp(-2j * drawn["true_phi"])).real) / 2
    return take(drawn, rng.random(len(chance)) < chance)


def _covered(intervals, truths):
    low, high = np.transpose(intervals)
    return np.mean((low <= np.abs(truths)) & (np.abs(truths) <= high))


def _row(name, truths, estimates, unpolarized):
    measured = np.array([complex(e.q, e.u) for e in estimates])
    offset, errors = measured - truths, np.array([[e.q_error, e.u_error] for e in estimates])
    pulls = np.column_stack([offset.real, offset.imag]) / errors
    limits = [degree_interval(e.degree, e.degree_error, 0.99) for e in estimates]
    weights = np.abs(truths) ** 2 / np.array([e.degree_error for e in estimates]) ** 2
    return {
        "spectrum": name,
        "pulls": pulls.size,
        "mean": f"{pulls.mean():+.3f}",
        "width": f"{pulls.std():.3f}",
        # The mean pull over all angles cannot show a wrong modulation factor; this can.
        "measured / true": plus_minus(
            np.average((measured / truths).real, weights=weights), weights.sum() ** -0.5
        ),
        "68% covers": f"{_covered([e.degree_interval for e in estimates], truths):.1%}",
        "99% covers": f"{_covered(limits, truths):.1%}",
        "above MDP99": f"{sum(e.degree > e.mdp99 for e in unpolarized)} of {len(unpolarized)}",
    }


def run():
    model, rng = load_model(), np.random.default_rng(0)
    nominal = read_calibration(model.folder, model.hash).responses("network", gas_only=False)[NOMINAL]
    calibrators = [Calibrator((0,), partial(SimulatedDetectors({NOMINAL: nominal}).modulation, None))]
    pool = reconstructed(model, Source(power_law=POOL_INDEX, band=BAND), Detector(), POOL, seed=20)
    names = ("phi", "true_phi", "weight", "energy", "true_energy")
    pool = take({name: pool[name].astype(float) for name in names}, pool["flag"] == 0)
    results = {}
    for name, (index, band) in CASES.items():
        below = np.cumsum(pool["true_energy"] ** (POOL_INDEX - index))
        truths = np.linspace(0.001, 1, POLARIZED) * np.exp(2j * np.pi * rng.random(POLARIZED))
        estimates = [
            _sample(_observe(pool, below, truth, rng), calibrators).band(*band).estimate()
            for truth in (*truths, *np.zeros(UNPOLARIZED))
        ]
        results[name] = (list(truths), estimates[:POLARIZED], estimates[POLARIZED:])
    results["all"] = [[item for result in results.values() for item in result[part]] for part in range(3)]
    rows = [_row(name, np.array(truths), *estimates) for name, (truths, *estimates) in results.items()]
    whole = _sample(pool, calibrators).estimate()
    residual = f"q {plus_minus(whole.q, whole.q_error, 4)}, u {plus_minus(whole.u, whole.u_error, 4)}"
    return [*rows, {"spectrum": f"the pool itself: {residual}"}]
