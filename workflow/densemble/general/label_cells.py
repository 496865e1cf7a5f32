"""Cells in the space of the label: fine where a sample lies, each holding some of the held-out labels.

A cell is the region nearest to its labels, so a rounded value keeps its whole interval and a gap has no cell.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import spatial

from densemble.errors import InputError
from densemble.likelihood import quadrature
from densemble.likelihood.densities.density import centre_and_spread
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import TURN, Prior
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import FitSample
from densemble.likelihood.terms import slices

# By the label's dimensions.
_MOST_CELLS = {1: 80, 2: 200, 3: 300}
_NODES_AN_AXIS = {1: 8192, 2: 160, 3: 36}
_FEWEST_MEMBERS, _CANDIDATES = 4, 20_000
_BEYOND = 1.5  # how far the nodes reach past the labels, in stretched units


@dataclass(frozen=True)
class Stretch:
    """A coordinate that is linear within `spread` of `centre`, and logarithmic beyond."""

    centre: np.ndarray
    spread: np.ndarray
    periodic: bool = False

    @classmethod
    def around(cls, sample: FitSample) -> "Stretch":
        assert sample.posteriors
        if sample.posteriors.prior.kind != "angle":
            return cls(*centre_and_spread(sample))
        resultant = np.exp(1j * sample.values).mean(axis=0)
        spread = np.sqrt(2 * (1 - np.abs(resultant)) + np.median(sample.posteriors.sigma) ** 2 / 4)
        return cls(np.angle(resultant), spread, periodic=True)

    def unwrapped(self, labels: np.ndarray) -> np.ndarray:
        return self.centre + (labels - self.centre + np.pi) % TURN - np.pi if self.periodic else labels

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        return np.arcsinh((self.unwrapped(labels) - self.centre) / self.spread)


@dataclass(frozen=True)
class Nodes:
    """Points for integrals over the cells. Those beyond the labels count towards the outermost cells."""

    labels: np.ndarray
    volumes: np.ndarray
    cells: np.ndarray
    inside: np.ndarray
    """Whether each node lies within the range of the training labels."""
    edges: np.ndarray
    """The edges of the grid's boxes, in a column for each component of the label."""


