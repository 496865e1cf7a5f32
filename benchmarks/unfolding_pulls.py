"""Pulls of the unfolding, for truths inside its basis, with data and simulation both drawn afresh."""

import numpy as np

from benchmarks import _closure as toy
from densemble.statistics.seeds import named_rng
from densemble.unfolding import spectrometer
from densemble.unfolding.estimates import derived
from densemble.unfolding.estimator import BasisUnfolding

_EDGES = {"x": (0.023, 0.11, 0.4), "y": (0.3, 0.55, 0.85), "z": (0.2, 0.42, 0.8), "pt": (0.05, 0.35, 1.3)}


def one_variable_pulls(repetitions, generated=60_000):
    """Pulls of 4 yields and 8 moments, the same without the simulation's errors, and the χ² of all 12."""
    rng, kept = named_rng(0, "one variable"), np.arange(16).reshape(4, 4)[:, :3].ravel()
    pulls, data_only, chi_square = [], [], []
    for _ in range(repetitions):
        model = BasisUnfolding(**toy.SETTINGS, systematic=False, fixed_simulation_size=True)
        found = model.fit(toy.data(rng, generated), toy.simulation(rng, generated)).estimates_
        miss = (found.values[:, :3] - toy.truth(generated)).ravel()
        pulls.append(miss / found.errors.ravel()[kept])
        data_only.append(miss / np.sqrt(found.errors**2 - found.simulation_errors**2).ravel()[kept])
        chi_square.append(miss @ np.linalg.solve(found.covariance[np.ix_(kept, kept)], miss))
    return np.array(pulls), np.array(data_only), np.array(chi_square)


def _steps(variables, phi):
    low, middle, high = np.transpose(list(_EDGES.values()))
    x, y, z, pt = (variables >= middle).T
    inside = (1 + 0.3 * z - 0.2 * x) * (1 - (0.05 + 0.15 * pt) * np.cos(phi) + 0.08 * y * np.cos(2 * phi))
    return np.where(((variables >= low) & (variables < high)).all(axis=1), inside, 1)


def five_dimensional_pulls(repetitions, generated=150_000, ratio=0.26):
    """Pulls of the yield, two moments and four means in each of 16 cells of the toy spectrometer."""
    rng, pulls = named_rng(0, "five dimensions"), []
    model = BasisUnfolding(
        variables=[{"generated": f"{name}_true", "measured": name, "edges": e} for name, e in _EDGES.items()],
        angle={"generated": "phi_true", "measured": "phi"},
        luminosity_ratio=ratio,
        systematic=False,
    )
    for _ in range(repetitions):
        data = spectrometer.simulate_data(rng, generated * ratio, _steps)
        found = model.fit(data, spectrometer.simulate_monte_carlo(rng, generated)).estimates_
        truth = spectrometer.true_totals(model.cells_, list(_EDGES), model.terms_, generated * ratio, _steps)
        pulls.append((found.values - derived(truth, 2)) / found.errors)
    return np.array(pulls)


def run():
    pulls, data_only, chi_square = one_variable_pulls(300)
    five = five_dimensional_pulls(60)
    cases = {
        "x and φ: yields and moments": pulls,
        "the same without the simulation's errors": data_only,
        "5-D: yields and moments": five[:, :, :3],
        "5-D: means": five[:, :, 3:],
    }
    rows = [{"case": case, "pulls": p.size, "mean": p.mean(), "width": p.std()} for case, p in cases.items()]
    rows[0]["χ² / 12"] = chi_square.mean() / 12
    return rows
