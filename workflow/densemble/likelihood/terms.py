"""Each row's log-likelihood: the density at its value, or integrated over its possible true values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood import quadrature
from densemble.likelihood.densities.catalogue import in_range
from densemble.likelihood.densities.density import Density
from densemble.likelihood.kernel import Kernel
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import TURN
from densemble.likelihood.rows import require
from densemble.likelihood.sample import Sample

_CELLS = 384
_MOST_NUMBERS = 800_000_000  # kept for the integrals, of four bytes each
_Normaliser = Callable[[np.ndarray], np.ndarray]
_Rows = Callable[[slice], np.ndarray]


@dataclass(frozen=True)
class Terms:
    """`at(z)` gives a function from a slice of rows to their terms, before the division by `normaliser`."""

    at: Callable[[np.ndarray], _Rows]
    chunk: int
    normaliser: _Normaliser | None = None
    cells: tuple[np.ndarray, np.ndarray] | None = None  # midpoints and widths, if all rows share them
    resolution: float = 0.0  # the narrowest width that the integrals resolve, in spreads


def slices(rows: int, chunk: int) -> Iterator[slice]:
    return (slice(start, start + chunk) for start in range(0, rows, chunk))


class Likelihood:
    """A density and its range, ready to be joined with data."""

    def __init__(self, model: Model, density: Density, sample: Sample) -> None:
        self.model, self.density = model, density
        self._prior = sample.posteriors.prior if sample.posteriors else None
        self._focus = (np.ravel(density.centre)[0], np.ravel(density.spread)[0])
        self._closed = sample.noise is not None and density.smeared is not None and not model.range
        extra, expression = (
            density.smeared if self._closed and density.smeared else (density.x, density.log_density)
        )
        self.kernel = Kernel(density.z, casadi.vertcat(density.y, extra), expression)

    def terms(self, sample: Sample) -> Terms:
        if sample.is_exact or self._closed:
            rows = np.hstack([sample.values, sample.noise if self._closed else sample.covariates])
            return self.terms_at(rows, self.normaliser())
        if sample.posteriors and sample.posteriors.family == "softmax":
            return self._over_classes(sample, sample.posteriors)
        if sample.dimensions > 1 or self.model.covariates:
            return self._over_own_nodes(sample)
        if sample.posteriors:
            return self._over_posterior_cells(sample, sample.posteriors)
        return self._over_noise_cells(sample)

    def terms_at(self, rows: np.ndarray, normaliser: _Normaliser | None) -> Terms:
        return Terms(lambda z: lambda part: self.kernel(rows[part], z), 8192, normaliser)

    def density_at(
        self, z: np.ndarray, values: np.ndarray, covariates: np.ndarray | None = None, truncated: bool = True
    ) -> np.ndarray:
        """The density of true values, normalised over `box`; if `truncated`, zero outside the range."""
        density, values = self.density, np.asarray(values, np.float64).reshape(len(values), -1)
        kernel = Kernel(density.z, casadi.vertcat(density.y, density.x), density.log_density)
        rows = (
            values if covariates is None else np.hstack([values, np.reshape(covariates, (len(values), -1))])
        )
        if rows.shape[1] != density.y.numel() + density.x.numel():
            raise InputError("the density needs as many columns of values and covariates as it was fitted to")
        normaliser = self.normaliser()
        with np.errstate(all="ignore"):
            total = np.exp(normaliser(z)[0, 0]) if normaliser else 1.0
            heights = kernel.exponentiated(rows, z)[:, 0] / total
        return heights * in_range(self.model, values[:, 0]) if truncated else heights

    def box(self) -> np.ndarray:
        """The true value's domain: a row (low, high) for each dimension."""
        density, box = self.density, np.array([self.model.range or (-np.inf, np.inf)], np.float64)
        support = np.array([(part.low, part.high) for part in self._prior.marginals]) if self._prior else box
        if density.angular:
            # The prior's density is zero off its arc, so only the range has to be the interval.
            arc = (box if self.model.range else support)[0]
            if not arc[1] - arc[0] < TURN * (1 - 1e-4):
                return density.centre + np.array([[-np.pi, np.pi]])
            return (arc - TURN * np.round((arc.mean() - density.centre) / TURN))[None]
        box = np.c_[np.maximum(box[:, 0], support[:, 0]), np.minimum(box[:, 1], support[:, 1])]
        if (box[:, 0] >= box[:, 1]).any():
            raise InputError("the range lies outside that of the labels that the networks were trained on")
        return box

    def normaliser(self, refinement: int = 1) -> _Normaliser | None:
        """The terms of the density's integral over `box`, or None where that is 1."""
        truncated = self.model.range or (self._prior and self._prior.marginals)
        if self.model.covariates or (self.density.normalised and not truncated):
            return None
        box = self.box()
        panels = {1: 256 if self.model.is_custom else 64, 2: 10, 3: 4}[len(box)] * refinement
        return self._integral(*quadrature.box_rule(box, self.density.centre, self.density.spread, panels))

    def _integral(self, nodes: np.ndarray, weights: np.ndarray) -> _Normaliser:
        return lambda z: self.kernel.logarithm(weights[None] @ self.kernel.exponentiated(nodes, z))

    def _cells(self, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        return quadrature.rule(low, high, *self._focus, _CELLS, 1)

    def sharpen(self, terms: Terms, z: np.ndarray) -> bool:
        """If the density at z fills only a few of the terms' cells, make future cells finer there."""
        if terms.cells is None:
            return False
        nodes, widths = terms.cells
        mass = widths * self.kernel.exponentiated(nodes[:, None], z)[:, 0]
        share, peak = mass.max() / mass.sum(), mass.argmax()
        if share > 0.04:
            self._focus = (nodes[peak], widths[peak] / share / 2)
        return share > 0.04

    def _on_shared_nodes(
        self, nodes: np.ndarray, widths: np.ndarray, blur: np.ndarray, accepted: np.ndarray
    ) -> Terms:
        """Rows of `blur` over rows of `accepted` (perhaps one for all), each integrated with the density."""
        require(
            blur.any(axis=1), "the prediction lies wholly outside the range, or that of the training labels"
        )

        def at(z: np.ndarray) -> _Rows:
            density = self.kernel.exponentiated(nodes[:, None], z) * widths[:, None]

            def rows(part: slice) -> np.ndarray:
                below = accepted if len(accepted) == 1 else accepted[part]
                return self.kernel.logarithm(blur[part] @ density) - self.kernel.logarithm(below @ density)

            return rows

        return Terms(at, 512, None, (nodes, widths), float(widths.min() / np.ravel(self.density.spread)[0]))

    def _over_posterior_cells(self, sample: Sample, posteriors: Posteriors) -> Terms:
        nodes, widths = self._cells(*self.box()[0])
        prior = posteriors.prior.density(nodes[:, None])
        inverse = np.divide(1, prior, out=np.zeros_like(prior), where=prior > 0).astype(np.float32)
        blur = _filled(
            len(sample), lambda part: quadrature.posterior_on_cells(posteriors, part, nodes, widths) * inverse
        )
        return self._on_shared_nodes(nodes, widths, blur, (prior > 0)[None])

    def _over_noise_cells(self, sample: Sample) -> Terms:
        """The range selects measured values, so true ones from beyond it count too."""
        values, noise = sample.values[:, 0], sample.noise[:, 0]
        low, high = self.model.range or (-np.inf, np.inf)
        if self.density.angular:
            nodes, widths = self._cells(*(self.density.centre + np.array([-np.pi, np.pi])))
            # Noise this large leaves an angle uniform to 1e-8. Smaller noise wraps round fewer turns.
            noise = np.minimum(noise, 6)
            turns = int(noise.max()) + 1
            shifts = TURN * np.arange(-turns, turns + 1)
            values = nodes[0] + (values - nodes[0]) % TURN
            if self.model.range:
                low, high = np.array([low, high]) - TURN * np.round(
                    ((low + high) / 2 - self.density.centre) / TURN
                )
        else:
            margin, tail = 8 * noise.max(), 1e4 * np.ravel(self.density.spread)[0]
            nodes, widths = self._cells(
                max(low, values.min() - tail) - margin, min(high, values.max() + tail) + margin
            )
            shifts = np.zeros(1)

        def measured(part: slice) -> Any:
            images = (values[part] + shift for shift in shifts)
            return sum(
                quadrature.blur_on_cells("gaussian", image, noise[part], None, nodes, widths)
                for image in images
            )

        def selected(part: slice) -> Any:
            sigma = np.maximum(noise[part, None], 0.6 * widths)
            return sum(quadrature.normal_mass(low, high, nodes + shift, sigma) for shift in shifts)

        accepted = _filled(len(sample), selected) if self.model.range else np.ones((1, _CELLS))
        return self._on_shared_nodes(nodes, widths, _filled(len(sample), measured), accepted)

    def _over_classes(self, sample: Sample, posteriors: Posteriors) -> Terms:
        classes = np.arange(posteriors.weight.shape[1], dtype=np.float64)
        nodes = np.broadcast_to(classes[:, None], (len(sample), len(classes), 1))
        return self._on_own_nodes(sample, nodes, posteriors.weight, None)

    def _over_own_nodes(self, sample: Sample) -> Terms:
        if sample.dimensions > 3:
            raise InputError("the integrated likelihood handles at most 3 dimensions; fit fewer at a time")
        _check_size(len(sample), 4 * quadrature.OWN_NODES * (1 + sample.dimensions))
        if (mixture := sample.posteriors) is None:
            nodes, weights = quadrature.own_nodes(
                "gaussian", np.ones((len(sample), 1)), sample.values, sample.noise, None
            )
        else:
            nodes, weights = quadrature.own_nodes(
                mixture.family, mixture.weight, mixture.location, mixture.scale, mixture.dof
            )
        return self._on_own_nodes(sample, nodes, weights, self.normaliser())

    def _on_own_nodes(
        self, sample: Sample, nodes: np.ndarray, weights: np.ndarray, normaliser: _Normaliser | None
    ) -> Terms:
        if self._prior:
            prior = self._prior.density(nodes)
            weights = np.divide(weights, prior, out=np.zeros_like(prior), where=prior > 0)
            require(
                weights.any(axis=1), "the prediction lies wholly outside the range of the training labels"
            )
        count = nodes.shape[1]

        def rows(part: slice, z: np.ndarray) -> np.ndarray:
            flat = np.hstack(
                [nodes[part].reshape(-1, nodes.shape[2]), sample.covariates[part].repeat(count, axis=0)]
            )
            density = self.kernel.exponentiated(flat, z).reshape(len(flat) // count, count, -1)
            return self.kernel.logarithm((weights[part, None] @ density)[:, 0])

        return Terms(lambda z: lambda part: rows(part, z), 8192 // count, normaliser)


def _filled(rows: int, compute: _Rows) -> np.ndarray:
    _check_size(rows, _CELLS)
    matrix = np.empty((rows, _CELLS), np.float32)
    for part in slices(rows, 128):
        matrix[part] = compute(part)
    return matrix


def _check_size(rows: int, numbers_a_row: int) -> None:
    if rows * numbers_a_row > _MOST_NUMBERS:
        raise InputError(
            f"this likelihood takes at most {_MOST_NUMBERS // numbers_a_row:,} rows, not {rows:,}; "
            "fit the table in parts, and average"
        )