class LabelCells:
    def __init__(self, labels: np.ndarray, prior: Prior, stretch: Stretch) -> None:
        self.prior, self.stretch = prior, stretch
        self._labels = stretch.unwrapped(labels)
        if prior.kind == "class":
            self._places, self._cells = stretch(_classes(labels, prior)), np.arange(len(prior.shares))
        else:
            self._places, counts = np.unique(stretch(labels), axis=0, return_counts=True)
            self._cells = _partition(self._places, counts)
        self._tree = spatial.KDTree(self._places)
        self.members = self.of(labels)
        self.counts = np.bincount(self.members)
        self.centres = self.means(self._labels)

    def __len__(self) -> int:
        return len(self.counts)

    def of(self, labels: np.ndarray) -> np.ndarray:
        return self._cells[self._tree.query(self.stretch(labels))[1]]

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each cell's mean of `values`, which has a row for each held-out label."""
        return np.transpose([np.bincount(self.members, column) for column in values.T] / self.counts)

    def covariance_of_sum(self, terms: np.ndarray) -> np.ndarray:
        """The covariance of the sum of `terms` (a row for each held-out example), at fixed cell counts."""
        scatter = terms - self.means(terms)[self.members]
        return (scatter.T * (self.counts / (self.counts - 1))[self.members]) @ scatter

    def spread(self, masses: np.ndarray) -> np.ndarray:
        """Weights for the held-out labels that give the cells these shares."""
        return (masses / masses.sum() / self.counts)[self.members]

    def kernel(self, width: float) -> np.ndarray:
        """A Gaussian of this `width` in stretched units, between all cells. Classes have no neighbours."""
        if self.prior.kind == "class":
            return np.eye(len(self))
        places = self.stretch(self.centres)
        return np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / (2 * width**2 + 1e-12))

    def blurred(self, masses: np.ndarray, width: float) -> np.ndarray:
        kernel = (self.kernel(width) + 1e-12) * self.sizes
        return masses @ (kernel / kernel.sum(axis=1, keepdims=True))

    def fitted_weights(self, fit: Fit, covariates: np.ndarray) -> np.ndarray:
        """Weights that give the held-out labels the fitted density, each at its row of `covariates`."""
        if covariates.size:
            parts = [
                np.take_along_axis(
                    self.conditional_masses(fit, covariates[part]), self.members[part, None], 1
                )
                for part in slices(len(covariates), 2048)
            ]
            masses = np.vstack(parts)[:, 0]
        else:
            masses = np.bincount(
                self.nodes.cells, fit.density(self.nodes.labels) * self.nodes.volumes, len(self)
            )
            masses = masses[self.members]
        weights = masses / self.counts[self.members]
        return weights / weights.sum()

    def conditional_masses(self, fit: Fit, covariates: np.ndarray) -> np.ndarray:
        """The fitted density's share in each cell, for each row of `covariates`."""
        volumes = np.bincount(self.nodes.cells, self.nodes.volumes * self.nodes.inside, len(self))
        heights = fit.density(
            np.tile(self.centres, (len(covariates), 1)), covariates.repeat(len(self), axis=0)
        )
        masses = heights.reshape(len(covariates), -1) * volumes + 1e-200
        return masses / masses.sum(axis=1, keepdims=True)

    def heights(self, posteriors: Posteriors) -> np.ndarray:
        """Each posterior's density in each cell. One that is narrower than a cell is widened to it."""
        if posteriors.family == "softmax":
            return posteriors.weight.astype(np.float32)
        heights = np.empty((len(posteriors), len(self)), np.float32)
        for part in slices(len(posteriors), 1024):
            heights[part] = self._heights(posteriors.take(part))
        return heights

    def _heights(self, posteriors: Posteriors) -> np.ndarray:
        # In units of the spread, so that single precision serves for any labels.
        unit = 1.0 if self.stretch.periodic else self.stretch.spread

        def scaled(lengths: np.ndarray) -> np.ndarray:
            return (lengths / unit).astype(np.float32).T

        shape = (*posteriors.weight.shape, -1)
        locations = scaled(posteriors.location.reshape(shape) - self.stretch.centre)[..., None]
        scales = scaled(posteriors.scale.reshape(shape))[..., None]
        dof = None if posteriors.dof is None else posteriors.dof.T[..., None]
        weights = posteriors.weight.T * np.exp(-posteriors.log_mass.clip(min=-30))
        heights = weights.astype(np.float32)[..., None]
        axes = scaled(self.centres - self.stretch.centre), scaled(self._blur), locations, scales
        for centre, blur, location, scale in zip(*axes, strict=True):
            widened = np.maximum(scale, blur)
            heights = heights * quadrature.component_density(
                posteriors.family, centre - location, widened, dof
            )
        return heights.sum(axis=0)

    @cached_property
    def nodes(self) -> Nodes:
        if self.prior.kind == "class":
            ones, edges = np.ones(len(self)), np.arange(len(self) + 1)[:, None] - 0.5
            return Nodes(self.centres, ones, np.arange(len(self)), ones > 0, edges)
        stretch, count = self.stretch, _NODES_AN_AXIS[self._places.shape[1]]
        if stretch.periodic:
            high = np.arcsinh(np.pi / stretch.spread)
            low = -high
        else:
            low, high = stretch(self.prior.box.T) + np.array([[-_BEYOND], [_BEYOND]])
        axes = low + np.outer((np.arange(count) + 0.5) / count, high - low)
        places = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, len(low))
        labels = stretch.centre + stretch.spread * np.sinh(places)
        volumes = (np.cosh(places) * stretch.spread * (high - low) / count).prod(axis=1)
        first, last = self.prior.box.T
        offsets = (labels - first) % TURN if stretch.periodic else labels - first
        inside = ((offsets >= 0) & (offsets <= last - first)).all(axis=1)
        edges = stretch.centre + stretch.spread * np.sinh(np.linspace(low, high, count + 1))
        return Nodes(labels, volumes, self.of(labels), inside, edges)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The cells' relative volumes, in stretched units."""
        return np.bincount(self.nodes.cells, self.nodes.inside, len(self)) + 1e-3

    @cached_property
    def _blur(self) -> np.ndarray:
        places = self.stretch(self.centres)
        spacing = spatial.KDTree(places).query(places, [2])[0]
        return 0.6 * spacing * self.stretch.spread * np.cosh(places)


def _classes(labels: np.ndarray, prior: Prior) -> np.ndarray:
    counts = np.bincount(labels[:, 0].astype(int), minlength=len(prior.shares))
    if counts.min() < 2:
        raise InputError(
            f"only {counts.min()} of the held-out examples are of class number {counts.argmin()} (counted "
            "from 0), too few to check the fit; label more of them, or raise the shares under split"
        )
    return np.arange(len(counts), dtype=np.float64)[:, None]


def _partition(places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A cell for each place: evenly spaced centres (Gonzalez 1985), less those that few labels are near."""
    candidates = places[:: -(-len(places) // _CANDIDATES)]
    # Far from the sample, where few of its labels can be, the cells are larger.
    squeezed = 3 * np.arcsinh(candidates / 3)
    chosen, distances = [int(np.abs(squeezed).sum(axis=1).argmin())], np.inf
    for _ in range(min(_MOST_CELLS[places.shape[1]], len(candidates)) - 1):
        distances = np.minimum(distances, ((squeezed - squeezed[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(np.argmax(distances)))
    centres = candidates[np.sort(chosen)]
    while len(centres) > 1:
        cells = spatial.KDTree(centres).query(places)[1]
        members = np.bincount(cells, counts, len(centres))
        sparse = np.flatnonzero(members < _FEWEST_MEMBERS)
        if not len(sparse):
            return cells
        # A few at a time, so that sparse neighbours can join one another.
        centres = np.delete(centres, sparse[::3], axis=0)
    raise InputError(
        f"{counts.sum()} held-out labels are too few to check the fit; label more examples, or raise the "
        "shares under split"
    )
