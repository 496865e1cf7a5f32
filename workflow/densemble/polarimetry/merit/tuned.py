"""A method with its tuned numbers: the angle and weight that it gives each event of a pool."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from densemble.likelihood.weights import sigma_weights
from densemble.polarimetry.merit.analytic import Merit, analytic_merit
from densemble.polarimetry.merit.settings import Method
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, read_stamp

TUNED = Format("tuned methods", 1)


class TunedMethod(Method):
    exponent: float | None = None
    """λ of the weight σ^−λ."""
    cut: float | None = None
    """The share of the tuning pool's usable events that lies below `threshold`."""
    threshold: float | None = None
    scale: float = 1.0
    """The factor that calibrates |m| on this spectrum."""

    def phi(self, pool: Columns) -> np.ndarray:
        return pool[f"{self.angles}_{'phi_posterior' if self.weighting == 'exact' else 'phi'}"]

    def usable(self, pool: Columns) -> np.ndarray:
        return pool[f"{self.angles}_flag"] == 0

    def quality(self, pool: Columns) -> np.ndarray:
        """From 0 to 1: confidence, |m|, or the mission's weight, which rises with ellipticity."""
        return pool[f"{self.angles}_{'confidence' if self.weighting == 'confidence-cut' else 'weight'}"]

    def weights(self, pool: Columns) -> np.ndarray:
        """0 for a flagged or cut event. For the exact likelihood, |m|."""
        usable = self.usable(pool)
        if self.exponent is not None:
            sigma = np.where(usable, pool[f"{self.angles}_sigma"], 1)
            return usable * sigma_weights(sigma, self.exponent, unit=1)
        if self.threshold is not None:
            return (usable & (self.quality(pool) >= self.threshold)).astype(float)
        if self.weighting == "none":
            return usable.astype(float)
        return self.scale * self.quality(pool).astype(float)


def merit_of(methods: Sequence[TunedMethod], chunks: Iterable[Columns]) -> Merit:
    return analytic_merit(
        (
            np.array([method.phi(pool) - pool["true_phi"] for method in methods]),
            np.array([method.weights(pool) for method in methods]),
        )
        for pool in chunks
    )


def read_tuned(path: Path) -> list[TunedMethod]:
    return [TunedMethod.parse(method, str(path)) for method in read_stamp(path, TUNED)["methods"]]
