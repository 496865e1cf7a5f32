"""Each row's log-likelihood: the density at its value, or integrated over its possible true values."""

from dataclasses import replace
from functools import cached_property

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood import own_nodes, quadrature, shared_nodes
from densemble.likelihood.densities.catalogue import in_range
from densemble.likelihood.densities.density import Density
from densemble.likelihood.integrals import Integrator
from densemble.likelihood.kernel import Kernel, Vectorised
from densemble.likelihood.landmarks import find_edges
from densemble.likelihood.model import Model
from densemble.likelihood.prior import TURN
from densemble.likelihood.sample import FitSample
from densemble.likelihood.terms import Focus, Normaliser, Terms


class Likelihood:
    """A density and its range, ready to be joined with data. Integrals put their nodes around `focus`."""

    def __init__(self, model: Model, density: Density, sample: FitSample) -> None:
        self.model, self.density = model, density
        self._total = float(sample.weights.sum()) if model.is_extended else None
        self._exact = sample.is_exact
        self._prior = sample.posteriors.prior if sample.posteriors else None
        smeared = density.smeared if sample.noise is not None and not model.range else None
        self._smeared = (
            Kernel(density.z, casadi.vertcat(density.y, smeared[0]), smeared[1]) if smeared else None
        )
        if sample.dimensions > 3 and not (sample.is_exact or smeared):
            raise InputError("the integrated likelihood handles at most 3 dimensions; fit fewer at a time")
        self._covariates = sample.covariates[sample.weights.argmax()]
        centre, spread = np.atleast_1d(density.centre, density.spread)
        self.focus = Focus(centre, np.diag(spread), self.edges(density.start))

    def edges(self, z: np.ndarray) -> np.ndarray:
        """Where a user's density of one value jumps; no built-in one does."""
        if not self.model.is_custom or self.density.y.numel() > 1:
            return np.empty(0)
        return find_edges(self.kernel, self.density, z, self._covariates)

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(
            self.density.z, casadi.vertcat(self.density.y, self.density.x), self.density.log_density
        )

    @cached_property
    def integrals(self) -> Integrator:
        return Integrator(self.kernel, self.density)

    @cached_property
    def _log_total(self) -> Kernel:
        return Kernel(self.density.z, self.density.y, self.density.log_total)

    def terms(self, sample: FitSample) -> Terms:
        if self._smeared:
            return _at_points(self._smeared, np.hstack([sample.values, sample.noise]), None)
        if sample.is_exact:
            rows = np.hstack([sample.values, sample.covariates])
            return self.terms_at(rows, self.normaliser(sample.covariates))
        if sample.posteriors and sample.posteriors.family == "softmax":
            return own_nodes.class_terms(self.kernel, sample, sample.posteriors)
        if self.samples_each_row(sample):
            return own_nodes.mixture_terms(self.kernel, sample, self.focus, self.normaliser())
        if sample.posteriors:
            low, high = self.box()[0]
            return shared_nodes.posterior_terms(self.kernel, sample.posteriors, low, high, self.focus)
        return shared_nodes.noise_terms(
            self.kernel, sample, self.model.range, self.density.angular, self.focus
        )

    def samples_each_row(self, sample: FitSample) -> bool:
        """Whether rows are integrated by importance sampling, which is slow and needs a true `focus`."""
        is_sum = sample.is_exact or self._smeared or (self._prior and self._prior.kind == "class")
        return not is_sum and (sample.dimensions > 1 or bool(self.model.covariates))

    def terms_at(self, rows: np.ndarray, normaliser: Normaliser | None) -> Terms:
        return replace(_at_points(self.kernel, rows, normaliser), total=self._total)

    def density_at(
        self, z: np.ndarray, values: np.ndarray, covariates: np.ndarray | None = None, truncated: bool = True
    ) -> np.ndarray:
        """The density of true values, normalised over its domain; if `truncated`, zero outside the range."""
        rows = np.asarray(values, np.float64).reshape(len(values), -1)
        if covariates is not None:
            rows = np.hstack([rows, np.reshape(covariates, (len(rows), np.size(covariates) // len(rows)))])
        if rows.shape[1] != self.density.y.numel() + self.density.x.numel():
            raise InputError("the density needs as many columns of values and covariates as it was fitted to")
        with np.errstate(all="ignore"):
            normaliser = self.normaliser(rows[:, self.density.y.numel() :])
            heights = np.nan_to_num(
                np.exp(self.kernel(rows, z)[:, 0] - (normaliser(z)[:, 0] if normaliser else 0))
            )
        inside = in_range(self.model, rows[:, : max(len(self.model.ranges), 1)]).all(axis=1)
        return heights * inside if truncated else heights

    def components_at(self, z: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
        """The terms of a sum of shapes, which add up to `density_at`."""
        density = self.density
        if not density.components:
            return {}
        shares = casadi.vertcat(*density.components.values()) / casadi.exp(density.log_total)
        heights = Vectorised(density.y, density.z, shares)(np.reshape(values, (-1, 1)), z)
        return dict(zip(density.components, heights.T, strict=True))

    def shares_in(self, z: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The density's integral between each two edges, for one column without covariates."""
        normaliser, boxes = self.normaliser(), np.c_[edges[:-1], edges[1:]][:, None]
        return self.integrals(z, boxes, np.empty((1, 0)))[:, 0] / np.exp(
            normaliser(z)[0, 0] if normaliser else 0
        )

    def normaliser(self, covariates: np.ndarray | None = None) -> Normaliser | None:
        """The terms of the density's integral over the range and the prior's support; None if that is 1."""
        model, density = self.model, self.density
        if density.log_total is not None:
            return lambda z: self._log_total(np.zeros((1, 1)), z)
        truncated = model.limits or (self._prior and self._prior.marginals and not model.covariates)
        if density.normalised and not truncated:
            return None
        box, focus = self.box(), self.focus
        if self._exact and (model.is_custom or len(box) > 1):
            return self._adaptive(box, covariates if model.covariates else None)
        if len(box) > 1:
            nodes, weights = quadrature.box_rule(box, focus, 48 if len(box) == 2 else 20)
        else:
            panels = 256 if model.is_custom else 64
            nodes, weights = quadrature.rule(
                box[0, 0], box[0, 1], focus.centre[0], focus.root[0, 0], panels, 8, focus.edges
            )
        nodes = nodes.reshape(len(nodes), -1)
        return lambda z: self.kernel.logarithm(weights[None] @ self.kernel.exponentiated(nodes, z))

    def _adaptive(self, box: np.ndarray, covariates: np.ndarray | None) -> Normaliser:
        if covariates is None:
            distinct, rows = np.empty((1, 0)), np.zeros(1, int)
        else:
            distinct, rows = np.unique(covariates, axis=0, return_inverse=True)
        return lambda z: self.kernel.logarithm(self.integrals(z, box[None], distinct))[rows]

    def box(self) -> np.ndarray:
        """The true value's domain: a row (low, high) for each dimension."""
        box, centre = (
            np.array(self.model.limits or [(-np.inf, np.inf)] * len(self.focus.centre)),
            self.focus.centre,
        )
        support = np.array([(part.low, part.high) for part in self._prior.marginals]) if self._prior else box
        if self.density.angular:
            # The prior's density is zero off its arc, so only the range has to be the interval.
            arc = (box if self.model.range else support)[0]
            if not arc[1] - arc[0] < TURN * (1 - 1e-4):
                return centre + np.array([[-np.pi, np.pi]])
            return (arc - TURN * np.round((arc.mean() - centre) / TURN))[None]
        box = np.c_[np.maximum(box[:, 0], support[:, 0]), np.minimum(box[:, 1], support[:, 1])]
        if (box[:, 0] >= box[:, 1]).any():
            raise InputError("the range lies outside that of the labels that the networks were trained on")
        return box


def _at_points(kernel: Kernel, rows: np.ndarray, normaliser: Normaliser | None) -> Terms:
    return Terms(lambda z: lambda part: kernel(rows[part], z), 4096, normaliser)
