"""A density's integral over boxes, with its derivatives, by adaptive quadrature along each axis in turn."""

import numpy as np
from numpy.polynomial import legendre

from densemble.likelihood.densities.density import Density
from densemble.likelihood.kernel import Kernel
from densemble.likelihood.landmarks import Landmarks
from densemble.likelihood.terms import slices

# Panels lie in u = asinh((value − centre) / spread). Even a Cauchy has nothing beyond the last break.
_OUTWARD = np.array([0.8, 1.6, 2.6, 4.5, 10, 28])
_BREAKS = np.r_[-_OUTWARD[::-1], 0, _OUTWARD]
_ORDER, _PARTS, _MOST_ROUNDS, _MOST_PANELS = 12, 3, 22, 30_000
# For each number of dimensions, the error allowed in a panel's polynomial. That of its integral is about the
# square.
_TOLERANCES = {1: 1e-7, 2: 1e-5, 3: 1e-3}
MOST_DIMENSIONS = max(_TOLERANCES)

_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
# Just inside a panel's ends, so that they do not see across an edge.
_ENDS = np.array([-1, 1]) * (1 - 1e-9)
_PLACES = (np.r_[_NODES, _ENDS] + 1) / 2
_MISMATCH = np.c_[
    legendre.legvander(_ENDS, _ORDER - 1) @ np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1)), -np.eye(2)
]


class Integrator:
    """Panels end at the density's landmarks, and are split until their nodes predict their ends' heights.

    So a peak on a landmark is resolved however narrow it is. An integral that does not settle is NaN.
    """

    def __init__(self, kernel: Kernel, density: Density) -> None:
        self._kernel, self._dimensions = kernel, density.y.numel()
        self._centre, self._spread = np.atleast_1d(density.centre, density.spread)
        self._landmarks = [Landmarks(density, axis) for axis in range(self._dimensions)]

    def __call__(self, z: np.ndarray, boxes: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The terms of the density itself, summed over each box (low and high for each axis).

        There is a row of `covariates` for each box, or one of either for all.
        """
        count = max(len(boxes), len(covariates))
        stretched = np.arcsinh((boxes - self._centre[:, None]) / self._spread[:, None])
        ends = np.broadcast_to(stretched.clip(_BREAKS[0], _BREAKS[-1]), (count, self._dimensions, 2))
        covariates = np.broadcast_to(covariates, (count, covariates.shape[1]))
        with np.errstate(all="ignore"):
            return self._from_axis(0, np.hstack([np.tile(self._centre, (count, 1)), covariates]), ends, z)

    def _from_axis(self, axis: int, rows: np.ndarray, ends: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Over this axis and the later ones, at the `rows`' earlier coordinates and covariates."""
        return np.vstack([self._refined(axis, rows[part], ends[part], z) for part in slices(len(rows), 128)])

    def _refined(self, axis: int, rows: np.ndarray, ends: np.ndarray, z: np.ndarray) -> np.ndarray:
        owner, low, width = self._panels(axis, rows, ends[:, axis], z)
        total = np.zeros((len(rows), 1 + len(z) + len(z) * (len(z) + 1) // 2))
        for rounds in range(1, _MOST_ROUNDS + 1 if len(owner) else 0):
            stretched = (low[:, None] + width[:, None] * _PLACES).ravel()
            each = owner.repeat(len(_PLACES))
            points = rows[each]
            points[:, axis] = self._centre[axis] + self._spread[axis] * np.sinh(stretched)
            if axis + 1 < self._dimensions:
                terms = self._from_axis(axis + 1, points, ends[each], z)
            else:
                terms = self._kernel.exponentiated(points, z)
            terms = terms.T * (self._spread[axis] * np.cosh(stretched) * width.repeat(len(_PLACES)))
            terms = terms.reshape(-1, len(owner), len(_PLACES))
            sums = (terms[..., :_ORDER] @ _WEIGHTS / 2).T
            size = total[:, 0] + np.bincount(owner, sums[:, 0], len(rows))
            # An inner integral far out in the tails adds nothing to the outer one, and needs no precision.
            size = np.maximum(size, 1e-2 * size.max() * (axis > 0))[owner]
            # The derivatives are judged too: a peak whose yield is zero shows only in them.
            mismatch = np.abs(terms[: 1 + len(z)] @ _MISMATCH.T).max(axis=(0, 2))
            rough = ~(mismatch <= _TOLERANCES[self._dimensions] * size) & np.isfinite(size)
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
        # Zero is a probe because it parts the two roots of a difference of squares.
        breaks = np.sort(np.r_[_BREAKS, np.arcsinh(-centre / spread)]).clip(ends[:, :1], ends[:, 1:])
        marked, places = self._landmarks[axis](rows, centre + spread * np.sinh(breaks), z)
        owner = np.r_[np.arange(len(rows)).repeat(breaks.shape[1]), marked]
        breaks = np.r_[breaks.ravel(), np.arcsinh((places - centre) / spread)]
        order = np.lexsort((breaks, owner))
        owner, breaks = owner[order], breaks[order]
        kept = (np.diff(owner) == 0) & (np.diff(breaks) > 1e-14)
        return owner[:-1][kept], breaks[:-1][kept], np.diff(breaks)[kept]
