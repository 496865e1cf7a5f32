"""A toy spectrometer for semi-inclusive scattering in (x, y, z, p_T, φ), with a known truth."""

from collections.abc import Callable, Sequence

import numpy as np

from densemble.statistics.cells import Cells
from densemble.statistics.terms import Term, term_values
from densemble.unfolding.estimates import Estimates, derived

NAMES = ("x", "y", "z", "pt")
LOW, HIGH = np.array([0.02, 0.25, 0.17, 0.0]), np.array([0.42, 0.9, 0.85, 1.4])
# The Monte Carlo falls exponentially along each variable, by so many e-folds in all, and is flat in φ.
_FALL = np.array([3.0, 1.0, 2.0, 2.5])
_RESOLUTION = np.array([0.012, 0.02, 0.015, 0.015])
_CEILING = 2.5
_CHUNK = 1 << 18

Ratio = Callable[[np.ndarray, np.ndarray], np.ndarray]
Columns = dict[str, np.ndarray]


def nature(variables: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Truth over Monte Carlo: smooth and with a cos 3φ, so cells × (1, cos φ, cos 2φ) cannot hold it."""
    x, y, z, pt = ((variables - LOW) / (HIGH - LOW)).T
    rate = np.exp(0.45 * (z - 0.35) - 0.4 * (pt - 0.3) - 0.3 * (x - 0.3) + 0.2 * (y - 0.4) * (1 + z))
    first = -0.04 - 0.3 * pt * (0.4 + z) * (1 - 0.4 * y)
    second = 0.02 + 0.12 * pt * (1 - x) - 0.05 * z
    return rate * (1 + first * np.cos(phi) + second * np.cos(2 * phi) + 0.06 * pt * np.cos(3 * phi))


def simulate_monte_carlo(rng: np.random.Generator, events: int) -> Columns:
    """Every generated event: `NAME_true`, and `NAME` as measured, which is missing if it was rejected."""

    def chunk(size: int) -> Columns:
        variables, phi = _generate(rng, size)
        accepted, measured = _detect(rng, variables, phi)
        true = {f"{name}_true": values for name, values in _named(variables, phi).items()}
        return true | {name: np.where(accepted, values, np.nan) for name, values in measured.items()}

    return _in_chunks(chunk, events)


def simulate_data(rng: np.random.Generator, luminosity: float, ratio: Ratio = nature) -> Columns:
    """The accepted events of a run with the luminosity of so many generated Monte Carlo events."""

    def chunk(size: int) -> Columns:
        variables, phi = _generate(rng, size)
        kept = rng.random(size) * _CEILING < ratio(variables, phi)
        accepted, measured = _detect(rng, variables[kept], phi[kept])
        return {name: values[accepted] for name, values in measured.items()}

    return _in_chunks(chunk, rng.poisson(luminosity * _CEILING))


def true_totals(
    cells: Cells, order: Sequence[str], terms: Sequence[Term], luminosity: float, ratio: Ratio = nature
) -> np.ndarray:
    """The expected sums of 1, each term and each variable in cells on the variables `order`."""
    axes = [NAMES.index(name) for name in order]
    nodes, node_weights = np.polynomial.legendre.leggauss(6)
    grid = np.indices([len(nodes)] * len(NAMES)).reshape(len(NAMES), -1).T
    phi = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    unit, angle = np.repeat((nodes[grid] + 1) / 2, len(phi), axis=0), np.tile(phi, len(grid))
    weights = np.repeat(np.prod(node_weights[grid] / 2, axis=1), len(phi)) / len(phi)
    waves = term_values(terms, angle[:, None])
    totals = []
    for cell_low, cell_high in zip(*cells.boxes, strict=True):
        low, high = LOW.copy(), HIGH.copy()
        low[axes], high[axes] = np.maximum(cell_low, LOW[axes]), np.minimum(cell_high, HIGH[axes])
        variables = low + unit * (high - low)
        density = _FALL * np.exp(-_FALL * (variables - LOW) / (HIGH - LOW)) / -np.expm1(-_FALL) / (HIGH - LOW)
        expected = luminosity * weights * np.prod(density * (high - low), axis=1) * ratio(variables, angle)
        totals.append(expected @ np.column_stack([np.ones(len(angle)), waves, variables[:, axes]]))
    return np.array(totals)


def closure_table(estimates: Estimates, truth: np.ndarray, terms: int) -> Columns:
    """For each quantity, how far the cells are from their true totals' values, in units of their errors."""
    residuals = estimates.values - derived(truth, terms)
    statistical, total = residuals / estimates.errors, residuals / estimates.total_errors
    return {
        "quantity": np.array(estimates.names),
        "rms_pull_statistical": np.sqrt(np.mean(statistical**2, axis=0)),
        "rms_pull_total": np.sqrt(np.mean(total**2, axis=0)),
        "share_within_2_total": np.mean(np.abs(total) < 2, axis=0),
    }


def _generate(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    unit = -np.log1p(rng.random((size, len(NAMES))) * np.expm1(-_FALL)) / _FALL
    return LOW + unit * (HIGH - LOW), rng.uniform(0, 2 * np.pi, size)


def _detect(rng: np.random.Generator, variables: np.ndarray, phi: np.ndarray) -> tuple[np.ndarray, Columns]:
    x, y, z, pt = ((variables - LOW) / (HIGH - LOW)).T
    # A gap between the detector's halves and its outer edge make moments larger than nature's.
    losses = (0.08 + 0.3 * pt) * (1 - np.cos(2 * phi)) / 2 + (0.12 + 0.2 * pt * (1 - z)) * (
        1 - np.cos(phi)
    ) / 2
    accepted = rng.random(len(phi)) < (0.9223 - 0.08 * y + 0.04 * x) * (1 - losses)
    measured = variables + rng.standard_normal(variables.shape) * _RESOLUTION * (HIGH - LOW)
    # Radiated photons raise y and lower x and z, in a tail on one side.
    radiated = np.where(rng.random(len(phi)) < 0.1, rng.exponential(0.06, len(phi)), 0)
    measured *= np.exp(np.outer(radiated, [-1, 1, -1, 0]))
    smeared = phi + rng.standard_normal(len(phi)) * (0.05 + 0.25 * np.exp(-6 * pt))
    return accepted, _named(measured, smeared % (2 * np.pi))


def _named(variables: np.ndarray, phi: np.ndarray) -> Columns:
    columns = zip((*NAMES, "phi"), (*variables.T, phi), strict=True)
    return {name: values.astype(np.float32) for name, values in columns}


def _in_chunks(chunk: Callable[[int], Columns], events: int) -> Columns:
    chunks = [chunk(min(_CHUNK, events - start)) for start in range(0, events, _CHUNK)]
    return {name: np.concatenate([columns[name] for columns in chunks]) for name in chunks[0]}
