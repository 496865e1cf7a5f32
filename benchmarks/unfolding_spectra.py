"""One-variable spectra: the total errors' coverage, and the RMS error beside pyunfold's.

The first three are the introductory examples of pyunfold, OmniFold and RooUnfold. The last three are hard for
a smoothness prior: a resonance and a step that the simulation lacks, and a steep fall. Data and simulation
are redrawn for each repetition. pyunfold runs at its default stopping, from its default flat prior and from
the simulation's, with bins for what lies beyond the edges. Coverage counts the cells that expect 5 events.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from benchmarks._timing import one_thread, time_call
from densemble.statistics.seeds import named_rng
from densemble.unfolding.estimator import BasisUnfolding


class Example(NamedTuple):
    truth: Any
    events: int
    simulated: Any
    generated: int
    edges: np.ndarray
    offset: float
    resolution: Callable | float
    efficiency: Callable = np.ones_like

    def draw(self, rng, density, count):
        true = density.ppf(rng.random(rng.poisson(count)))
        resolution = self.resolution(true) if callable(self.resolution) else self.resolution
        measured = true + rng.normal(self.offset, resolution, len(true))
        return {"true": true, "x": np.where(rng.random(len(true)) < self.efficiency(true), measured, np.nan)}

    def samples(self, rng):
        measured = self.draw(rng, self.truth, self.events)["x"]
        simulation = self.draw(rng, self.simulated, self.generated)
        return {"x": measured[np.isfinite(measured)]}, simulation | {"seen": np.isfinite(simulation["x"])}

    @property
    def yields(self):
        return self.events * np.diff(self.truth.cdf(self.edges))

    def histograms(self, data, simulation):
        """The measured counts, the response and the generated counts, each with the bins beyond the edges."""
        wide, seen = np.r_[-np.inf, self.edges, np.inf], simulation["seen"]
        response = np.histogram2d(simulation["x"][seen], simulation["true"][seen], [wide, wide])[0]
        return np.histogram(data["x"], wide)[0], response, np.histogram(simulation["true"], wide)[0]


def _tabulated(density, low, high):
    edges = np.linspace(low, high, 4001)
    return stats.rv_histogram((density((edges[1:] + edges[:-1]) / 2), edges), density=True)


def _sloping(x):
    return 0.3 + 0.035 * (x + 10)


_NORMAL, _MANY = stats.norm(), 100_000
_OMNIFOLD = Example(_NORMAL, _MANY, stats.norm(0.2, 0.8), _MANY, np.linspace(-3, 3, 21), 0, 0.5)
_ROOUNFOLD = Example(
    stats.norm(0, 2), 10_000, stats.cauchy(0.3, 1.25), _MANY, np.linspace(-10, 10, 41), -2.5, 0.2, _sloping
)
_RESONANCE = _tabulated(
    lambda m: stats.cauchy.pdf(m, 91.2, 1.25) + 0.15 * stats.expon.pdf(m, 60, 20), 60, 120
)
_STEP = _tabulated(lambda x: 1 + 0.6 * (x > 4.3), -2, 12)
EXAMPLES = {
    "pyunfold": Example(_NORMAL, _MANY, _NORMAL, _MANY, np.linspace(-3, 3, 21), 0.3, 0.5),
    "OmniFold": _OMNIFOLD,
    "RooUnfold": _ROOUNFOLD,
    "OmniFold, 6 bins": _OMNIFOLD._replace(edges=np.arange(-3.0, 4)),
    "RooUnfold, 8 bins": _ROOUNFOLD._replace(edges=np.arange(-4.0, 5)),
    "resonance": Example(_RESONANCE, 20_000, stats.uniform(60, 60), _MANY, np.arange(70.0, 111, 2), -0.3, 2),
    "step": Example(_STEP, 50_000, stats.uniform(-2, 14), _MANY, np.linspace(0, 10, 21), 0, 0.5),
    "falling": Example(
        stats.pareto(2.5, 0, 10),
        _MANY,
        stats.pareto(1.5, 0, 10),
        _MANY,
        np.geomspace(15, 300, 16),
        0,
        lambda x: 0.15 * x,
    ),
}


def from_events(example, data, simulation):
    variable = {"generated": "true", "measured": "x", "edges": example.edges.tolist()}
    estimates = BasisUnfolding(variables=[variable], accepted="seen").fit(data, simulation).estimates_
    return estimates.values[:, 0], estimates.total_errors[:, 0]


def from_histograms(example, data, simulation):
    counts, response, generated = example.histograms(data, simulation)
    estimates = BasisUnfolding.of_histograms(
        histogram=counts,
        response=response,
        response_rows="measured",
        generated=generated,
        edges=example.edges,
    ).estimates_
    return estimates.values[:, 0], estimates.total_errors[:, 0]


def _pyunfold(example, data, simulation, flat=True):
    from pyunfold import iterative_unfold

    counts, response, generated = example.histograms(data, simulation)
    accepted, generated = response.sum(axis=0), np.maximum(generated, 1)
    result = iterative_unfold(
        *(counts, np.sqrt(counts), response / generated, np.sqrt(response) / generated),
        *(accepted / generated, np.sqrt(accepted) / generated),
        prior=None if flat else generated / generated.sum(),
    )
    return result["unfolded"][1:-1], np.hypot(result["stat_err"], result["sys_err"])[1:-1]


METHODS = {
    "densemble, events": from_events,
    "densemble, matrix": from_histograms,
    "pyunfold": _pyunfold,
    "pyunfold, simulation's prior": lambda *samples: _pyunfold(*samples, flat=False),
}


def compare(name, methods, repetitions):
    example, timings = EXAMPLES[name], {method: [] for method in methods}
    for index in range(repetitions):
        samples = example.samples(named_rng(2, name, index))
        for method, taken in timings.items():
            taken.append(time_call(lambda m=method, s=samples: METHODS[m](example, *s)))
    for method, taken in timings.items():
        values, errors = np.transpose([timing.result for timing in taken], (1, 0, 2))
        misses = values - example.yields
        pulls = np.abs(misses / np.maximum(errors, 1e-9))[:, example.yields >= 5]
        yield {
            "example": name,
            "method": method,
            "RMS error": np.sqrt(np.mean(misses**2)),
            "RMS over √yield": np.sqrt(np.mean(misses**2 / np.maximum(example.yields, 1))),
            "within 1 (%)": 100 * np.mean(pulls < 1),
            "within 1.96 (%)": 100 * np.mean(pulls < 1.96),
            "worst cell (%)": 100 * np.mean(pulls < 1.96, axis=0).min(),
            "CPU ms": 1000 * np.median([timing.cpu for timing in taken]),
        }


@one_thread()
def run():
    return [
        row for index, name in enumerate(EXAMPLES) for row in compare(name, METHODS, 200 if index < 3 else 50)
    ]
