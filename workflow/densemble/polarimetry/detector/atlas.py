"""What tracks look like in a range of simulated detectors, as smooth functions of charge and settings.

`x` is a track's logarithm of charge. Its `excess` is how far that lies above what its photon's energy gives
on average. Shapes at one charge depend on the source's spectrum only through the excess and the share of
conversions in the walls, and the histogram of charges tells both.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Annotated, Any

import numpy as np
from numpy.polynomial import legendre
from pydantic import BeforeValidator, ConfigDict, PlainSerializer

from densemble.settings import Settings
from densemble.tracks.simulation.settings import Detector

Array = Annotated[np.ndarray, BeforeValidator(np.asarray), PlainSerializer(np.ndarray.tolist)]
STEP = 0.04  # of the cells in x
# A setting acts through the logarithm of √(setting² + this²), since small ones add in quadrature to others.
_HIDDEN_BELOW = {"noise": 6.0, "pixel_gain_spread": 0.08}
_LINEAR = ("trigger_offset",)
# The degrees in x of the terms without a setting, with one, and with two or three.
_DEGREES = (7, 4, 2)
_SCATTERING_SHAPES = 5  # the first so many shapes are also compared in their scatter
_STRAY = 4.5  # standard deviations


class Axis(Settings):
    """One of the detector's settings, whose range is mapped on to a coordinate from −1 to 1."""

    name: str
    low: float
    high: float

    def coordinate(self, value: float) -> float:
        low, high, at = map(self._straightened, (self.low, self.high, value))
        return (2 * at - low - high) / (high - low)

    def value(self, coordinate: float) -> float:
        low, high = map(self._straightened, (self.low, self.high))
        at = (low + high + coordinate * (high - low)) / 2
        if self.name in _LINEAR:
            return float(at)
        return float(np.sqrt(max(np.exp(2 * at) - _HIDDEN_BELOW.get(self.name, 0) ** 2, 0)))

    def _straightened(self, value: float) -> float:
        return (
            value if self.name in _LINEAR else float(np.log(np.hypot(value, _HIDDEN_BELOW.get(self.name, 0))))
        )


