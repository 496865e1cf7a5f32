"""The held-out scores by which bandwidths are chosen."""

import numpy as np

from densemble.kde import kernel
from densemble.kde.sample import StandardSample
from densemble.kde.sums import Kernels
from densemble.kde.tree import build_tree

_ALIASES = np.arange(1, 31)
# Beyond this argument, the kernel's Fourier transform is negligible.
_LAST_ALIAS = 2000


class HeldOutLikelihood:
    """The mean of log[(1 − ε) p_−i + ε q] as a function of log h, which has a row for each leaf.

    p_−i leaves out every point with the label of point i. Rounded points lie on a lattice, so it is divided
    by the kernel's sum over the lattice's sites: all of them, or with `by_groups` all but the point's own.
    """

    def __init__(
        self,
        sample: StandardSample,
        labels: np.ndarray,
        leaves: np.ndarray,
        by_groups: bool,
        gamma: float,
        floor: float,
        most_points: int,
    ) -> None:
        points, weights, unit = sample.points, sample.weights, np.ones(len(sample.axes))
        self._axes, self._steps, self._by_groups, self._gamma = sample.axes, sample.steps, by_groups, gamma
        if by_groups:
            # A point mass, such as the zeros of a rainfall record, has no width: it must not set the others'.
            copies = np.bincount(sample.groups)
            weights = weights * np.minimum(3 * np.quantile(copies, 0.9) / copies, 1)[sample.groups]
        members = [leaves == leaf for leaf in range(leaves.max() + 1)]
        self._kernels = [Kernels.of(points[rows], weights[rows], labels[rows], unit) for rows in members]
        rows, shares = _representatives(points, weights, most_points)
        self._places = build_tree(points[rows], unit)
        rows, self._shares = rows[self._places.order], shares[self._places.order] / shares.sum()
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
        mass, mass_slopes = self._lattice_mass(widths)
        scale = self._scale / mass[self._leaves]
        estimate = scale * sum(sums for sums, _ in parts)
        density = estimate + self._floor
        value, pull = float(self._shares @ np.log(density)), self._shares / density
        if not gradient:
            return value, np.empty(0)
        slopes = np.array([(pull * scale) @ slopes for _, slopes in parts])
        slopes -= (np.bincount(self._leaves, pull * estimate, len(widths)) / mass)[:, None] * mass_slopes
        return value, slopes.ravel()

    def _lattice_mass(self, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each leaf's kernel summed over the lattice (by Poisson's formula), and its derivatives by log h."""
        t = 2 * np.pi * (widths / np.maximum(self._steps, 1e-30))[..., None] * _ALIASES
        t, counted = np.minimum(t, _LAST_ALIAS), t < _LAST_ALIAS
        sums = 1 + 2 * np.sum(kernel.damping(t, self._gamma), axis=-1, where=counted)
        slopes = -2 * np.sum(t**2 * kernel.damping(t, self._gamma + 1), axis=-1, where=counted)
        whole = sums.prod(axis=1)
        own = self._by_groups * np.prod(kernel.peak(self._gamma) * self._steps / widths, axis=1)
        return whole - own, whole[:, None] * slopes / (2 * self._gamma + 3) / sums + own[:, None]


def squared_error(
    sample: StandardSample, signs: np.ndarray, widths: np.ndarray, gamma: float, most_points: int
) -> float:
    """∫ p² − 2 Σ w p_−i, which is the integrated squared error but for a constant (Rudemo 1982).

    The kernel's convolution with itself is taken as the Clara kernel of the same variance and kurtosis.
    """
    points, unit = sample.points, np.ones(len(sample.axes))
    weights = signs * sample.weights / (signs @ sample.weights)
    kernels = Kernels.of(points, weights, sample.groups, unit)
    rows, shares = _representatives(points, np.abs(weights), most_points)
    places = build_tree(points[rows], unit)
    rows, shares = rows[places.order], (signs[rows] * shares)[places.order]
    twice = 2 * gamma + 2.5
    wider = widths * np.sqrt(2) * kernel.half_width_per_sigma(twice) / kernel.half_width_per_sigma(gamma)
    squared = kernels.sum_at(places, np.full(len(rows), -1), wider, sample.axes, twice)[0]
    held_out = kernels.sum_at(places, sample.groups[rows], widths, sample.axes, gamma)[0]
    return float(shares @ (squared - 2 * held_out))


def _representatives(points: np.ndarray, weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to score and their weights: all of them, or an unbiased selection with little noise.

    Rows are taken at even steps through a tree, whose neighbours are neighbours in space. Sparse regions,
    where a point's score is noisiest, are taken more densely and weighted down.
    """
    if len(points) <= most:
        return np.arange(len(points)), weights
    tree = build_tree(points, np.ones(points.shape[1]), leaf_size=16)
    leaves = np.flatnonzero(tree.child == 0)
    leaves = leaves[np.argsort(tree.start[leaves])]
    counts = tree.stop[leaves] - tree.start[leaves]
    volumes = np.clip(tree.high[leaves] - tree.low[leaves], 1e-3, 2).prod(axis=1)
    weights = weights[tree.order]
    chances = weights * np.repeat(np.sqrt(volumes / counts), counts)
    chances = np.minimum(chances * most / chances.sum(), 1)
    taken = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    return tree.order[taken], weights[taken] / chances[taken]


def _broad_density(sample: StandardSample, points: np.ndarray) -> np.ndarray:
    """Flat on periodic axes and Cauchy on the others; never 0, however far an outlier lies."""
    density = np.ones(len(points))
    for axis, values in zip(sample.axes, points.T, strict=True):
        density /= axis.repeat if axis.periodic else np.pi * (1 + np.clip(values, -1e4, 1e4) ** 2)
    return density
