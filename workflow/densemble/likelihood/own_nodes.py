"""Integrals over the true value on nodes of each row's own: for classes, vectors and covariates."""

from collections.abc import Callable

import numpy as np

from densemble.errors import require
from densemble.likelihood import quadrature
from densemble.likelihood.kernel import Kernel
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior
from densemble.likelihood.sample import FitSample
from densemble.likelihood.terms import Focus, Normaliser, Terms, check_size, slices

# A rank-1 lattice with a small worst-case error for periodic integrands, found by search.
_NODES, _GENERATOR = 59, np.array([1, 18, 7, 27])
_BREADTH = 0.8  # of the logistic proposal, whose standard deviation is then 1.45


def class_terms(kernel: Kernel, sample: FitSample, posteriors: Posteriors) -> Terms:
    classes = np.arange(posteriors.weight.shape[1], dtype=np.float64)
    nodes = np.broadcast_to(classes[:, None], (len(sample), len(classes), 1))
    integrals = _Integrals(kernel, sample, nodes, _over_prior(posteriors.weight, nodes, posteriors.prior))
    return Terms(integrals.at, integrals.chunk)


def mixture_terms(kernel: Kernel, sample: FitSample, focus: Focus, normaliser: Normaliser | None) -> Terms:
    """Importance sampling where the product of each row's blur and the density would lie, if Gaussian."""
    check_size(len(sample), 8 * _NODES * (1 + sample.dimensions))
    nodes, weights = np.empty((len(sample), _NODES, sample.dimensions)), np.empty((len(sample), _NODES))
    rng = np.random.default_rng(0)
    for part in slices(len(sample), 2048):
        nodes[part], weights[part] = _nodes(sample.take(np.arange(len(sample))[part]), focus, rng)
    require(weights.any(axis=1), "the prediction lies far outside the range of the training labels")
    integrals = _Integrals(kernel, sample, nodes, weights)

    def refocus(z: np.ndarray) -> Focus | None:
        better = integrals.focus(z, focus.centre)
        ratios = np.linalg.svd(np.linalg.solve(focus.root, better.root), compute_uv=False)
        shift = np.linalg.norm(np.linalg.solve(focus.root, better.centre - focus.centre))
        return None if ratios.min() > 0.65 and ratios.max() < 1.2 and shift < 0.4 else better

    resolution = 0.0 if sample.covariates.size else 0.35 * np.diag(focus.root)
    return Terms(integrals.at, integrals.chunk, normaliser, resolution, refocus)


def _nodes(sample: FitSample, focus: Focus, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    rows, size, mixture = len(sample), sample.dimensions, sample.posteriors
    family, dof = (mixture.family, mixture.dof) if mixture else ("gaussian", None)
    shares = mixture.weight if mixture else np.ones((rows, 1))
    location = (mixture.location if mixture else sample.values).reshape(rows, -1, size) - focus.centre
    scale = (mixture.scale if mixture else sample.noise).reshape(rows, -1, size)
    variance = scale**2
    if dof is not None:
        # Far from its location a Student-t is as flat as a much wider Gaussian.
        variance = variance + location**2 / (dof[..., None] + 1)
    # An angle's mass may lie on either side of the turn, so its nodes follow the blur alone.
    precision = np.linalg.inv(focus.root @ focus.root.T) * (family != "von-mises")
    covariance = np.linalg.inv(precision + np.eye(size) / variance[..., None])
    centre, root = (
        (covariance @ (location / variance)[..., None])[..., 0],
        _BREADTH * np.linalg.cholesky(covariance),
    )
    # Each row's lattice is shifted at random, so that the rows' errors average out.
    uniform = (
        np.outer(np.arange(_NODES), _GENERATOR[: size + 1]) / _NODES + rng.random((rows, 1, size + 1))
    ) % 1
    chosen = np.arange(rows)[:, None], (uniform[..., -1:] > shares.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    uniform = uniform[..., :-1].clip(1e-12, 1 - 1e-12)
    nodes = centre[chosen] + np.einsum("nmij,nmj->nmi", root[chosen], np.log(uniform / (1 - uniform)))
    distance = nodes - location[chosen]
    blur = quadrature.component_density(
        family, distance, scale[chosen], None if dof is None else dof[chosen][..., None]
    )
    if family == "von-mises":
        blur *= np.abs(distance) <= np.pi
    weights = (blur * np.diagonal(root, 0, 2, 3)[chosen] / (uniform * (1 - uniform))).prod(axis=2) / _NODES
    nodes += focus.centre
    return nodes, _over_prior(weights, nodes, mixture.prior) if mixture else weights


def _over_prior(weights: np.ndarray, nodes: np.ndarray, prior: Prior) -> np.ndarray:
    density = prior.density(nodes)
    return np.divide(weights, density, out=np.zeros_like(density), where=density > 0)


class _Integrals:
    def __init__(self, kernel: Kernel, sample: FitSample, nodes: np.ndarray, weights: np.ndarray) -> None:
        self._kernel, self._sample, self._nodes, self._weights = kernel, sample, nodes, weights
        self.chunk = 4096 // nodes.shape[1]

    def at(self, z: np.ndarray) -> Callable[[slice], np.ndarray]:
        return lambda part: self._kernel.logarithm(
            np.einsum("nm,tnm->nt", self._weights[part], self._density(part, z))
        )

    def focus(self, z: np.ndarray, near: np.ndarray) -> Focus:
        """The mean and covariance of the rows' true values, given the density at z."""
        shares, size = self._sample.shares, self._nodes.shape[2]
        first, second = np.zeros(size), np.zeros((size, size))
        for part in slices(len(shares), self.chunk):
            mass = self._weights[part] * self._density(part, z)[0]
            mass = np.nan_to_num(mass * (shares[part] / mass.sum(axis=1))[:, None]).ravel()
            offsets = self._nodes[part].reshape(-1, size) - near
            first, second = first + mass @ offsets, second + (offsets.T * mass) @ offsets
        return Focus(near + first, np.linalg.cholesky(second - np.outer(first, first)))

    def _density(self, part: slice, z: np.ndarray) -> np.ndarray:
        rows, count, size = self._nodes[part].shape
        flat = np.hstack(
            [self._nodes[part].reshape(-1, size), self._sample.covariates[part].repeat(count, axis=0)]
        )
        return self._kernel.exponentiated(flat, z).T.reshape(-1, rows, count)
