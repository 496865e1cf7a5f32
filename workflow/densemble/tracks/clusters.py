"""The main track of each event: its brightest group of touching pixels."""

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.batch import Tracks

MIN_PIXELS = 6

# A run is a stretch of lit pixels in one row. Its ends are in half pitches, so that rows can be compared.
_FIRST, _SIZE, _ROW, _LEFT, _RIGHT, _PARENT, _CHARGE, _PIXELS = range(8)


def main_clusters(tracks: Tracks, threshold: float = 20) -> Tracks:
    """Keep each event's brightest connected cluster of at least 6 pixels, all strictly above `threshold`.

    Every event keeps its row; one without such a cluster has no pixels.
    """
    kept = _main_clusters(tracks.offsets, tracks.column, tracks.row, tracks.charge, int(threshold // 1))
    return Tracks(*kept, tracks.events)


@compiled()
def _main_clusters(
    offsets: np.ndarray, column: np.ndarray, row: np.ndarray, charge: np.ndarray, threshold: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    events = len(offsets) - 1
    runs = np.empty((np.diff(offsets).max() if events else 0, 8), np.int64)
    kept_offsets = np.zeros(events + 1, np.int64)
    kept_column, kept_row, kept_charge = np.empty_like(column), np.empty_like(row), np.empty_like(charge)
    kept = 0
    for event in range(events):
        count = _find_runs(column, row, charge, offsets[event], offsets[event + 1], threshold, runs)
        _join_touching(runs, count)
        brightest = _brightest(runs, count)
        for run in range(count):
            if runs[run, _PARENT] == brightest:
                for pixel in range(runs[run, _FIRST], runs[run, _FIRST] + runs[run, _SIZE]):
                    kept_column[kept] = column[pixel]
                    kept_row[kept] = row[pixel]
                    kept_charge[kept] = charge[pixel]
                    kept += 1
        kept_offsets[event + 1] = kept
    return kept_offsets, kept_column[:kept], kept_row[:kept], kept_charge[:kept]


@compiled()
def _find_runs(
    column: np.ndarray,
    row: np.ndarray,
    charge: np.ndarray,
    pixel: int,
    stop: int,
    threshold: int,
    runs: np.ndarray,
) -> int:
    count = 0
    while pixel < stop:
        first = pixel
        total = np.int64(charge[first])
        pixel += 1
        if total <= threshold:
            continue
        while (
            pixel < stop
            and column[pixel] == column[pixel - 1] + 1
            and row[pixel] == row[first]
            and charge[pixel] > threshold
        ):
            total += charge[pixel]
            pixel += 1
        runs[count, _FIRST] = first
        runs[count, _SIZE] = runs[count, _PIXELS] = pixel - first
        runs[count, _ROW] = row[first]
        runs[count, _LEFT] = 2 * column[first] - (row[first] & 1)
        runs[count, _RIGHT] = 2 * column[pixel - 1] - (row[first] & 1)
        runs[count, _PARENT] = count
        runs[count, _CHARGE] = total
        count += 1
    return count


@compiled()
def _join_touching(runs: np.ndarray, count: int) -> None:
    """Union-find, in which a run's parent always comes before it."""
    above = 0
    for run in range(count):
        row, left, right = runs[run, _ROW] - 1, runs[run, _LEFT] - 1, runs[run, _RIGHT] + 1
        while above < run and (
            runs[above, _ROW] < row or (runs[above, _ROW] == row and runs[above, _RIGHT] < left)
        ):
            above += 1
        other = above
        while other < run and runs[other, _ROW] == row and runs[other, _LEFT] <= right:
            mine, theirs = run, other
            while runs[mine, _PARENT] != mine:
                mine = runs[mine, _PARENT]
            while runs[theirs, _PARENT] != theirs:
                theirs = runs[theirs, _PARENT]
            root = min(mine, theirs)
            runs[mine, _PARENT] = runs[theirs, _PARENT] = runs[run, _PARENT] = runs[other, _PARENT] = root
            other += 1


@compiled()
def _brightest(runs: np.ndarray, count: int) -> int:
    """Point every run at its root, and return the root of the brightest cluster, or -1."""
    for run in range(count):
        root = runs[run, _PARENT] = runs[runs[run, _PARENT], _PARENT]
        if root != run:
            runs[root, _CHARGE] += runs[run, _CHARGE]
            runs[root, _PIXELS] += runs[run, _PIXELS]
    best, most = -1, 0
    for run in range(count):
        if runs[run, _PARENT] == run and runs[run, _PIXELS] >= MIN_PIXELS and runs[run, _CHARGE] > most:
            best, most = run, runs[run, _CHARGE]
    return best
