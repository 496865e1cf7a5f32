"""200 bootstrap fits of 360,000 events on cells, against CasADi and Ipopt on the events themselves.

The plain fit builds its problem for each replicate, and its drawing is not counted.
"""

import casadi
import numpy as np

from benchmarks._timing import one_thread, time_call
from densemble.likelihood.polarization import Bootstrap, Events
from densemble.statistics.resampling import Resamples

CLOCK = "CPU seconds on one thread"
EVENTS, REPLICATES = 360_000, 200


def simulate(rng, events, stokes, exact):
    """Events that follow 1 + m·x, with weights or with lengths |m|."""
    phi = rng.uniform(-np.pi / 2, np.pi / 2, 3 * events)
    lengths = 0.95 * rng.beta(1.2, 1.6, len(phi)) if exact else np.ones(len(phi))
    height = 1 + lengths * (stokes[0] * np.cos(2 * phi) + stokes[1] * np.sin(2 * phi))
    kept = np.flatnonzero(2 * rng.random(len(phi)) < height)[:events]
    return Events(phi[kept], lengths=lengths[kept]) if exact else Events(phi[kept], rng.random(events))


def plain_fit(events, counts):
    """Stated as in the paper, but given only the events that were drawn, once each, with their counts."""
    drawn = counts > 0
    weights = (counts if events.weights is None else counts * events.weights)[drawn]
    lengths = 1.0 if events.lengths is None else events.lengths[drawn]
    a, b = (casadi.DM(lengths * wave(2 * events.phi[drawn])) for wave in (np.cos, np.sin))
    x = casadi.MX.sym("x", 2)
    objective = -casadi.dot(casadi.DM(weights / weights.sum()), casadi.log(1 + a * x[0] + b * x[1]))
    options = {"print_time": False, "show_eval_warnings": False, "ipopt.print_level": 0, "ipopt.sb": "yes"}
    solver = casadi.nlpsol("plain", "ipopt", {"x": x, "f": objective, "g": casadi.sumsqr(x)}, options)
    return solver(x0=0, ubg=1)["x"].full()[:, 0]


def on_cells(events, replicates):
    bootstrap = Bootstrap(Resamples(len(events.phi), range(replicates), seed=1))
    bootstrap.add([events])
    return bootstrap.fit(constrained=True)[0]


def compare(name, events):
    on_cells(events, 1)
    ours = time_call(lambda: on_cells(events, REPLICATES))
    # The peer is not charged for drawing its resamples.
    resamples = (Resamples(EVENTS, [index], seed=1).counts()[0] for index in range(REPLICATES))
    plain = [time_call(lambda counts=counts: plain_fit(events, counts)) for counts in resamples]
    seconds = sum(timing.cpu for timing in plain)
    return {
        "likelihood": name,
        "densemble (CPU s)": ours.cpu,
        "plain (CPU s)": seconds,
        "ratio": seconds / ours.cpu,
        "largest difference": np.abs(ours.result - [timing.result for timing in plain]).max(),
    }


@one_thread()
def run():
    rng = np.random.default_rng(0)
    return [
        compare("weighted", simulate(rng, EVENTS, (0.25, 0.43), exact=False)),
        compare("exact", simulate(rng, EVENTS, (0.25, 0.43), exact=True)),
    ]
