"""A sample's label density in bins, with its errors and the fitted shape, for each component of the label."""

import numpy as np
from scipy import sparse

from densemble.general.label_density import LabelDensity
from densemble.storage.columns import join
from densemble.storage.parquet import Columns

_BINS = 30
_LEFT_OUT = 0.001  # of the labels, at each end


def density_columns(density: LabelDensity) -> Columns:
    cells, step, nodes = density.cells, density.step, density.cells.nodes
    members = sparse.csr_array((np.ones(len(cells.members)), (cells.members, np.arange(len(cells.members)))))
    masses, slopes = members @ step.updated_weights, members @ (step.weights[:, None] * step.changes)
    fitted = members @ cells.fitted_weights(density.fit, density.covariates)
    # Each cell's mass is spread evenly over its nodes.
    volumes = nodes.volumes * (nodes.inside + 1e-12)
    shares = volumes / np.bincount(nodes.cells, volumes, len(cells))[nodes.cells]
    parts = []
    for axis, (values, edges) in enumerate(zip(nodes.labels.T, nodes.edges.T, strict=True)):
        if cells.prior.kind != "class":
            edges = _shown_edges(edges, values, shares * np.maximum(masses, fitted)[nodes.cells])
        widths = np.diff(edges)
        into_bins = np.histogram2d(values, nodes.cells, [edges, np.arange(len(cells) + 1)], weights=shares)[0]
        found, moves = (into_bins @ masses).clip(min=0), into_bins @ slopes
        variances = ((moves @ step.covariance) * moves).sum(axis=1)
        if cells.prior.kind != "class":
            # Detail that is finer than the summaries is known no better than a histogram's.
            variances += found / len(density.comparison.sample)
        parts.append(
            {
                "component": np.full(len(widths), axis + 1),
                "low": edges[:-1],
                "high": edges[1:],
                "density": found / widths,
                "error": np.sqrt(variances) / widths,
                "fitted": into_bins @ fitted / widths,
            }
        )
    return join(parts)


def _shown_edges(edges: np.ndarray, values: np.ndarray, masses: np.ndarray) -> np.ndarray:
    ends = np.quantile(values, [_LEFT_OUT, 1 - _LEFT_OUT], weights=masses, method="inverted_cdf")
    first, last = np.searchsorted(edges, ends) - [1, 0]
    return edges[np.unique(np.linspace(first, last, _BINS + 1).round().astype(int))]
