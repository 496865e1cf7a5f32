"""A χ² test of an unbinned fit. It needs only cells, their expected shares and the rows' scores."""

from dataclasses import dataclass

import numpy as np

_LEAST_PER_CELL, _MOST_CELLS = 20, 100


@dataclass(frozen=True)
class Goodness:
    chi_squared: float
    degrees_of_freedom: int
    p_value: float

    def __str__(self) -> str:
        freedom = f"{self.degrees_of_freedom} degrees of freedom"
        return f"χ² = {self.chi_squared:.1f} for {freedom}, p = {self.p_value:.2g}"


def chi_squared_test(residuals: np.ndarray, variances: np.ndarray, slopes: np.ndarray) -> Goodness | None:
    """`slopes` holds each cell's expectation's derivative by each fitted parameter. None if too few cells.

    The parameters were fitted to the rows, not the cells, so Pearson's sum would follow no χ² distribution.
    It does once the directions in which they move the cells are projected out (Dzhaparidze and Nikulin 1974).
    """
    from scipy.special import chdtrc

    errors = np.sqrt(variances)
    pulls, directions = residuals / errors, slopes / errors[:, None]
    directions = directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
    steps, _, rank, _ = np.linalg.lstsq(directions, pulls, 1e-6)
    chi_squared, freedom = float(np.sum((pulls - directions @ steps) ** 2)), len(pulls) - int(rank)
    if freedom < 1 or not np.isfinite(chi_squared):
        return None
    return Goodness(chi_squared, freedom, float(chdtrc(freedom, chi_squared)))


def goodness_of_fit(
    cells: np.ndarray, expected: np.ndarray, weights: np.ndarray, scores: np.ndarray
) -> Goodness | None:
    """Each row has one of `equal_cells`, a weight of either sign, and a score for each fitted parameter.

    `expected` is the fitted density's integral over each cell, in any unit.
    """
    weights, shares = weights / weights.sum(), expected / expected.sum()

    def summed(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells, values, len(shares))

    residuals, sizes = summed(weights) - shares, np.abs(weights)
    # A cell's slope is its share times its mean score. The plain sum of its scores would hold the residual.
    slopes = [summed(weights * each) - residuals * summed(sizes * each) / summed(sizes) for each in scores.T]
    return chi_squared_test(residuals, summed(weights**2), np.column_stack([shares, *slopes]))


def equal_cells(values: np.ndarray, box: np.ndarray, events: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut a box (low and high for each axis) into equal counts: each row's cell, and the cells' boxes.

    Cuts lie midway between distinct values, so rounding does not count as a misfit.
    """
    wanted = min(2 * events**0.4, events / _LEAST_PER_CELL, _MOST_CELLS)
    parts = max(int(wanted ** (1 / len(box))), 1)
    groups = [(np.arange(len(values)), box)]
    for axis in range(len(box)):
        divided = []
        for rows, limits in groups:
            distinct, counts = np.unique(values[rows, axis], return_counts=True)
            last = np.unique(np.searchsorted(counts.cumsum(), len(rows) * np.arange(1, parts) / parts))
            last = last[last < len(distinct) - 1]
            cuts = (distinct[last] + distinct[last + 1]) / 2
            part, edges = np.searchsorted(cuts, values[rows, axis]), np.r_[box[axis, 0], cuts, box[axis, 1]]
            for index in range(len(cuts) + 1):
                divided.append((rows[part == index], limits.copy()))
                divided[-1][1][axis] = edges[index : index + 2]
        groups = divided
    cells = np.empty(len(values), np.int64)
    for index, (rows, _) in enumerate(groups):
        cells[rows] = index
    return cells, np.array([limits for _, limits in groups])
