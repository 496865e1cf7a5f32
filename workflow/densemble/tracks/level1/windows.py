"""Between Level 1's rectangular windows, stored row by row, and lists of lit pixels.

Windows are arrays of shape (4, events): first and last column, first and last row.
"""

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.lattice import COLUMNS, ROWS


def window_sizes(windows: np.ndarray) -> np.ndarray:
    """The pixels in each window; 0 for one that is inverted or leaves the chip."""
    left, right, top, bottom = windows.astype(np.int64)
    valid = (left >= 0) & (left <= right) & (right < COLUMNS) & (top >= 0) & (top <= bottom) & (bottom < ROWS)
    return np.where(valid, (right - left + 1) * (bottom - top + 1), 0)


@compiled()
def lit_pixels(
    values: np.ndarray, edges: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, columns, rows and charges of the positive values.

    Event `i` has `values[edges[i]:edges[i + 1]]`, which is empty or fills a window on the chip.
    """
    total = 0
    for value in values:
        total += value > 0
    offsets = np.zeros(len(edges), np.int64)
    column, row, charge = np.empty(total, np.int16), np.empty(total, np.int16), np.empty(total, np.int16)
    places = np.empty(COLUMNS * ROWS + 1, np.uint32)
    for event in range(len(edges) - 1):
        first, found = np.uint64(edges[event]), np.uint64(0)
        # Without a branch, which noise would make unpredictable; unsigned, to spare the negative-index test.
        for place in range(np.uint64(edges[event + 1] - edges[event])):
            places[found] = place
            found += np.uint64(values[first + place] > 0)
        width, lit = np.uint32(max(windows[1, event] - windows[0, event] + 1, 1)), np.uint64(offsets[event])
        left, top = windows[0, event], windows[2, event]
        for index in range(found):
            line = places[index] // width
            column[lit + index] = left + np.int64(places[index] - line * width)
            row[lit + index] = top + np.int64(line)
            charge[lit + index] = values[first + places[index]]
        offsets[event + 1] = lit + found
    return offsets, column, row, charge


@compiled()
def enclose(windows: np.ndarray, offsets: np.ndarray, column: np.ndarray, row: np.ndarray) -> None:
    """Widen each window to hold its event's pixels."""
    for event in range(len(offsets) - 1):
        left, right, top, bottom = windows[0, event], windows[1, event], windows[2, event], windows[3, event]
        for pixel in range(offsets[event], offsets[event + 1]):
            left, right = min(left, column[pixel]), max(right, column[pixel])
            top, bottom = min(top, row[pixel]), max(bottom, row[pixel])
        windows[0, event], windows[1, event], windows[2, event], windows[3, event] = left, right, top, bottom


@compiled()
def filled_windows(
    edges: np.ndarray,
    windows: np.ndarray,
    offsets: np.ndarray,
    column: np.ndarray,
    row: np.ndarray,
    charge: np.ndarray,
) -> np.ndarray:
    """The inverse of `lit_pixels`, for windows that hold their pixels."""
    values = np.zeros(edges[-1], np.int16)
    for event in range(len(offsets) - 1):
        left, top, width = windows[0, event], windows[2, event], windows[1, event] - windows[0, event] + 1
        for pixel in range(offsets[event], offsets[event + 1]):
            values[edges[event] + (row[pixel] - top) * width + column[pixel] - left] = charge[pixel]
    return values
