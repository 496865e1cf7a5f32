"""Lit pixels and their neighbours, as the hexagonal network takes them.

Pixels come in tiles that each belong to one view, so sums over a track are mostly plain dense sums.
Unused places in a tile are dark: all zero. The last owned place is always dark, and stands for a missing
neighbour. Faint pixels follow in tiles without an owner: only the first layer sees them, as neighbours.
"""

import math

import numpy as np
import torch

from densemble.compiled import compiled
from densemble.ensemble.devices import Batch
from densemble.polarimetry.networks.interface import CHARGE_UNIT, LENGTH_UNIT
from densemble.polarimetry.networks.views import BASIS, Views, axial
from densemble.tracks.batch import Tracks

TILE = 8
PIXEL_FEATURES = 8  # lit, x, y, charge, its root, and along, across and radius in the track's own widths
TRACK_FEATURES = 8
TAPS = np.array([(-1, 0), (0, -1), (1, -1), (0, 0), (-1, 1), (0, 1), (1, 0)])
"""A pixel and its neighbours. Reversing the order gives each one's opposite."""


def hexagonal_inputs(
    clusters: Tracks, views: Views, faint_share: float, gpu: bool, spare_views: bool
) -> Batch:
    limits, bright = _bright_pixels(clusters.offsets, clusters.charge, faint_share)
    tiles_each = -(-bright[views.track] // TILE)
    first_tile = np.concatenate([[0], np.cumsum(tiles_each)])
    used, faint = int(first_tile[-1]), -(-int((clusters.pixels - bright)[views.track].sum()) // TILE)
    tiles = _round_up(used + 1, 4) if gpu else used + 1
    faint = _round_up(max(faint, tiles), 1) if gpu and faint else faint
    rows = _round_up(len(views), 3) if spare_views else len(views)
    # Pinned memory is recycled; fresh pages would cost more than filling them.
    pixels = torch.empty((tiles + faint) * TILE, PIXEL_FEATURES, dtype=torch.float32, pin_memory=gpu)
    taps = torch.empty(tiles * TILE, len(TAPS), dtype=torch.int32, pin_memory=gpu)
    summary = torch.empty(rows, TRACK_FEATURES, dtype=torch.float32, pin_memory=gpu)
    _fill(
        (clusters.offsets, clusters.column, clusters.row, clusters.charge, limits),
        (views.track, views.symmetry, views.tilt),
        first_tile * TILE,
        (pixels.numpy(), taps.numpy(), summary.numpy()),
    )
    # Spare tiles add nothing to their owners; spreading them keeps a GPU's atomic additions apart.
    owner = np.concatenate([np.repeat(np.arange(len(views)), tiles_each), np.arange(tiles - used) % rows])
    return {
        "pixels": pixels.view(tiles + faint, TILE, -1),
        "taps": taps.view(-1),
        "owner": torch.from_numpy(owner),
        "summary": summary,
    }


def _round_up(count: int, significant_bits: int) -> int:
    step = 1 << max(count.bit_length() - significant_bits, 0)
    return -(-count // step) * step


@compiled()
def _bright_pixels(
    offsets: np.ndarray, charge: np.ndarray, faint_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each track, the charge up to which a pixel is faint, and how many are brighter."""
    limits, counts = np.empty(len(offsets) - 1, np.int16), np.zeros(len(offsets) - 1, np.int64)
    for track in range(len(limits)):
        own = charge[offsets[track] : offsets[track + 1]]
        limit = limits[track] = np.int16(faint_share * own.sum() / len(own))
        for value in own:
            counts[track] += value > limit
    return limits, counts


@compiled(fastmath=True)
def _fill(
    clusters: tuple[np.ndarray, ...],
    views: tuple[np.ndarray, ...],
    starts: np.ndarray,
    outputs: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    offsets, column, row, charge, limits = clusters
    (tracks, symmetries, tilts), (pixels, taps, summary) = views, outputs
    pixels.fill(0)
    dark, next_faint = len(taps) - 1, len(taps)
    taps.fill(dark)
    summary.fill(0)
    places = np.empty((np.max(np.diff(offsets)), 3), np.int64)  # a, b and the row in `pixels`
    grid = np.empty(0, np.int32)
    for view in range(len(tracks)):
        first, count = offsets[tracks[view]], offsets[tracks[view] + 1] - offsets[tracks[view]]
        low_a = low_b = 1 << 30
        high_a = high_b = -(1 << 30)
        for i in range(count):
            a, b = axial(column[first + i], row[first + i], symmetries[view])
            places[i, 0], places[i, 1] = a, b
            low_a, low_b, high_a, high_b = min(low_a, a), min(low_b, b), max(high_a, a), max(high_b, b)
        stride = high_b - low_b + 3
        cells = (high_a - low_a + 3) * stride
        if cells > len(grid):
            grid = np.empty(2 * cells, np.int32)
        grid[:cells] = dark
        next_bright = starts[view]
        for i in range(count):
            places[i, 0] -= low_a - 1
            places[i, 1] -= low_b - 1
            bright = charge[first + i] > limits[tracks[view]]
            places[i, 2] = grid[places[i, 0] * stride + places[i, 1]] = next_bright if bright else next_faint
            next_bright, next_faint = next_bright + bright, next_faint + 1 - bright
        for i in range(count):
            if places[i, 2] < dark:
                for tap in range(len(TAPS)):
                    cell = (places[i, 0] + TAPS[tap, 0]) * stride + places[i, 1] + TAPS[tap, 1]
                    taps[np.uint64(places[i, 2]), tap] = grid[np.uint64(cell)]
        _describe(places, tilts[view], charge[first : first + count], pixels, summary[view])


@compiled(fastmath=True)
def _describe(
    places: np.ndarray, tilt: complex, charge: np.ndarray, pixels: np.ndarray, summary: np.ndarray
) -> None:
    total = sum_a = sum_b = 0
    for i in range(len(charge)):
        total, sum_a, sum_b = (
            total + charge[i],
            sum_a + charge[i] * places[i, 0],
            sum_b + charge[i] * places[i, 1],
        )
    xx = xy = yy = 0.0
    for i in range(len(charge)):
        pixel = pixels[np.uint64(places[i, 2])]
        a, b = places[i, 0] - sum_a / total, places[i, 1] - sum_b / total
        x, y = (a + BASIS[0, 1] * b) / LENGTH_UNIT, BASIS[1, 1] * b / LENGTH_UNIT
        x, y = x * tilt.real + y * tilt.imag, y * tilt.real - x * tilt.imag
        pixel[0], pixel[1], pixel[2] = 1, x, y
        pixel[3] = charge[i] / CHARGE_UNIT
        pixel[4] = math.sqrt(pixel[3])
        xx, xy, yy = xx + charge[i] * x * x, xy + charge[i] * x * y, yy + charge[i] * y * y
    # The small constant keeps a round or one-pixel-wide track finite and free of jumps.
    xx, xy, yy = xx / total + 0.01, xy / total, yy / total + 0.01
    along_width, across_width = math.sqrt(0.5 * (xx + yy) - xy), math.sqrt(0.5 * (xx + yy) + xy)
    along_skew = across_skew = 0.0
    for i in range(len(charge)):
        pixel = pixels[np.uint64(places[i, 2])]
        # The canonical wedge lies about the diagonal x = −y.
        along = (pixel[1] - pixel[2]) * (math.sqrt(0.5) / along_width)
        across = (pixel[1] + pixel[2]) * (math.sqrt(0.5) / across_width)
        pixel[5], pixel[6] = 0.7 * along, 0.7 * across
        pixel[7] = math.sqrt(along * along + across * across) - 1.7
        along_skew += charge[i] * along * along * along
        across_skew += charge[i] * along * along * across
    summary[0], summary[1] = math.log(total / (24 * CHARGE_UNIT)), math.log(len(charge) / 70)
    summary[2], summary[3] = 2 * math.log(along_width / 0.6), 3 * math.log(across_width / 0.4)
    summary[4], summary[5] = 6 * (xx - yy) / (xx + yy), -4 * xy / (xx + yy) - 1
    summary[6], summary[7] = 2 * along_skew / total, 4 * across_skew / total
