"""Integrals over a scalar's true value on cells that all rows share, so that a pass is one matrix product."""

from functools import partial
from typing import Any

import numpy as np

from densemble.errors import require
from densemble.likelihood import quadrature
from densemble.likelihood.kernel import Kernel
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import TURN
from densemble.likelihood.sample import FitSample
from densemble.likelihood.terms import Focus, Rows, Terms, check_size, slices

_CELLS = 384


def posterior_terms(kernel: Kernel, posteriors: Posteriors, low: float, high: float, focus: Focus) -> Terms:
    """∫ q p / p₀ over ∫ p, both on the part of the prior's support from `low` to `high`."""
    cells = _Cells(low, high, focus)
    prior = posteriors.prior.density(cells.nodes[:, None])
    inverse = np.divide(prior.max(), prior, out=np.zeros_like(prior), where=prior > 0).astype(np.float32)
    location, scale = (
        each.reshape(posteriors.weight.shape) for each in (posteriors.location, posteriors.scale)
    )

    def mixture(part: slice) -> np.ndarray:
        total = np.zeros(1, np.float32)
        for index, weight in enumerate(posteriors.weight[part].T.astype(np.float32)):
            dof = None if posteriors.dof is None else posteriors.dof[part, index, None]
            total = total + weight[:, None] * cells.blur(
                posteriors.family, location[part, index], scale[part, index], dof
            )
        return total * inverse

    return cells.terms(kernel, cells.filled(len(posteriors), mixture), (prior > 0)[None] * prior.max())


def noise_terms(
    kernel: Kernel, sample: FitSample, span: tuple[float, float] | None, angular: bool, focus: Focus
) -> Terms:
    """The density convolved with each row's noise. `span` selects measured values, not true ones."""
    values, noise = sample.values[:, 0], sample.noise[:, 0]
    (low, high), centre = span or (-np.inf, np.inf), focus.centre[0]
    if angular:
        cells = _Cells(centre - np.pi, centre + np.pi, focus)
        # Noise this large leaves an angle uniform to 1e-8. Smaller noise wraps round fewer turns.
        noise = np.minimum(noise, 6)
        turns = int(noise.max()) + 1
        shifts = TURN * np.arange(-turns, turns + 1)
        values = centre + (values - centre + np.pi) % TURN - np.pi
        if span:
            low, high = np.array(span) - TURN * np.round(((low + high) / 2 - centre) / TURN)
    else:
        margin, tail = 8 * noise.max(), 1e4 * focus.root[0, 0]
        ends = max(low, values.min() - tail) - margin, min(high, values.max() + tail) + margin
        cells = _Cells(*ends, focus, reached=(values.min() - margin, values.max() + margin))
        shifts = np.zeros(1)

    def measured(part: slice) -> Any:
        return sum(cells.blur("gaussian", values[part] + shift, noise[part]) for shift in shifts)

    def selected(part: slice) -> Any:
        from scipy.special import ndtr

        sigma = np.maximum(noise[part, None], 0.6 * cells.widths)
        images = (cells.nodes + shift for shift in shifts)
        return sum(ndtr((high - image) / sigma) - ndtr((low - image) / sigma) for image in images)

    accepted = cells.filled(len(sample), selected) if span else np.ones((1, len(cells.nodes)))
    return cells.terms(kernel, cells.filled(len(sample), measured), accepted)


class _Cells:
    """The nodes that all rows share. Beyond the span that rows have `reached`, a few serve to normalise."""

    def __init__(
        self, low: float, high: float, focus: Focus, reached: tuple[float, float] | None = None
    ) -> None:
        self._edges, self._span = focus.edges, np.array([[low, high]])
        rule = partial(quadrature.rule, centre=focus.centre[0], spread=focus.root[0, 0], edges=focus.edges)
        first, last = reached or (low, high)
        # A stretch beyond the rows that is shorter than their own span is not worth parting off.
        before = [rule(low, first, panels=8, order=4)] if first - low > last - first else []
        after = [rule(last, high, panels=8, order=4)] if high - last > last - first else []
        count = _CELLS - 32 * len(before + after)
        inner = rule(first if before else low, last if after else high, panels=count, order=1)
        self.nodes, self.widths = map(np.concatenate, zip(*before, inner, *after, strict=True))

    def filled(self, rows: int, compute: Rows) -> np.ndarray:
        check_size(rows, 4 * len(self.nodes))
        matrix = np.empty((rows, len(self.nodes)), np.float32)
        for part in slices(rows, 128):
            matrix[part] = compute(part)
        return matrix

    def blur(self, family: str, location: np.ndarray, scale: np.ndarray, dof: Any = None) -> np.ndarray:
        """Each row's component at each midpoint. One that could fall between midpoints is widened."""
        scale = np.maximum(scale, 0.6 * np.interp(location, self.nodes, self.widths))[:, None]
        # Per narrowest cell, so that single precision serves in any units.
        unit = 1.0 if family == "von-mises" else self.widths.min()
        distance = ((self.nodes - location[:, None]) / unit).astype(np.float32)
        return quadrature.component_density(family, distance, scale / unit, dof) * np.float32(
            self.widths.min() / unit
        )

    def terms(self, kernel: Kernel, blur: np.ndarray, accepted: np.ndarray) -> Terms:
        """Rows of `blur` over rows of `accepted` (perhaps one for all), each integrated with the density."""
        require(
            blur.max(axis=1) > 1e-22,
            "the prediction lies far outside the range, or that of the training labels",
        )

        def masses(z: np.ndarray) -> np.ndarray:
            return kernel.exponentiated(self.nodes[:, None], z) * self.widths[:, None]

        def at(z: np.ndarray) -> Rows:
            mass = masses(z)
            return lambda part: (
                kernel.logarithm(blur[part] @ mass / self.widths.min())
                - kernel.logarithm((accepted if len(accepted) == 1 else accepted[part]) @ mass)
            )

        def refocus(z: np.ndarray) -> Focus | None:
            mass = masses(z)[:, 0] * accepted[0]
            share, peak = mass.max() / mass.sum(), mass.argmax()
            better = Focus(self.nodes[[peak]], self.widths[[peak], None] / share / 2, self._edges)
            return better if share > 0.04 else None

        cells = self._span, lambda z: kernel.logarithm(masses(z).sum(axis=0, keepdims=True))
        return Terms(at, 256, resolution=self.widths.min(), refocus=refocus, cells=cells)
