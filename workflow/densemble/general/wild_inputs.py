"""Inputs that lie far from all the others, such as a misplaced decimal point or a code for "missing"."""

from collections.abc import Sequence

import numpy as np

_MOST_CHANNELS = 8
_TAIL = 0.05  # of the distinct values at each end, and of the rows: no more than this can be wild
_GAP = 0.25  # of the span of the tame values
_ENOUGH_TO_LEARN = 20  # rows


def no_limits(shape: Sequence[int]) -> np.ndarray:
    """Five numbers for each feature of a vector, or each channel of an image or series.

    Outside the first two a value is wild, and is clipped. Outside the next two it is replaced by the fifth.
    """
    axis = 0 if shape[0] <= shape[-1] else len(shape) - 1
    separate = len(shape) == 1 or shape[axis] <= _MOST_CHANNELS
    ones = np.ones(
        [length if separate and own == axis else 1 for own, length in enumerate(shape)], np.float32
    )
    return np.stack([limit * ones for limit in (-np.inf, np.inf, -np.inf, np.inf, 0)])


def input_limits(inputs: np.ndarray) -> np.ndarray:
    """The five numbers of `no_limits`, learned from a fair sample of the training examples."""
    limits = no_limits(inputs.shape[1:])
    axis = int(np.argmax(limits.shape[1:]))
    groups = np.moveaxis(inputs, axis + 1, 0) if limits[0].size > 1 else inputs[None]
    found = [_limits(group.reshape(len(inputs), -1)) for group in groups]
    with np.errstate(over="ignore"):
        return np.transpose(found).reshape(limits.shape).astype(np.float32)


def are_wild(inputs: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Whether each example has a value beyond the limits."""
    return ((inputs < limits[0]) | (inputs > limits[1])).reshape(len(inputs), -1).any(axis=1)


def _limits(values: np.ndarray) -> list[float]:
    """A clipped value lies clear of the tame ones, so a rare but real cluster can still be told from them.

    A senseless one would be clipped into an extreme prediction, so the median stands in for it instead.
    """
    distinct = np.unique(values).astype(np.float64)
    least, most = values.min(axis=1).astype(np.float64), values.max(axis=1).astype(np.float64)
    low, high = -_last_tame(-distinct[::-1], -least), _last_tame(distinct, most)
    span = high - low
    far_low = low - span if np.count_nonzero(least < low - span) < _ENOUGH_TO_LEARN else -np.inf
    far_high = high + span if np.count_nonzero(most > high + span) < _ENOUGH_TO_LEARN else np.inf
    return [low - _GAP * span, high + _GAP * span, far_low, far_high, float(np.median(values))]


def _last_tame(distinct: np.ndarray, row_maxima: np.ndarray) -> float:
    """The value before the first wide gap in the upper tail. A long tail without gaps is tame."""
    tail = int(np.ceil(_TAIL * len(distinct)))
    bulk, outer = distinct[tail:-tail], distinct[-tail - 1 :]
    if len(bulk) < 2:
        return distinct[-1]
    wide = np.diff(outer) > np.maximum(_GAP * (outer[:-1] - bulk[0]), 3 * np.diff(bulk).max())
    wide &= outer[:-1] >= np.quantile(row_maxima, 1 - _TAIL, method="lower")
    return outer[wide.argmax()] if wide.any() else distinct[-1]
