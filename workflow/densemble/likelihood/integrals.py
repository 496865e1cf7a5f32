"""A density's integral over boxes, with its derivatives, by adaptive quadrature along each axis in turn."""

import numpy as np
from numpy.polynomial import legendre

from densemble.likelihood.densities.density import Density
from densemble.likelihood.kernel import Kernel
from densemble.likelihood.landmarks import Landmarks
from densemble.likelihood.terms import slices

_PARTS, _MOST_ROUNDS, _MOST_PANELS = 3, 22, 30_000


class _Rule:
    """Gauss–Legendre panels in u = asinh((value − centre) / spread), which first end at ± `outward`.

    `tolerance` is the error allowed in a panel's polynomial. That of its integral is about the square.
    """

    def __init__(self, order: int, tolerance: float, outward: list[float]) -> None:
        self.tolerance, self.breaks = tolerance, np.r_[-np.array(outward[::-1]), 0, outward]
        nodes, self.weights = legendre.leggauss(order)
        # Just inside a panel's ends, so that they do not see across an edge.
        ends = np.array([-1, 1]) * (1 - 1e-9)
        self.places = (np.r_[nodes, ends] + 1) / 2
        at_ends = legendre.legvander(ends, order - 1) @ np.linalg.inv(legendre.legvander(nodes, order - 1))
        self.mismatch = np.c_[at_ends, -np.eye(2)].T


# By the number of dimensions. Even a Cauchy has nothing beyond the last break.
_RULES = {
    1: (12, 1e-7, [0.8, 1.6, 2.6, 4.5, 10, 28]),
    2: (12, 1e-5, [1.3, 2.6, 6, 28]),
    3: (9, 3e-3, [2.3, 28]),
}
MOST_DIMENSIONS = max(_RULES)


class Integrator:
    """Panels end at the density's landmarks, and are split until their nodes predict their ends' heights.

    So a peak on a landmark is resolved however narrow it is. An integral that does not settle is NaN.
    """

    def __init__(self, kernel: Kernel, density: Density) -> None:
        self._kernel, self._dimensions = kernel, density.y.numel()
        self._rule = _Rule(*_RULES[self._dimensions])
        self._centre, self._spread = np.atleast_1d(density.centre, density.spread)
        self._landmarks = [Landmarks(density, axis) for axis in range(self._dimensions)]

    def __call__(self, z: np.ndarray, boxes: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The terms of the density itself, summed over each box (low and high for each axis).

        There is a row of `covariates` for each box, or one of either for all.
        """
        count = max(len(boxes), len(covariates))
        stretched = np.arcsinh((boxes - self._centre[:, None]) / self._spread[:, None])
        ends = np.broadcast_to(stretched.clip(*self._rule.breaks[[0, -1]]), (count, self._dimensions, 2))
        covariates = np.broadcast_to(covariates, (count, covariates.shape[1]))
        with np.errstate(all="ignore"):
            return self._from_axis(0, np.hstack([np.tile(self._centre, (count, 1)), covariates]), ends, z)

    def landmarks(self, z: np.ndarray, span: np.ndarray) -> np.ndarray:
        """The landmarks within `span`, for a density of one value without covariates."""
        with np.errstate(all="ignore"):
            ends = np.arcsinh((span - self._centre) / self._spread)
            return np.unique(self._landmarks_in(0, self._centre[None], ends, z)[1])

    def _landmarks_in(
        self, axis: int, rows: np.ndarray, ends: np.ndarray, z: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        centre, spread = self._centre[axis], self._spread[axis]
        # A probe next to zero parts the two roots of a difference of squares.
        probes = np.sort(np.r_[self._rule.breaks, np.arcsinh(1e-9 - centre / spread)])
        return self._landmarks[axis](
            rows, centre + spread * np.sinh(probes.clip(ends[:, :1], ends[:, 1:])), z
        )

    def _from_axis(self, axis: int, rows: np.ndarray, ends: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The integral over this axis and the later ones, at each row's other coordinates."""
        return np.vstack([self._refined(axis, rows[part], ends[part], z) for part in slices(len(rows), 128)])

    def _refined(self, axis: int, rows: np.ndarray, ends: np.ndarray, z: np.ndarray) -> np.ndarray:
        rule, (owner, low, width) = self._rule, self._panels(axis, rows, ends[:, axis], z)
        total = np.zeros((len(rows), 1 + len(z) + len(z) * (len(z) + 1) // 2))
        for rounds in range(1, _MOST_ROUNDS + 1 if len(owner) else 0):
            stretched = (low[:, None] + width[:, None] * rule.places).ravel()
            each = owner.repeat(len(rule.places))
            points = rows[each]
            points[:, axis] = self._centre[axis] + self._spread[axis] * np.sinh(stretched)
            if axis + 1 < self._dimensions:
                terms = self._from_axis(axis + 1, points, ends[each], z)
            else:
                terms = self._kernel.exponentiated(points, z)
            terms = terms.T * (self._spread[axis] * np.cosh(stretched) * width.repeat(len(rule.places)))
            terms = terms.reshape(-1, len(owner), len(rule.places))
            sums = (terms[..., :-2] @ rule.weights / 2).T
            size = total[:, 0] + np.bincount(owner, sums[:, 0], len(rows))
            # An inner integral far out in the tails adds nothing to the outer one, and needs no precision.
            size = np.maximum(size, 1e-2 * size.max() * (axis > 0))[owner]
            # The derivatives are judged too: a peak whose yield is zero shows only in them.
            mismatch = np.abs(terms[: 1 + len(z)] @ rule.mismatch).max(axis=(0, 2))
            rough = ~(mismatch <= rule.tolerance * size) & np.isfinite(size)
            if rounds == _MOST_ROUNDS or _PARTS * rough.sum() > _MOST_PANELS:
                # What is left beside an integrable singularity holds next to nothing.
                left = np.bincount(owner, rough * sums[:, 0], len(rows))[owner]
                sums[left > 1e-4 * size], rough[:] = np.nan, False
            np.add.at(total, owner[~rough], sums[~rough])
            if not rough.any():
                break
            low = (low[rough, None] + width[rough, None] * np.arange(_PARTS) / _PARTS).ravel()
            owner, width = owner[rough].repeat(_PARTS), width[rough].repeat(_PARTS) / _PARTS
        return total

    def _panels(self, axis: int, rows: np.ndarray, ends: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        """The first panels: the row of each, its lower end and its width."""
        centre, spread = self._centre[axis], self._spread[axis]
        marked, places = self._landmarks_in(axis, rows, ends, z)
        breaks = self._rule.breaks.clip(ends[:, :1], ends[:, 1:])
        owner = np.r_[np.arange(len(rows)).repeat(breaks.shape[1]), marked]
        breaks = np.r_[breaks.ravel(), np.arcsinh((places - centre) / spread)]
        order = np.lexsort((breaks, owner))
        owner, breaks = owner[order], breaks[order]
        kept = (np.diff(owner) == 0) & (np.diff(breaks) > 1e-14)
        return owner[:-1][kept], breaks[:-1][kept], np.diff(breaks)[kept]
