"""One spectrum's rows of the results table."""

import functools
import operator
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from densemble.polarimetry.merit.analytic import Merit
from densemble.polarimetry.merit.pools import pool_chunks
from densemble.polarimetry.merit.replicates import Replicates
from densemble.polarimetry.merit.settings import BASELINES, baseline
from densemble.polarimetry.merit.tuned import TunedMethod, merit_of
from densemble.statistics.sums import harmonic_sums
from densemble.storage.parquet import Columns

FALSE_ALARM = 0.01
"""The chance that one kind of test marks any cell of a table in which nothing is amiss."""
_MDP99 = 4.29


def spectrum_rows(
    methods: Sequence[TunedMethod],
    polarized: Path,
    unpolarized: Path,
    fits: Replicates,
    angle: float,
    cells: int,
) -> Columns:
    """`angle` is the polarized pool's, in radians, and `cells` counts the rows of the whole table."""
    merit = merit_of(methods, chain(pool_chunks(polarized), pool_chunks(unpolarized)))
    # χ² with two degrees of freedom, at Bonferroni's share of the false alarms.
    limit = 2 * np.log(cells / FALSE_ALARM)
    residual = _residual_columns(methods, unpolarized, limit)
    signal = _signal_columns(methods, polarized, merit.modulation * np.exp(2j * angle), limit)
    return {
        "method": np.array([method.name for method in methods]),
        **_bootstrap_columns(fits, residual["residual_significant"]),
        **_analytic_columns(methods, merit, fits.events),
        "lambda": np.array([method.exponent for method in methods], float),
        "cut": np.array([method.cut for method in methods], float),
        **residual,
        **signal,
        **_angle_columns(fits, angle, signal["polarized_mismatch"]),
    }


def _bootstrap_columns(fits: Replicates, biased: np.ndarray) -> Columns:
    signal = np.abs(fits.polarized)
    # Replicates scatter about their pool's own fluctuation, which is no part of a method's noise.
    fom = 100 * np.abs(fits.unpolarized - fits.unpolarized_pool) / signal
    spread = fom.std(axis=0, ddof=1)
    return {
        "fom": fom.mean(axis=0),
        "fom_error": spread / np.sqrt(len(fom)),
        "fom_68": fom.mean(axis=0) + spread,
        "fom_with_residual": np.where(biased, (100 * np.abs(fits.unpolarized) / signal).mean(axis=0), np.nan),
        "degree_100": signal.mean(axis=0),
    }


def _analytic_columns(methods: Sequence[TunedMethod], merit: Merit, events: int) -> Columns:
    columns = {"fom_analytic": merit.fom(events), "fom_analytic_error": merit.fom_error(events)}
    for name, weighting in BASELINES.items():
        ratio, error = merit.ratio_to(baseline(methods, weighting))
        columns |= {f"ratio_to_{name}": ratio, f"ratio_to_{name}_error": error}
    return columns | {
        "modulation": merit.modulation,
        "modulation_error": merit.modulation_error,
        "neff_over_n": merit.efficiency,
        "mdp99": _MDP99 * merit.noise(events),
    }


def _residual_columns(methods: Sequence[TunedMethod], unpolarized: Path, limit: float) -> Columns:
    vector, error = _modulation_vectors(methods, pool_chunks(unpolarized))
    return {
        "residual_q": vector.real,
        "residual_u": vector.imag,
        "residual": np.abs(vector),
        "residual_error": error,
        "residual_significant": np.abs(vector / error) ** 2 > limit,
    }


def _signal_columns(
    methods: Sequence[TunedMethod], polarized: Path, expected: np.ndarray, limit: float
) -> Columns:
    """Does the polarized pool show the modulation that the true angles promise, at the stated angle?"""
    vector, error = _modulation_vectors(methods, pool_chunks(polarized))
    return {
        "modulation_polarized": np.abs(vector),
        "modulation_polarized_error": error,
        "polarized_mismatch": np.abs((vector - expected) / error) ** 2 > limit,
    }


def _angle_columns(fits: Replicates, angle: float, mismatch: np.ndarray) -> Columns:
    # As for the degree, the pool's own offset counts only where it is significant.
    truth = np.exp(2j * angle)
    errors = np.angle(fits.polarized / np.where(mismatch, truth, fits.polarized_pool)) / 2
    return {
        "angle_rmse_deg": np.degrees(np.sqrt(np.mean(errors**2, axis=0))),
        "angle_offset_deg": np.degrees(np.angle(fits.polarized_pool[0] / truth) / 2),
    }


def _modulation_vectors(
    methods: Sequence[TunedMethod], chunks: Iterable[Columns]
) -> tuple[np.ndarray, np.ndarray]:
    """Each method's q + iu, and the error of one component where there is no modulation."""
    parts = ([harmonic_sums(method.phi(pool), method.weights(pool)) for method in methods] for pool in chunks)
    sums = functools.reduce(lambda total, part: list(map(operator.add, total, part)), parts)
    return np.array([complex(*s.mean) for s in sums]), np.sqrt([2 / s.effective_events for s in sums])
