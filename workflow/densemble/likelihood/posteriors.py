"""An ensemble's predictions as distributions: for each event, a mixture over the members' components."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from densemble.errors import InputError, require
from densemble.likelihood.prior import Prior

Family = Literal["gaussian", "student-t", "von-mises", "softmax"]
FIELDS = ("weight", "location", "scale", "dof")


@dataclass(frozen=True)
class Posteriors:
    """`weight` and `dof` have shape (events, components); `location` and `scale` may add a vector's axis.

    A von Mises component's scale is κ^−½. For softmax, `weight` alone holds the class probabilities.
    """

    family: Family
    prior: Prior
    weight: np.ndarray
    location: Any = None
    scale: Any = None
    dof: Any = None

    def __post_init__(self) -> None:
        needed = {"softmax": FIELDS[:1], "student-t": FIELDS}.get(self.family, FIELDS[:3])
        for name in needed:
            if getattr(self, name) is None:
                raise InputError(f"{self.family} posteriors need a {name}")
            values = np.asarray(getattr(self, name), np.float64)
            object.__setattr__(self, name, values)
            require(np.isfinite(values), f"the posterior's {name} is missing or not finite")
            if name != "location":
                require(
                    values >= 0 if name == "weight" else values > 0, f"the posterior's {name} is not positive"
                )
        require(self.weight.sum(axis=1) > 0, "the posterior's weights are all zero")
        object.__setattr__(self, "weight", self.weight / self.weight.sum(axis=1, keepdims=True))

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: np.ndarray | slice) -> "Posteriors":
        arrays = {name: getattr(self, name) for name in FIELDS}
        return replace(self, **{name: values[rows] for name, values in arrays.items() if values is not None})

    @property
    def mean(self) -> np.ndarray:
        """The point prediction: the mean, the mean direction, or the likeliest class."""
        if self.family == "softmax":
            return self.weight.argmax(axis=1).astype(np.float64)
        return np.angle(self._resultant()) if self.family == "von-mises" else self._moments()[0]

    @property
    def sigma(self) -> np.ndarray:
        """The standard deviation; for angles the circular one, and for classes √(1 − Σp²)."""
        if self.family == "softmax":
            return np.sqrt(np.maximum(1 - (self.weight**2).sum(axis=1), 1e-12))
        if self.family == "von-mises":
            return np.sqrt(-2 * np.log(np.abs(self._resultant()).clip(1e-300, 1 - 1e-16)))
        return np.sqrt(self._moments()[1])

    @property
    def log_mass(self) -> np.ndarray:
        """The logarithm of each mixture's mass within the prior's support. Only Gaussians are cut to it."""
        if self.family != "gaussian":
            return np.zeros(len(self))
        return np.logaddexp.reduce(self._truncated()[0], axis=1)

    def _truncated(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each component's logarithmic weight, mean and variance."""
        low, high = self.prior.box.T
        log_mass, mean, variance = truncated_gaussian(self.location, self.scale, low, high)
        return np.log(self.weight + 1e-300) + np.atleast_3d(log_mass).sum(axis=2), mean, variance

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.family == "gaussian":
            log_weight, means, variances = self._truncated()
            weight = np.exp(log_weight - np.logaddexp.reduce(log_weight, axis=1, keepdims=True))
        else:
            # With two degrees of freedom or fewer there is no variance; a large one ranks the event rightly.
            weight, means = self.weight, self.location
            variances = (self.scale.T**2 * (self.dof / np.maximum(self.dof - 2, 0.01)).T).T
        mean = _average(weight, means)
        return mean, _average(weight, variances + (means - mean[:, None]) ** 2)

    def _resultant(self) -> np.ndarray:
        from scipy.special import i0e, i1e

        concentration = self.scale**-2
        return _average(self.weight, i1e(concentration) / i0e(concentration) * np.exp(1j * self.location))


def joined(first: Posteriors, second: Posteriors) -> Posteriors:
    """The rows of both, which come from one ensemble."""
    names = [name for name in FIELDS if getattr(first, name) is not None]
    arrays: dict[str, Any] = {name: np.r_[getattr(first, name), getattr(second, name)] for name in names}
    return replace(first, **arrays)


def _average(weight: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("nk,nk...->n...", weight, values)


def truncated_gaussian(
    location: np.ndarray, scale: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logarithm of the mass from `low` to `high`, and the mean and variance of that part."""
    from scipy.special import log_ndtr

    a, b = (low - location) / scale, (high - location) / scale
    # Mirrored into the lower tail, where the distribution function keeps its precision.
    near, far = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
    log_mass = near + np.log(-np.expm1(far - near))
    at_a, at_b = (np.exp(-(end**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for end in (a, b))
    variance = (1 + a * at_a - b * at_b - (at_a - at_b) ** 2).clip(1e-12, 1)
    return log_mass, (location + scale * (at_a - at_b)).clip(low, high), scale**2 * variance
