"""Find each pixel's gain from the tracks that cross it (compare Rankin and others, arXiv:2303.08472).

Charge clouds are wider than a pixel, so a pixel's logarithm of charge less its neighbours' mean has the same
average everywhere. Where it has not, the gains differ, and a Wiener filter finds them.
"""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import LinearOperator, cg

from densemble.compiled import compiled
from densemble.polarimetry.detector.shapes import RING
from densemble.tracks.batch import Tracks
from densemble.tracks.lattice import COLUMNS, ROWS

# With fewer crossings, a pixel's correction would mostly smooth the very tracks that it came from.
_FEWEST_CROSSINGS = 8
_ONE_CROSSING, _BEST_AVERAGE = 0.2, 0.012  # errors of a pixel's curvature
# Smoothing widths in pixels. The lighting must be even between the two, or the source's image would be
# taken for gains, and with it the polarization of a narrow beam.
_NEAR, _FAR, _MOST_UNEVEN = 2.0, 5.0, 0.25


def curvature_sums(clusters: Tracks) -> np.ndarray:
    """For each pixel: how often it and its neighbours were all lit, and the sum of its curvatures then."""
    return _sums(clusters.offsets, clusters.column, clusters.row, clusters.charge)


def pixel_gains(sums: Iterable[np.ndarray], spread: float) -> np.ndarray | None:
    """By row and column, for gains whose logarithms scatter by `spread`. None if too few tracks overlap."""
    count, total = sum(sums, np.zeros((2, ROWS, COLUMNS)))
    near, far = (ndimage.gaussian_filter(count, width) for width in (_NEAR, _FAR))
    usable = (
        (far >= _FEWEST_CROSSINGS)
        & (np.abs(near - far) < _MOST_UNEVEN * far + 2 * np.sqrt(far))
        & (count > 0)
    )
    if count[usable].sum() <= 0.5 * count.sum():
        return None
    curvature = total / np.maximum(count, 1)
    level = ndimage.gaussian_filter(curvature * usable, _FAR) / np.maximum(
        ndimage.gaussian_filter(1.0 * usable, _FAR), 1e-9
    )
    weights = (usable / (_ONE_CROSSING**2 / np.maximum(count, 1) + _BEST_AVERAGE**2)).ravel()
    bend = _curvature_matrix()
    normal = LinearOperator(bend.shape, lambda gains: bend @ (weights * (bend @ gains)) + gains / spread**2)
    logarithms = cg(normal, bend @ (weights * (curvature - level).ravel()), rtol=1e-4, maxiter=300)[0]
    return np.exp(logarithms).reshape(ROWS, COLUMNS).astype(np.float32)


def _curvature_matrix() -> sparse.csr_array:
    """From every pixel's value to that less its neighbours' mean. It is symmetric."""
    row, column = np.divmod(np.arange(ROWS * COLUMNS), COLUMNS)
    near_row, near_column = row + RING[:, :1], column + RING[:, 1 + (row & 1)]
    inside = (near_row >= 0) & (near_row < ROWS) & (near_column >= 0) & (near_column < COLUMNS)
    places = np.nonzero(inside)[1], (near_row * COLUMNS + near_column)[inside]
    return sparse.eye_array(len(row), format="csr") - sparse.csr_array((np.full(inside.sum(), 1 / 6), places))


@compiled(fastmath=True)
def _sums(offsets: np.ndarray, column: np.ndarray, row: np.ndarray, charge: np.ndarray) -> np.ndarray:
    sums, image = np.zeros((2, ROWS, COLUMNS)), np.zeros((ROWS + 2, COLUMNS + 2), np.float32)
    logarithms = np.log(np.arange(1, 2**15 + 1)).astype(np.float32)
    for track in range(len(offsets) - 1):
        pixels = range(offsets[track], offsets[track + 1])
        for i in pixels:
            image[row[i] + 1, column[i] + 1] = logarithms[charge[i] - 1]
        for i in pixels:
            least = own = image[row[i] + 1, column[i] + 1]
            ring = 0.0
            for step in range(6):
                near = image[row[i] + 1 + RING[step, 0], column[i] + 1 + RING[step, 1 + (row[i] & 1)]]
                least, ring = min(least, near), ring + near
            if least > 0:
                sums[0, row[i], column[i]] += 1
                sums[1, row[i], column[i]] += own - ring / 6
        for i in pixels:
            image[row[i] + 1, column[i] + 1] = 0
    return sums
