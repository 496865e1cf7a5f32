"""Nodes and weights for integrals over the true value: of the density alone, and against each row's blur."""

from functools import cache, reduce
from typing import Any

import numpy as np

from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import TURN

OWN_NODES = 128
_FARTHEST = 1e12  # spreads from the centre; even a Cauchy has nothing beyond


@cache
def _legendre(order: int) -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(order)


def rule(low: float, high: float, centre: float, spread: float, panels: int, order: int) -> tuple[Any, Any]:
    """Gauss–Legendre panels that widen with the distance from `centre`. Order 1 gives cells and midpoints."""
    ends = np.arcsinh(np.clip((np.array([low, high]) - centre) / spread, -_FARTHEST, _FARTHEST))
    step = (ends[1] - ends[0]) / panels
    places, weights = _legendre(order)
    stretched = ends[0] + step * (np.arange(panels)[:, None] + (places + 1) / 2)
    return centre + spread * np.sinh(stretched).ravel(), (
        spread * step / 2 * weights * np.cosh(stretched)
    ).ravel()


def box_rule(box: np.ndarray, centre: Any, spread: Any, panels: int) -> tuple[np.ndarray, np.ndarray]:
    """The product of a `rule` along each row (low, high) of `box`; nodes have shape (count, dimensions)."""
    axes = zip(box, np.broadcast_to(centre, len(box)), np.broadcast_to(spread, len(box)), strict=True)
    nodes, weights = zip(
        *(rule(*ends, middle, width, panels, 8) for ends, middle, width in axes), strict=True
    )
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    return grid.reshape(-1, len(box)), reduce(np.multiply.outer, weights).ravel()


def standard_density(family: str, distance: np.ndarray, dof: Any = None) -> np.ndarray:
    """A component's density at `distance` scales from its location."""
    if family != "student-t":
        return np.exp(-np.minimum(distance * distance, 170) / 2) / distance.dtype.type(np.sqrt(TURN))
    from scipy.special import gammaln

    constant = gammaln((dof + 1) / 2) - gammaln(dof / 2) - np.log(np.pi * dof) / 2
    dof, constant = dof.astype(distance.dtype), constant.astype(distance.dtype)
    return np.exp(constant - (dof + 1) / 2 * np.log1p(distance * distance / dof))


def normal_mass(low: float, high: float, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return ndtr((high - location) / scale) - ndtr((low - location) / scale)


def _von_mises_height(scale: np.ndarray) -> np.ndarray:
    """At its mode, over the height of the standard Gaussian."""
    from scipy.special import i0e

    return 1 / (np.sqrt(TURN) * i0e(scale**-2))


def blur_on_cells(
    family: str, location: np.ndarray, scale: np.ndarray, dof: Any, nodes: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Each row's component at each cell's midpoint. One that could fall between midpoints is widened."""
    scale = np.maximum(scale, 0.6 * np.interp(location, nodes, widths))[:, None]
    distance = ((nodes - location[:, None]) / scale).astype(np.float32)
    if family != "von-mises":
        dof = None if dof is None else dof[:, None]
        return standard_density(family, distance, dof) / scale.astype(np.float32)
    half = (scale / 2).astype(np.float32)
    chord = np.sin(distance * half) / half
    return standard_density(family, chord) * _von_mises_height(scale).astype(np.float32)


def posterior_on_cells(
    posteriors: Posteriors, rows: slice, nodes: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    total = np.float32(0)
    for component, weight in enumerate(posteriors.weight[rows].T.astype(np.float32)):
        location = posteriors.location[rows].reshape(len(weight), -1)[:, component]
        scale = posteriors.scale[rows].reshape(len(weight), -1)[:, component]
        dof = None if posteriors.dof is None else posteriors.dof[rows, component]
        total = total + weight[:, None] * blur_on_cells(
            posteriors.family, location, scale, dof, nodes, widths
        )
    return np.asarray(total)


def own_nodes(
    family: str, weight: np.ndarray, location: np.ndarray, scale: np.ndarray, dof: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes (rows, OWN_NODES, dimensions) and weights that integrate against each row's own mixture.

    They are a rank-1 lattice, shifted at random for each row so that the errors average out, and mapped
    through a logistic density, whose tails are heavier than a Gaussian's.
    """
    rows, components = weight.shape
    location, scale = location.reshape(rows, components, -1), scale.reshape(rows, components, -1)
    dimensions = location.shape[2]
    lattice = np.arange(OWN_NODES)[:, None] * np.array([1, 49, 37, 23][: dimensions + 1]) / OWN_NODES
    uniform = (lattice + np.random.default_rng(0).random((rows, 1, dimensions + 1))) % 1
    chosen = (uniform[..., -1:] > weight.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    row, uniform = np.arange(rows)[:, None], uniform[..., :-1].clip(1e-12, 1 - 1e-12)
    distance = np.log(uniform / (1 - uniform))
    location, scale = location[row, chosen], scale[row, chosen]
    if family == "von-mises":
        density = standard_density(family, 2 * np.sin(distance * scale / 2) / scale)
        density *= np.abs(distance * scale) <= np.pi
        density *= scale * _von_mises_height(scale)
    else:
        density = standard_density(family, distance, None if dof is None else dof[row, chosen, None])
    return location + scale * distance, (density / (uniform * (1 - uniform))).prod(axis=2) / OWN_NODES
