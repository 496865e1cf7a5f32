"""Take the lattice's comb out of a network's angles.

Training tracks point every way alike, so predicted angles should too. Supervised learning hardly notices a
bias of a tenth of a degree, yet that piles angles up near the lattice's axes. By symmetry their density is
1 + Σ c_k cos 6kφ, and moving each angle to its place in that distribution makes it flat. The move is odd and
has a period of 60°, so it keeps the lattice's symmetries and cannot enter q or u.
"""

import cmath
from collections.abc import Sequence

import numpy as np

from densemble.compiled import compiled

# The c_k vary with a track's weight and charge, linearly between these nodes.
_WEIGHTS = np.array([0.0, 0.1, 0.25, 0.5, 0.9])
_LOG_CHARGES = np.log([4_000.0, 7_000.0, 12_000.0, 24_000.0])
_HARMONICS, _ROUNDS = 10, 4
COMB_SHAPE = (len(_WEIGHTS) * len(_LOG_CHARGES), _HARMONICS)
# A node is pulled towards no comb as strongly as by this many tracks.
_PRIOR_TRACKS = 100


def measure_comb(answers: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The c_k at each node, from batches of unpolarized tracks' posterior vectors (complex) and charges."""
    comb = np.zeros(COMB_SHAPE)
    # A sharp comb has harmonics beyond those kept, which leave a little after each round.
    for _ in range(_ROUNDS):
        products, sums = _PRIOR_TRACKS * np.eye(len(comb)), -_PRIOR_TRACKS * comb
        for vectors, charge in answers:
            shares, angles = (
                _all_shares(np.abs(vectors), np.log(charge)),
                np.angle(flattened(vectors, charge, comb)),
            )
            products += shares.T @ shares
            sums += shares.T @ (
                2 * np.cos(3 * np.outer(angles, np.arange(1, _HARMONICS + 1)).astype(np.float32))
            )
        comb = comb + np.linalg.solve(products, sums)
    return comb


def flattened(vectors: np.ndarray, charge: np.ndarray, comb: np.ndarray) -> np.ndarray:
    return _turned(vectors, _all_shares(np.abs(vectors), np.log(charge)) @ comb)


@compiled()
def _all_shares(weight: np.ndarray, log_charge: np.ndarray) -> np.ndarray:
    """Each track's share in each node, for interpolation."""
    shares = np.zeros((len(weight), len(_WEIGHTS), len(_LOG_CHARGES)))
    for track in range(len(weight)):
        row, down = _place(weight[track], _WEIGHTS)
        column, across = _place(log_charge[track], _LOG_CHARGES)
        for step, share in ((0, 1 - down), (1, down)):
            shares[track, row + step, column] = share * (1 - across)
            shares[track, row + step, column + 1] = share * across
    return shares.reshape(len(weight), -1)


@compiled(inline="always")
def _place(value: float, nodes: np.ndarray) -> tuple[int, float]:
    below = 0
    while below < len(nodes) - 2 and value > nodes[below + 1]:
        below += 1
    return below, min(max((value - nodes[below]) / (nodes[below + 1] - nodes[below]), 0.0), 1.0)


@compiled()
def _turned(vectors: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    turned = vectors.copy()
    for track, vector in enumerate(vectors):
        if abs(vector) > 0:
            sixfold = wave = (vector / abs(vector)) ** 3
            shift = 0.0
            for harmonic in range(_HARMONICS):
                shift += amplitudes[track, harmonic] * wave.imag / (6 * (harmonic + 1))
                wave *= sixfold
            turned[track] = vector * cmath.exp(2j * shift)
    return turned
