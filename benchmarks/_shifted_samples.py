"""Samples that are chosen from a pool of real rows by their labels alone."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

SHAPES = {"Gaussian": stats.norm(), "skewed": stats.gamma(2), "flat": stats.uniform()}


@dataclass(frozen=True)
class Design:
    training: int
    held_out: int
    sample: int
    step: float
    """Rows whose labels round to one multiple of this are equally likely."""
    means: tuple[float, float]
    widths: tuple[float, float]


DESIGNS = {
    "flights": Design(39_000, 18_000, 3000, 1, (0, 70), (10, 20)),
    "diamonds": Design(12_000, 9000, 1500, 0.01, (2.95, 3.85), (0.08, 0.14)),
}


@dataclass(frozen=True)
class Draw:
    held_out: np.ndarray
    sample: np.ndarray
    """Rows of the pool; none is used twice."""
    population: np.ndarray
    """The labels of a sample so large that it has no noise."""


def draw(rng: np.random.Generator, labels: np.ndarray, design: Design, shape: str) -> Draw:
    held_out, rest = np.split(rng.permutation(len(labels)), [design.held_out])
    rest = rest[np.argsort(np.round(labels[rest] / design.step), kind="stable")]
    values, starts, counts = np.unique(
        np.round(labels[rest] / design.step), return_index=True, return_counts=True
    )
    mean, width, law = rng.uniform(*design.means), rng.uniform(*design.widths), SHAPES[shape]

    def groups(levels: np.ndarray) -> np.ndarray:
        wanted = mean + width * (law.ppf(levels) - law.mean()) / law.std()
        return np.searchsorted((values[1:] + values[:-1]) / 2 * design.step, wanted)

    # Each takes the first unused row of its group, or failing that of the next.
    order = np.arange(design.sample)
    sample = rest[np.maximum.accumulate(starts[groups(np.sort(rng.random(design.sample)))] - order) + order]
    many = groups((np.arange(50_000) + 0.5) / 50_000)
    return Draw(held_out, rng.permutation(sample), labels[rest[starts[many] + rng.integers(counts[many])]])
