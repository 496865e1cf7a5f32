"""Runs of different lengths, laid end to end."""

import numpy as np

from densemble.compiled import compiled


@compiled()
def gather(values: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Copy the run at `starts[i]` to `offsets[i]:offsets[i + 1]`. The caller checks the bounds."""
    gathered = np.empty(offsets[-1], values.dtype)
    for run in range(len(starts)):
        source, target = np.uint64(starts[run]), np.uint64(offsets[run])
        for step in range(np.uint64(offsets[run + 1] - offsets[run])):
            gathered[target + step] = values[source + step]
    return gathered
