"""Simulate many detectors, and regress their tracks' shapes on charge and settings."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import qmc

from densemble.parallel import ordered_map
from densemble.polarimetry.detector import atlas
from densemble.polarimetry.detector.atlas import Atlas, Axis
from densemble.polarimetry.detector.shapes import measure_shapes
from densemble.statistics.seeds import named_rng, named_seed
from densemble.tracks.lattice import in_gas
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate

_DETECTORS = 256
_ROWS_AT_ONCE = 20_000
_RIDGE = 0.3  # in tracks: holds the terms that no track informs
_PEAK = 0.3  # the half-width in x that holds a line's peak
_COVARIANCE_NODES = 6


def build_atlas(
    detector: Detector,
    axes: Sequence[Axis],
    energies: tuple[float, float],
    threshold: float,
    events: int,
    seed: int,
    threads: int | None = None,
) -> Atlas:
    """`events` tracks, with equal numbers in each octave of `energies`, in detectors that fill the axes."""
    # A little beyond each axis, since a polynomial is least sure at the ends of its data.
    places = 1.1 * (2 * qmc.Sobol(len(axes), rng=named_rng(seed, "atlas")).random(_DETECTORS) - 1)

    def run(index: int) -> np.ndarray:
        values = {axis.name: axis.value(at) for axis, at in zip(axes, places[index], strict=True)}
        varied = atlas.with_settings(detector, values | {"chip": index})
        # As the simulator's limits left them.
        values = varied.model_dump() | {"gain": detector.gain * varied.relative_gain / detector.relative_gain}
        place = [axis.coordinate(values[axis.name]) for axis in axes]
        source, count = Source(power_law=1, band=energies), -(-events // _DETECTORS)
        rows = []
        for tracks in simulate(source, varied, count, named_seed(seed, "atlas", index), threads=1):
            truth = tracks.events["true_energy"], in_gas(tracks.events["true_z"])
            rows.append(
                np.column_stack(
                    [*truth, np.tile(place, (len(tracks), 1)), *measure_shapes(tracks, threshold)]
                )
            )
        return np.vstack(rows)

    table = np.vstack(list(ordered_map(run, range(_DETECTORS), threads)))
    table = table[np.isfinite(table).all(axis=1)]
    energy, gas, x = table[:, 0], table[:, 1] > 0, table[:, 2 + len(axes)]
    coordinates, shapes = table[:, 2 : 2 + len(axes)], table[:, 3 + len(axes) :]

    by_energy, yields = atlas.energy_design(energy, energies, coordinates), x - np.log(energy)
    peak = gas
    for _ in range(3):
        charge_terms = _regress(by_energy.__getitem__, yields, peak)
        excess = yields - by_energy @ charge_terms
        peak = gas & (np.abs(excess) < _PEAK)
    usual = x - excess
    charges = (float(np.quantile(usual, 0.01)) - 0.1, float(np.quantile(usual, 0.99)) + 0.1)

    basis = atlas.polynomials(x, charges, 4)
    inside = (x >= charges[0]) & (x < charges[1])
    centre_terms = _regress(basis.__getitem__, shapes, inside & gas)
    # A Gaussian's mean logarithm of |deviation| lies 0.635 below that of its standard deviation.
    deviations = np.log(np.abs(shapes - basis @ centre_terms) + 1e-6) + 0.635
    spread_terms = _regress(basis.__getitem__, deviations, inside & gas)
    known, features = atlas.bounded_features(x, shapes, charges, centre_terms, spread_terms)
    x, usual, gas, coordinates = x[known], usual[known], gas[known], coordinates[known]

    def design(rows: np.ndarray) -> np.ndarray:
        return atlas.design(x[rows], charges, atlas.excess_terms((x - usual)[rows]), coordinates[rows])

    size = len(atlas.cell_centres(charges))
    cell = (~gas * size + atlas.cell_of(usual, charges)) * size + atlas.cell_of(x, charges)
    terms = np.stack([_regress(design, features, part) for part in (gas, ~gas)])
    some = np.arange(0, len(x), len(x) // (5 * _ROWS_AT_ONCE) + 1)
    residuals = features[some] - design(some) @ terms[0]
    covariances = [
        np.cov(residuals.T, aweights=shares + 1e-3)
        for shares in atlas.hats(x[some], charges, _COVARIANCE_NODES).T
    ]
    return Atlas(
        detector=detector,
        axes=tuple(axes),
        threshold=threshold,
        energies=energies,
        charge_terms=charge_terms,
        charges=charges,
        centre_terms=centre_terms,
        spread_terms=spread_terms,
        counts=np.bincount(cell, minlength=2 * size**2).reshape(2, size, size),
        terms=terms.round(6),
        covariances=np.round(covariances, 6),
    )


def _regress(
    design: Callable[[np.ndarray], np.ndarray], values: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Least squares on the chosen rows, making the design a piece at a time."""
    rows = np.flatnonzero(chosen)
    width = design(np.arange(1)).shape[1]
    products, sums = _RIDGE * np.eye(width), np.zeros((width, *values.shape[1:]))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        piece = design(some := rows[first : first + _ROWS_AT_ONCE])
        products += piece.T @ piece
        sums += piece.T @ values[some]
    return np.linalg.solve(products, sums)
