"""Against pyunfold's iterative Bayesian method and plain matrix inversion, on the same events.

The peers work on histograms in x and φ, with a bin beyond each end of x for the background, and their moments
are corrected for the width of the φ bins. pyunfold starts from the simulation's distribution, with its
default stopping rule. Errors are root mean squares over cells and repetitions. Times include the
histogramming, and the covariance for all but the plain inversion.
"""

import numpy as np
from pyunfold import iterative_unfold

from benchmarks import _closure as toy
from benchmarks._timing import one_thread, time_call
from densemble.unfolding.estimator import BasisUnfolding

_GENERATED = 60_000
_REPETITIONS = 40
_X_EDGES = np.r_[-np.inf, toy.EDGES, np.inf]


def _bins(x, phi, sectors):
    seen = np.isfinite(x)
    return (np.digitize(x[seen], _X_EDGES) - 1) * sectors + (phi[seen] / (2 * np.pi) % 1 * sectors).astype(
        int
    )


def _histograms(data, simulation, sectors):
    size, seen = (len(_X_EDGES) - 1) * sectors, np.isfinite(simulation["x"])
    true = _bins(simulation["x_true"], simulation["phi_true"], sectors)
    pairs = _bins(simulation["x"], simulation["phi"], sectors) * size + true[seen]
    migration = np.bincount(pairs, minlength=size**2).reshape(size, size)
    return np.bincount(_bins(data["x"], data["phi"], sectors), minlength=size), migration, np.bincount(true)


def _moments(counts, sectors):
    counts, orders = counts.reshape(-1, sectors)[1:-1], np.array([1, 2])
    waves = (
        2
        * np.cos(np.outer((np.arange(sectors) + 0.5) * 2 * np.pi / sectors, orders))
        / np.sinc(orders / sectors)
    )
    return np.column_stack([counts.sum(axis=1), counts @ waves / counts.sum(axis=1, keepdims=True)])


def _inversion(data, simulation, sectors):
    measured, migration, generated = _histograms(data, simulation, sectors)
    return _moments(np.linalg.solve(migration / generated, measured), sectors)


def _pyunfold(data, simulation, sectors):
    measured, migration, generated = _histograms(data, simulation, sectors)
    accepted = migration.sum(axis=0)
    result = iterative_unfold(
        *(measured, np.sqrt(measured), migration / generated, np.sqrt(migration) / generated),
        *(accepted / generated, np.sqrt(accepted) / generated),
        prior=generated / generated.sum(),
    )
    return _moments(result["unfolded"], sectors)


def _ours(data, simulation, _):
    model = BasisUnfolding(**toy.SETTINGS, background="fit", systematic=False)
    return model.fit(data, simulation).estimates_.values[:, :3]


@one_thread()
def run():
    rng, truth = np.random.default_rng(0), toy.truth(_GENERATED)
    samples = [(toy.data(rng, _GENERATED), toy.simulation(rng, _GENERATED)) for _ in range(_REPETITIONS)]
    _ours(*samples[0], None)
    methods = [("densemble", _ours, None)]
    methods += [
        (name, f, n) for name, f in (("inversion", _inversion), ("pyunfold", _pyunfold)) for n in (6, 12)
    ]
    rows = []
    for name, method, sectors in methods:
        timing = time_call(lambda f=method, n=sectors: np.array([f(*sample, n) for sample in samples]))
        relative, moments = timing.result[..., 0] / truth[:, 0] - 1, timing.result[..., 1:] - truth[:, 1:]
        row = {"method": name, "φ bins": sectors, "ms": 1000 * timing.cpu / _REPETITIONS}
        for quantity, miss in (("yield", relative), ("moment", moments)):
            row[f"{quantity} error"] = np.sqrt(np.mean(miss**2))
            row[f"{quantity} bias"] = np.sqrt(np.mean(miss.mean(axis=0) ** 2))
        rows.append(row)
    return rows
