"""The bias from taking the truth over the simulation to be constant within each cell."""

import numpy as np

from densemble.unfolding.basis import Function
from densemble.unfolding.design import Design
from densemble.unfolding.solution import Solution
from densemble.unfolding.sums import System

_STEEPEST = 0.5  # change of the logarithm over one spread of a cell's events


def tilt_shift(design: Design, system: System, solution: Solution, binned: bool) -> np.ndarray:
    """The totals' change on giving each cell the slope that its neighbours suggest."""
    inner, reported = len(design.ratio.cells), len(solution.totals)
    ratio = solution.coefficients[:inner, 0]
    low, high = design.ratio.cells.boxes
    slopes = _log_slopes((low + high) / 2 if binned else design.ratio.inner_centres, high - low, ratio)
    if binned:
        measured = _binned_moments(
            system.response[:, :1, :inner, 0], system.projection[:, 0, :inner, 0].sum(0)
        )
        change = measured @ (ratio * (slopes * (high - low))[:, 0].clip(-2, 2))
        # What migrates in comes from just beyond an edge, where the ratio is not that of the whole outside.
        for wall, edge, outward in ((inner, 0, -1), (inner + 1, inner - 1, 1)):
            near = ratio[edge] * np.exp(np.clip(outward * slopes[edge, 0] * (high - low)[edge, 0], -2, 2))
            change[:-2] += system.response[:-2, :1, wall, 0] * (near - solution.coefficients[wall, 0])
        return -np.tensordot(solution.transfer, change).reshape(solution.totals.shape)
    spread = np.nan_to_num(design.ratio.spread[:inner], posinf=0)
    tilts = ratio[:, None] * (slopes * spread).clip(-_STEEPEST, _STEEPEST)
    columns = [design.ratio.functions.index(Function(None, axis, 1)) for axis in range(tilts.shape[1])]
    true, change = (
        np.tensordot(sums[:, :, :inner][..., columns], tilts)
        for sums in (system.projection[:reported], system.response)
    )
    return true - np.tensordot(solution.transfer, change).reshape(true.shape)


def _log_slopes(centres: np.ndarray, widths: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """The gradient of log `ratio` at each cell, from a plane through its neighbours."""
    slopes, known = np.zeros(centres.shape), np.flatnonzero((ratio > 0) & (widths > 0).all(axis=1))
    centres, widths, logs = centres[known], widths[known], np.log(ratio[known])
    for index, cell in enumerate(known):
        offsets = centres - centres[index]
        nearness = np.exp(-np.sum((offsets / np.maximum(widths, widths[index])) ** 2, axis=1) / 2)
        plane = np.c_[np.ones(len(known)), offsets / widths[index]] * nearness[:, None]
        slopes[cell] = np.linalg.lstsq(plane, (logs - logs[index]) * nearness, 1e-3)[0][1:] / widths[index]
    return slopes


def _binned_moments(response: np.ndarray, generated: np.ndarray) -> np.ndarray:
    """Each entry of a response matrix, times its events' mean offset within their true cell, in widths.

    The chance of being measured in a cell is taken to vary exponentially across the true cell, at the rate
    that the true cell's neighbours show.
    """
    chances = np.maximum(response, 0) / np.maximum(generated, 1e-300)
    logs = np.log(chances + 1e-4 * chances.max(axis=2, keepdims=True) + 1e-300)
    rates = np.gradient(logs, axis=2) if logs.shape[2] > 1 else np.zeros(logs.shape)
    rates = np.where(np.abs(rates) < 1e-3, 1e-3, rates)
    offsets = 0.5 / np.tanh(rates / 2) - 1 / rates
    # The offsets of a true cell's events average to zero.
    return response * (offsets - np.sum(chances * offsets, axis=0) / np.maximum(chances.sum(axis=0), 1e-300))
