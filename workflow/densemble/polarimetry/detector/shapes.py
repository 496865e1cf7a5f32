"""Measures of a track's shape that ignore its direction, so that a source's polarization cannot move them.

Pixels fade in above a threshold instead of switching on, which keeps each measure smooth in the gain.
"""

import math

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.batch import Tracks
from densemble.tracks.clusters import main_clusters
from densemble.tracks.lattice import COLUMNS, ROWS

SHAPES = (
    *("pixel count", "length", "width", "skew", "kurtosis", "peak", "area"),
    *("curvature", "lumpiness", "graininess", "noisiness", "roughness"),
)
# A pixel's neighbours in order round it: steps of row, and of column from an even and from an odd row.
RING = np.array([(0, 1, 1), (-1, 1, 0), (-1, 0, -1), (0, -1, -1), (1, 0, -1), (1, 1, 0)])
_FADE = 0.5  # of the threshold
# Stands in for a track's own roughness where it has almost no inner pixels, and keeps logarithms finite.
_FEW_PIXELS, _SMOOTHEST = 0.05, 2e-3


def measure_shapes(tracks: Tracks, threshold: float, gain: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Each track's logarithm of charge, and a row of SHAPES, after dividing its charges by `gain`.

    Both are NaN where there is no cluster above `threshold`.
    """
    clusters = main_clusters(tracks, threshold * gain)
    values = _measure(clusters.offsets, clusters.column, clusters.row, clusters.charge, threshold * gain)
    return values[:, 0] - math.log(gain), values[:, 1:]


@compiled(fastmath={"contract", "reassoc", "arcp", "afn"})
def _measure(
    offsets: np.ndarray, column: np.ndarray, row: np.ndarray, charge: np.ndarray, threshold: float
) -> np.ndarray:
    values = np.full((len(offsets) - 1, 1 + len(SHAPES)), np.nan)
    # With a dark border of two pixels: the logarithm of charge, its curvature, and the weights of each.
    image = np.zeros((ROWS + 4, COLUMNS + 4, 4), np.float32)
    logarithms = np.log(np.arange(1, 2**15 + 1)).astype(np.float32)
    for track in range(len(values)):
        own = slice(offsets[track], offsets[track + 1])
        columns, rows, charges = column[own], row[own], charge[own]
        if len(charges):
            for i in range(len(charges)):
                image[rows[i] + 2, columns[i] + 2, 0] = logarithms[charges[i] - 1]
                image[rows[i] + 2, columns[i] + 2, 1] = charges[i] / threshold - 1
            _outline(columns, rows, charges, threshold, values[track, :8])
            _texture(columns, rows, image, values[track, 8:])
            for i in range(len(charges)):
                for layer in range(4):
                    image[rows[i] + 2, columns[i] + 2, layer] = 0
    return values


@compiled(fastmath=True)
def _outline(
    column: np.ndarray, row: np.ndarray, charge: np.ndarray, threshold: float, values: np.ndarray
) -> None:
    count = total = squares = peak = 0.0
    centre = 0j
    for i in range(len(charge)):
        lit = min((charge[i] / threshold - 1) / _FADE, 1.0)
        q = lit * charge[i]
        count, total, squares, peak = count + lit, total + q, squares + q * q, max(peak, q)
        centre += q * _place(column[i], row[i])
    centre /= total
    size = fourth = 0.0
    stretch = skew = 0j
    for i in range(len(charge)):
        q = min((charge[i] / threshold - 1) / _FADE, 1.0) * charge[i] / total
        place = _place(column[i], row[i]) - centre
        squared = place.real**2 + place.imag**2
        size, fourth = size + q * squared, fourth + q * squared**2
        stretch, skew = stretch + q * place * place, skew + q * squared * place
    size += 0.01
    values[0], values[1] = math.log(total), math.log(count)
    values[2], values[3] = 0.5 * math.log(size + abs(stretch)), 0.5 * math.log(size - abs(stretch))
    values[4], values[5] = math.sqrt(abs(skew) / size**1.5), math.log(fourth / size**2 + 0.01)
    values[6], values[7] = math.log(peak / total), math.log(total**2 / squares)


@compiled(inline="always")
def _place(column: int, row: int) -> complex:
    return complex(column - 0.5 * (row & 1), math.sqrt(0.75) * row)


@compiled(fastmath=True)
def _texture(column: np.ndarray, row: np.ndarray, image: np.ndarray, values: np.ndarray) -> None:
    """From the pixels whose six neighbours are lit.

    A smooth cloud's logarithm has one curvature and no threefold part. Few electrons make it lumpy, noise
    disturbs its faint pixels, and uneven pixel gains make neighbouring curvatures differ.
    """
    inner = curvature = squares = bright = grain = faint = noise = 0.0
    for i in range(len(row)):
        y, x = row[i] + 2, column[i] + 2
        least, ring, threefold = image[y, x, 1], 0.0, 0.0
        for step in range(6):
            near_y, near_x = y + RING[step, 0], x + RING[step, 1 + (y & 1)]
            least = min(least, image[near_y, near_x, 1])
            ring, threefold = ring + image[near_y, near_x, 0], image[near_y, near_x, 0] - threefold
        if least > 0:
            bend, weight = image[y, x, 0] - ring / 6, min(least / _FADE, 1.0)
            image[y, x, 2], image[y, x, 3] = bend, weight
            inner, curvature, squares = inner + weight, curvature + weight * bend, squares + weight * bend**2
            high, low = least * least, weight / (1 + least) ** 3
            bright, grain = bright + high, grain + high * threefold**2 / 6
            faint, noise = faint + low, noise + low * threefold**2 / 6
    pairs = rough = 0.0
    for i in range(len(row)):
        y, x = row[i] + 2, column[i] + 2
        if image[y, x, 3]:
            for step in range(3):
                near_y, near_x = y + RING[step, 0], x + RING[step, 1 + (y & 1)]
                weight = image[y, x, 3] * image[near_y, near_x, 3]
                pairs, rough = (
                    pairs + weight,
                    rough + weight * (image[y, x, 2] - image[near_y, near_x, 2]) ** 2,
                )
    values[0] = curvature / (inner + _FEW_PIXELS)
    values[1] = math.log(max(squares / (inner + _FEW_PIXELS) - values[0] ** 2, 0) + _SMOOTHEST)
    values[2] = math.log(grain / (bright + _FEW_PIXELS) + _SMOOTHEST)
    values[3] = math.log(noise / (faint + _FEW_PIXELS) + _SMOOTHEST)
    values[4] = math.log(rough / (pairs + _FEW_PIXELS) + _SMOOTHEST)
