"""The held-out log-likelihood that bandwidths maximise."""

import numpy as np

from densemble.kde import kernel
from densemble.kde.sample import StandardSample
from densemble.kde.sums import Kernels
from densemble.kde.tree import build_tree


class HeldOutLikelihood:
    """The mean of log[(1 − ε) p_−i + ε q] as a function of log h, which has a row for each leaf.

    p_−i leaves out every point with the label of point i. If that empties a whole site of the rounding
    lattice, `steps` is the lattice, and the kernel's mass on that site is made up for.
    """

    def __init__(
        self,
        sample: StandardSample,
        labels: np.ndarray,
        leaves: np.ndarray,
        steps: np.ndarray,
        gamma: float,
        floor: float,
        most_points: int,
    ) -> None:
        points, weights, unit = sample.points, sample.weights, np.ones(len(steps))
        self._axes, self._steps, self._gamma = sample.axes, steps, gamma
        members = [leaves == leaf for leaf in range(leaves.max() + 1)]
        self._kernels = [Kernels.of(points[rows], weights[rows], labels[rows], unit) for rows in members]
        rows, shares = _representatives(sample, most_points)
        self._places = build_tree(points[rows], unit)
        rows, self._shares = rows[self._places.order], shares[self._places.order]
        self._labels, self._leaves = labels[rows], leaves[rows]
        others = weights.sum() - np.bincount(labels, weights)[self._labels]
        self._scale = (1 - floor) / others
        self._floor = floor * _broad_density(sample, points[rows])

    def value(self, log_widths: np.ndarray) -> float:
        return self._evaluate(log_widths, gradient=False)[0]

    def value_and_gradient(self, log_widths: np.ndarray) -> tuple[float, np.ndarray]:
        return self._evaluate(log_widths, gradient=True)

    def _evaluate(self, log_widths: np.ndarray, gradient: bool) -> tuple[float, np.ndarray]:
        widths = np.exp(log_widths).reshape(len(self._kernels), -1)
        parts = [
            kernels.sum_at(self._places, self._labels, width, self._axes, self._gamma, gradient)
            for kernels, width in zip(self._kernels, widths, strict=True)
        ]
        hole = np.prod(kernel.peak(self._gamma) * self._steps / widths, axis=1)[self._leaves]
        scale = self._scale / (1 - hole)
        estimate = scale * sum(sums for sums, _ in parts)
        density = estimate + self._floor
        pull = self._shares / density
        slopes = np.array([(pull * scale) @ slopes for _, slopes in parts])
        slopes -= np.bincount(self._leaves, pull * estimate * hole / (1 - hole), len(widths))[:, None]
        return float(self._shares @ np.log(density)), slopes.ravel()


def _representatives(sample: StandardSample, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to score and their shares: all, or some taken at even steps of weight through a tree.

    Neighbours in the tree are neighbours in space, so this is much closer to the full sum than a random draw.
    """
    if len(sample.points) <= most:
        return np.arange(len(sample.points)), sample.weights / sample.weights.sum()
    order = build_tree(sample.points, np.ones(len(sample.axes))).order
    cumulative = np.cumsum(sample.weights[order])
    picks = np.searchsorted(cumulative, (np.arange(most) + 0.5) * cumulative[-1] / most)
    rows, counts = np.unique(order[picks], return_counts=True)
    return rows, counts / most


def _broad_density(sample: StandardSample, points: np.ndarray) -> np.ndarray:
    """Flat on periodic axes and Cauchy on the others; never quite 0, however far an outlier lies."""
    density = np.ones(len(points))
    for axis, values in zip(sample.axes, points.T, strict=True):
        density /= axis.repeat if axis.periodic else np.pi * (1 + np.clip(values, -1e4, 1e4) ** 2)
    return density + np.finfo(float).tiny