class Atlas(Settings):
    """Made by `build_atlas`. A `part` is the gas (0) or the walls (1)."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    detector: Detector
    axes: tuple[Axis, ...]
    """The first axis is the gain, centred on that of `detector`."""
    threshold: float
    """Shapes are measured on the pixels above this. A file's zero suppression must not be higher."""
    energies: tuple[float, float]
    charge_terms: Array
    """Coefficients of `energy_design`, which give the usual x at an energy."""
    charges: tuple[float, float]
    """The range of x that can be judged."""
    centre_terms: Array
    spread_terms: Array
    counts: Array
    """Simulated tracks by part, usual x and x, on `cells`."""
    terms: Array
    """Coefficients of `design`, by part, which give the mean features."""
    covariances: Array
    """The covariance of single tracks' features about their means, at evenly spaced x."""

    @cached_property
    def cells(self) -> np.ndarray:
        return cell_centres(self.charges)

    @property
    def gain_unit(self) -> float:
        """The change in the gain's logarithm for a step of 1 on its axis."""
        return float(np.log(self.axes[0].high / self.axes[0].low) / 2)

    def coordinates(self, detector: Detector) -> np.ndarray:
        return np.array([axis.coordinate(getattr(detector, axis.name)) for axis in self.axes])

    def settings(self, coordinates: np.ndarray) -> dict[str, float]:
        return {axis.name: axis.value(at) for axis, at in zip(self.axes, coordinates, strict=True)}

    def slopes(self, coordinates: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """How fast each setting changes with its coordinate, averaged over one error either way."""
        errors = np.sqrt(np.diag(covariance))
        above, below = (np.array([*self.settings(coordinates + sign * errors).values()]) for sign in (1, -1))
        return (above - below) / (2 * errors)

    def usual_charge(self, energy: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """The x at the peak of a line."""
        return np.log(energy) + energy_design(energy, self.energies, coordinates[None]) @ self.charge_terms

    def features(self, x: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which tracks can be judged, and their features. All are bounded, so strays count for little."""
        return bounded_features(x, shapes, self.charges, self.centre_terms, self.spread_terms)

    def expected(self, parts: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """The mean features in each cell. `parts` holds, by part and cell, the means of `excess_terms`."""
        designs = [design(self.cells, self.charges, means, coordinates[None]) for means in parts]
        return np.sum(designs @ self.terms, axis=0)


def cell_centres(charges: tuple[float, float]) -> np.ndarray:
    return np.arange(charges[0] + STEP / 2, charges[1], STEP)


def cell_of(x: np.ndarray, charges: tuple[float, float]) -> np.ndarray:
    return ((x - charges[0]) / STEP).astype(np.intp).clip(0, len(cell_centres(charges)) - 1)


def polynomials(values: np.ndarray, span: Any, degree: int) -> np.ndarray:
    return legendre.legvander(np.interp(values, span, (-1, 1)), degree)


def hats(values: np.ndarray, span: tuple[float, float], nodes: int) -> np.ndarray:
    """Each value's shares in evenly spaced nodes."""
    return np.maximum(1 - np.abs(np.interp(values, span, (0, nodes - 1))[:, None] - np.arange(nodes)), 0)


def bounded_features(
    x: np.ndarray, shapes: np.ndarray, charges: tuple[float, float], centres: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    basis = polynomials(np.nan_to_num(x), charges, len(centres) - 1)
    scores = (shapes - basis @ centres) / np.exp(basis @ spreads)
    known = (x >= charges[0]) & (x < charges[1]) & (np.abs(scores[:, :3]) < _STRAY).all(axis=1)
    bounded = 2 * np.tanh(scores[known] / 2)
    return known, np.hstack(
        [bounded, bounded[:, :_SCATTERING_SHAPES] ** 2, bounded[:, 1:2] * bounded[:, 2:3]]
    )


def excess_terms(excess: np.ndarray) -> np.ndarray:
    near = np.tanh(excess / 0.15)
    return np.stack([np.ones_like(excess), near, near**2, excess, excess**2], axis=-1)


def energy_design(energy: np.ndarray, energies: tuple[float, float], coordinates: np.ndarray) -> np.ndarray:
    basis = polynomials(np.log(energy), np.log(energies), 4)
    return np.hstack([basis, _products(basis[:, :3], np.hstack([coordinates, coordinates**2]))])


def design(
    x: np.ndarray, charges: tuple[float, float], excess: np.ndarray, coordinates: np.ndarray
) -> np.ndarray:
    """Linear in the `excess_terms`, so that their means give the features' means."""
    basis = polynomials(x, charges, _DEGREES[0])
    plain = basis * excess[:, :1]
    pairs = [a * b for a, b in combinations_with_replacement(coordinates.T, 2)]
    return np.hstack(
        [
            plain,
            _products(basis[:, :4], excess[:, 1:]),
            _products(plain[:, : _DEGREES[1] + 1], coordinates),
            _products(plain[:, : _DEGREES[2] + 1], np.column_stack([*pairs, coordinates**3])),
        ]
    )


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def with_settings(detector: Detector, settings: Mapping[str, float]) -> Detector:
    """A copy of `detector` with these settings, each clipped to the range that the simulator takes.

    `gain` sets the ADC counts for an electron, as if `electrons_per_count` stayed as it is.
    """
    limited, settings = {}, dict(settings)
    if "electrons_per_count" in settings:
        ratio = np.clip(settings["electrons_per_count"], 0.5, 50) / detector.electrons_per_count
        settings["gain"] = float(settings.get("gain", detector.gain) * ratio)
    for name, value in settings.items():
        for limit in Detector.model_fields[name].metadata:
            value = min(max(value, getattr(limit, "ge", value)), getattr(limit, "le", value))
        limited[name] = type(getattr(detector, name))(value)
    return detector.model_copy(update=limited)
