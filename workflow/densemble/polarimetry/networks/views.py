"""A view is a track turned or mirrored by one of the lattice's symmetries, as a network sees it."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.batch import Tracks
from densemble.tracks.lattice import PITCH, X_ORIGIN, Y_ORIGIN

_SIXTH_TURN = np.array([[0, -1], [1, 1]])
_MIRROR = np.array([[1, 1], [0, -1]])
AXIAL = np.array(
    [np.linalg.matrix_power(_SIXTH_TURN, k % 6) @ np.linalg.matrix_power(_MIRROR, k // 6) for k in range(12)]
)
"""The symmetries, on axial coordinates: numbered as in `tracks.lattice`."""
BASIS = np.array([[1, 0.5], [0, np.sqrt(0.75)]])
"""From axial coordinates to x and y, in pixels."""
_SIXTH_TURNS = np.exp(1j * np.pi / 3 * np.arange(12))


@dataclass(frozen=True)
class Views:
    """Sorted by track; each track has at least one."""

    track: np.ndarray
    symmetry: np.ndarray
    tilt: np.ndarray
    """exp(iδ), where the view's frame is turned by δ from the lattice's."""

    def __len__(self) -> int:
        return len(self.track)

    def turn(self, vectors: np.ndarray, order: int = 1) -> np.ndarray:
        """From x + iy for each track, in the detector's frame, to one for each view. Axes have order 2."""
        vectors = vectors[self.track]
        return np.where(self.symmetry >= 6, vectors.conj(), vectors) * self._rotation**order

    def turn_back(self, vectors: np.ndarray, order: int = 1) -> np.ndarray:
        vectors = vectors * self._rotation.conj() ** order
        return np.where(self.symmetry >= 6, vectors.conj(), vectors)

    @property
    def _rotation(self) -> np.ndarray:
        return _SIXTH_TURNS[self.symmetry] * self.tilt.conj()

    def mean(self, values: np.ndarray) -> np.ndarray:
        """From a row a view to a row a track."""
        if len(self) == self.track[-1] + 1:
            return values.astype(np.float64)
        counts = np.bincount(self.track)
        return np.stack([np.bincount(self.track, column) / counts for column in values.T], axis=1)


def fixed_views(tracks: int, symmetries: tuple[int, ...]) -> Views:
    track = np.repeat(np.arange(tracks), len(symmetries))
    return Views(track, np.tile(symmetries, tracks), np.ones(len(track), complex))


def canonical_views(clusters: Tracks, every_tie: bool, along_axis: bool) -> Views:
    """Turn each track's axis into the 30° wedge about the diagonal x = −y, with its skew pointing one way.

    The choice is made on integer moments, so a track and its turned copy get the very same views. A symmetric
    track has several, and only the mean over all of them is equivariant. `along_axis` then tilts the frame
    until the axis lies on that diagonal.
    """
    chosen, tilts = _canonical(clusters.offsets, clusters.column, clusters.row, clusters.charge)
    track, symmetry = np.nonzero(chosen) if every_tie else (np.arange(len(chosen)), chosen.argmax(axis=1))
    return Views(track, symmetry, tilts[track] if along_axis else np.ones(len(track), complex))


@compiled(inline="always")
def axial(column: int, row: int, symmetry: int) -> tuple[int, int]:
    a, b = np.int64(column) + (np.int64(row) >> 1), -np.int64(row)
    turn = AXIAL[symmetry]
    return turn[0, 0] * a + turn[0, 1] * b, turn[1, 0] * a + turn[1, 1] * b


@compiled()
def _canonical(
    offsets: np.ndarray, column: np.ndarray, row: np.ndarray, charge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    chosen, tilts = np.zeros((len(offsets) - 1, 12), np.bool_), np.ones(len(offsets) - 1, np.complex128)
    for track in range(len(chosen)):
        origin_a, origin_b = axial(column[offsets[track]], row[offsets[track]], 0)
        n = sa = sb = saa = sab = sbb = saaa = saab = sabb = sbbb = 0
        for pixel in range(offsets[track], offsets[track + 1]):
            a, b = axial(column[pixel], row[pixel], 0)
            a, b, q = a - origin_a, b - origin_b, charge[pixel]
            n, sa, sb = n + q, sa + q * a, sb + q * b
            saa, sab, sbb = saa + q * a * a, sab + q * a * b, sbb + q * b * b
            saaa, saab = saaa + q * a * a * a, saab + q * a * a * b
            sabb, sbbb = sabb + q * a * b * b, sbbb + q * b * b * b
        # Central moments times a power of n. A giant track's would wrap around alike in every frame.
        vaa, vab, vbb = n * saa - sa * sa, n * sab - sa * sb, n * sbb - sb * sb
        for symmetry in range(12):
            (i, j), (k, m) = AXIAL[symmetry, 0], AXIAL[symmetry, 1]
            first = i * i * vaa + 2 * i * j * vab + j * j * vbb
            second = k * k * vaa + 2 * k * m * vab + m * m * vbb
            third = (i + k) * (i + k) * vaa + 2 * (i + k) * (j + m) * vab + (j + m) * (j + m) * vbb
            mean = i * sa + j * sb
            cubes = i * i * i * saaa + 3 * i * i * j * saab + 3 * i * j * j * sabb + j * j * j * sbbb
            skew = n * n * cubes - 3 * mean * first - mean * mean * mean
            chosen[track, symmetry] = first >= second >= third and skew >= 0
            if chosen[track, symmetry] and first > third:
                # The cosine and sine of twice the axis's angle from the diagonal, times one factor.
                doubled = math.sqrt(3) * (first - third) + 1j * (first + third - 2 * second)
                tilts[track] = cmath.sqrt(doubled / abs(doubled))
    return chosen, tilts


def charge_centres(clusters: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's charge, and its centre (x, y) in mm: the origin of every view."""
    total, a, b = _sums(clusters.offsets, clusters.column, clusters.row, clusters.charge)
    with np.errstate(invalid="ignore"):  # an empty event has no centre
        x, y = (a + BASIS[0, 1] * b) / total, BASIS[1, 1] * b / total
    return total, np.stack([X_ORIGIN + PITCH * x, Y_ORIGIN + PITCH * y], axis=1)


@compiled()
def _sums(offsets: np.ndarray, column: np.ndarray, row: np.ndarray, charge: np.ndarray) -> np.ndarray:
    sums = np.zeros((3, len(offsets) - 1))
    for track in range(len(offsets) - 1):
        total = sum_a = sum_b = 0
        for pixel in range(offsets[track], offsets[track + 1]):
            a, b = axial(column[pixel], row[pixel], 0)
            total, sum_a, sum_b = total + charge[pixel], sum_a + charge[pixel] * a, sum_b + charge[pixel] * b
        sums[0, track], sums[1, track], sums[2, track] = total, sum_a, sum_b
    return sums
