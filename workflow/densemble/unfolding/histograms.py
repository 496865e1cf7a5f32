"""A measured histogram and a response matrix, restated as weighted events at the centres of their bins."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from densemble.errors import InputError
from densemble.settings import Settings
from densemble.storage.matrices import read_matrix
from densemble.unfolding.events import ALL, Coordinates, Data, Simulation
from densemble.unfolding.resolution import MeasuredAxis
from densemble.unfolding.settings import Unfolding

_Numbers = Path | tuple[float, ...]
_Matrix = Path | tuple[tuple[float, ...], ...]
_UNEXPLAINED = 3  # times the overflow that the edge bin's own events would give
_EXACT = 1e-6  # the relative error of a probability that comes without one


class Histograms(Settings):
    """Each array is a list, or a file. It may have an underflow and an overflow bin."""

    histogram: _Numbers
    histogram_errors: _Numbers | None = Field(None, description="Default: the square roots of the counts")
    response: _Matrix = Field(description="Simulated counts, or the chances of being measured in each bin")
    response_errors: _Matrix | None = None
    response_rows: Literal["measured", "true"]
    generated: _Numbers | None = Field(None, description="Simulated counts in the true bins, accepted or not")
    accepted: Literal["all"] | None = None
    edges: tuple[float, ...] = Field(min_length=2)
    measured_edges: tuple[float, ...] | None = Field(None, min_length=2, description="Default: the edges")
    name: str = "x"
    regularise: bool | None = None

    @property
    def files(self) -> dict[str, Path]:
        return {key: value for key, value in self if isinstance(value, Path)}

    @property
    def unfolding(self) -> Unfolding:
        variable = {"generated": self.name, "measured": self.name, "edges": self.edges}
        variable["measured_edges"] = self.measured_edges or self.edges
        values = {
            "variables": [variable],
            "accepted": ALL,
            "background": "fit",
            "regularise": self.regularise,
        }
        return Unfolding.parse(values, "the histograms")

    def array(self, key: str, *bins: int) -> np.ndarray:
        """One of the arrays, with the bins beyond the edges; those are empty if they were not given."""
        given = getattr(self, key)
        if not isinstance(given, Path) and len(bins) > 1 and len(set(map(len, given))) > 1:
            raise InputError(f"{key}: the rows are not equally long")
        values = read_matrix(given, key.endswith("errors")) if isinstance(given, Path) else np.array(given)
        if len(bins) == 1:
            values = np.atleast_1d(values.squeeze())
        elif self.response_rows == "true":
            values = values.T
        spare = np.array(bins) + 2 - values.shape if values.ndim == len(bins) else np.ones(1)
        if not np.isin(spare, (0, 2)).all():
            wanted = " measured by ".join(map(str, bins)) + " true" * (len(bins) > 1)
            raise InputError(
                f"{key}: it has {' by '.join(map(str, values.shape))} bins, but the edges give {wanted}; "
                "give only the bins' contents, and check response_rows"
            )
        return np.pad(values, [(int(each) // 2,) * 2 for each in spare])


def binned_events(given: Histograms) -> tuple[Data, Simulation]:
    true, measured = _centres(given.edges), _centres(given.measured_edges or given.edges)
    counts = given.array("histogram", len(measured) - 2)
    errors = (
        given.array("histogram_errors", len(measured) - 2)
        if given.histogram_errors
        else _poisson(counts, "histogram")
    )
    response, noise, generated = _simulated_counts(given, len(measured) - 2, len(true) - 2)
    _refuse_unsimulated_overflow(counts, errors, response, generated)
    # A bin beyond the measured edges is used only if both the histogram and the response have it.
    counts[[0, -1]] *= response[[0, -1]].any(axis=1)
    response[[0, -1]] *= counts[[0, -1], None] > 0
    if not counts.sum() > 0:
        raise InputError("histogram: its sum must be positive")
    seen = np.flatnonzero(counts)
    data = Data(_along(measured[seen]), counts[seen], None, errors[seen] / np.abs(counts[seen]))

    # The events that were lost make one more row, with the same mean weight as the others of their true bin.
    accepted = response.sum(axis=0)
    lost = np.maximum(generated - accepted, 0)
    mean_weight = np.sum(noise**2 * (response > 0), axis=0) / np.maximum(accepted, 1e-300)
    weights, noise = np.vstack([response, lost]), np.vstack([noise, np.sqrt(lost * mean_weight)])
    row, column = np.nonzero(weights)
    return data, Simulation(
        measured=_along(np.r_[measured, np.nan][row]),
        weights=weights[row, column],
        groups=None,
        relative_errors=np.maximum(noise[row, column] / weights[row, column], _EXACT),
        generated=_along(true[column]),
        acceptance=row < len(measured),
        averaged=[],
    )


def _refuse_unsimulated_overflow(
    counts: np.ndarray, errors: np.ndarray, response: np.ndarray, generated: np.ndarray
) -> None:
    """Events from beyond the true bins would be credited to the edge bin. Bins are too coarse to cut them."""
    simulated = response.sum(axis=1)
    for side, flow, edge in (("underflow", 0, 1), ("overflow", -1, -2)):
        if generated[flow] or not (simulated[flow] and simulated[edge]):
            continue
        expected = counts[edge] * simulated[flow] / simulated[edge]
        if counts[flow] > _UNEXPLAINED * expected + 5 * errors[flow]:
            raise InputError(
                f"histogram: its {side} bin holds {counts[flow]:.4g}, where smearing explains about "
                f"{expected:.2g}, so events migrate in from beyond the edges, and the response has none from "
                f"there. Simulate a wider range, and give the response a true {side} bin"
            )


def _simulated_counts(given: Histograms, *bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The response as counts, their errors, and the generated counts."""
    response = given.array("response", *bins)
    if (response < 0).any() or not response.any():
        raise InputError("response: its entries must be zero or above, and not all zero")
    accepted = response.sum(axis=0)
    generated = given.array("generated", bins[1]) if given.generated else None
    noise = given.array("response_errors", *bins) if given.response_errors else None
    # Weighted counts may be small too, but then so are the generated ones.
    are_chances = accepted.max() < 1.001 and (generated is None or generated.max() > 2)
    if are_chances and generated is not None and generated.max() < 100:
        raise InputError(
            "response: these may be chances or weighted counts; scale the simulation's counts up"
        )
    if not given.accepted and (
        np.allclose(accepted[accepted > 0], 1, atol=1e-3) if are_chances else generated is None
    ):
        raise InputError(
            "response: as it stands, every generated event is accepted. If so, say 'accepted: all'. If not, "
            "give the counts of all generated events under 'generated', or chances that add up to the "
            "efficiency"
        )
    if not are_chances:
        generated = accepted if generated is None else generated
        if (excess := accepted > 1.002 * generated).any():
            raise InputError(
                f"response: true bin {excess.argmax()} has more accepted events than generated ones; check "
                "response_rows and 'generated'"
            )
        return response, _poisson(response, "response") if noise is None else noise, generated
    if generated is not None:
        return (
            response * generated,
            np.sqrt(response * generated) if noise is None else noise * generated,
            generated,
        )
    # Bare chances are taken to come from a flat simulation.
    generated = (
        np.pad(np.diff(given.edges), 1, "edge") * np.r_[accepted[0] > 0, np.ones(bins[1]), accepted[-1] > 0]
    )
    return response * generated, (_EXACT * response if noise is None else noise) * generated, generated


def migration_axis(given: Histograms, simulation: Simulation) -> MeasuredAxis:
    """The resolution of a Gaussian that would spread each true bin's events as much."""
    edges, accepted = np.array(given.edges), simulation.weights * simulation.acceptance
    column, centres = np.digitize(simulation.generated.variables[0], edges), _centres(edges)[1:-1]
    largest = np.zeros(len(edges) + 1)
    np.maximum.at(largest, column, accepted)
    purity = (largest / np.maximum(np.bincount(column, accepted, len(largest)), 1e-300))[1:-1]
    return MeasuredAxis(centres, centres, (1 - purity) / 0.8 * np.diff(edges))


def _along(values: np.ndarray) -> Coordinates:
    return Coordinates([values], [])


def _centres(edges: Any) -> np.ndarray:
    wider = np.r_[2 * edges[0] - edges[1], edges, 2 * edges[-1] - edges[-2]]
    return (wider[1:] + wider[:-1]) / 2


def _poisson(counts: np.ndarray, key: str) -> np.ndarray:
    if (counts < 0).any() or not np.allclose(counts, counts.round(), 0, 1e-6):
        raise InputError(f"{key}: these are not counts of events, so give their errors under {key}_errors")
    return np.sqrt(counts)
