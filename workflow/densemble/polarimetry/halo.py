"""A track's halo: how differently its faint rim and its bright core are elongated.

A source's polarization hardly changes this, but a fault of the readout that depends on a pixel's charge does.
Such a fault misleads the network and the moment analysis differently, and `mission_correction` needs to know
by how much.
"""

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.batch import Tracks
from densemble.tracks.lattice import PITCH, ROW_PITCH

# Ways to weight a pixel by its charge over the cluster's threshold, each with the factor of its ellipticity.
# The factors are fitted to the tuning faults of `python -m benchmarks polarization_spurious`, so that the
# halo is the false Q + iU that the network sees beyond what the moments' correction accounts for.
_WEIGHTINGS = (
    (np.ones_like, -4.4),
    (lambda charge: np.minimum(charge, 5), 12.9),
    (np.log, -13.1),
    (np.sqrt, 6.4),
    (np.square, -1.55),
)


def measure_halos(clusters: Tracks, threshold: int) -> np.ndarray:
    """One Q + iU for each cluster, in the detector's frame. It is 0 for an empty one."""
    charges = np.arange(int(clusters.charge.max(initial=0)) + 1).clip(1) / max(threshold, 1)
    weights = np.column_stack([weighting(charges) for weighting, _ in _WEIGHTINGS])
    shapes = ellipticities(clusters.offsets, clusters.column, clusters.row, clusters.charge, weights)
    return (shapes * [factor for _, factor in _WEIGHTINGS]).sum(axis=1).astype(np.complex64)


@compiled(fastmath=True)
def ellipticities(
    offsets: np.ndarray, column: np.ndarray, row: np.ndarray, charge: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Σ g z² / Σ g |z|² for each track and each column g of `weights`, which has a row for every charge.

    z is a pixel's x + iy from the centre that these weights give.
    """
    shapes = np.zeros((len(offsets) - 1, weights.shape[1]), np.complex128)
    for track in range(len(shapes)):
        first = offsets[track]
        for kind in range(weights.shape[1]):
            total, size, centre, elongation = 0.0, 0.0, 0j, 0j
            for pixel in range(first, offsets[track + 1]):
                across = column[pixel] - column[first] - 0.5 * (row[pixel] & 1)
                z = complex(PITCH * across, ROW_PITCH * (row[first] - row[pixel]))
                weight = weights[charge[pixel], kind]
                total, size = total + weight, size + weight * (z.real**2 + z.imag**2)
                centre, elongation = centre + weight * z, elongation + weight * z * z
            spread = total * size - (centre.real**2 + centre.imag**2)
            if spread > 1e-9 * total * size:
                shapes[track, kind] = (total * elongation - centre * centre) / spread
    return shapes
