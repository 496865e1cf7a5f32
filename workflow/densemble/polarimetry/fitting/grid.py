"""Cells just fine enough for a model, so that a fit's cost hardly grows with the number of events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from densemble.errors import InputError
from densemble.polarimetry.fitting.models import SourceModel
from densemble.polarimetry.observation.cells import Cells
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.list_modulation import ListModulation, Origins
from densemble.polarimetry.observation.sample import Sample, source_spectrum
from densemble.storage.columns import join, take
from densemble.storage.parquet import Columns

DAY = 86400
_ENERGY_STEP = 0.08
_MOST_CELLS, _MOST_WITH_NEBULA, _MOST_NODES = 4_000_000, 2100, 50_000
_PROBES = 1024
_FEWEST_PARTS = (8, 64, 16)  # along each variable, for a model of none, one and more
_NEEDED = {"time": "time", "days": "time", "phase": "phase", "ra": "sky_x", "dec": "sky_x"}
_MENDS = {
    "time": "has no times, which the model needs; give events that have TIME",
    "phase": "has no PHASE or PULSE_PHASE column, which the model needs; add one, or give an --ephemeris",
    "sky_x": "has no sky positions, which the model needs; give the Level-2 file",
}
_SUMMED = (
    *("stokes", "weight", "sensitivity", "factor", "energy", "chance", "variance", "weight_variance"),
    *("patch", "coupling", "nebula_weight", "nebula_sensitivity"),
)


@dataclass(frozen=True)
class Grid:
    """Cells, and for each variable its values at their nodes, of shape (cells, nodes in a cell).

    A cell's nodes are equal shares of the true energies that its photons may have had.
    """

    cells: Cells
    nodes: dict[str, np.ndarray]
    measured_energy: np.ndarray

    def nodes_of(self, model: SourceModel) -> np.ndarray:
        if not model.variables:
            return np.zeros((len(self.measured_energy), 1, 0))
        return np.stack(np.broadcast_arrays(*(self.nodes[name] for name in model.variables)), axis=2)

    @cached_property
    def terms(self) -> tuple[np.ndarray, Any]:
        """The signal a and the matrix B of the deviance P*BP − 2 Re(a*P), over the cells' q + iu."""
        cells = self.cells
        return (
            cells.without_nebula() if cells.has_nebula else (cells.signal, sparse.diags_array(cells.response))
        )

    def noise(self, stokes: np.ndarray) -> Any:
        """The covariance of the real parts of a − BP, averaged with that of the imaginary parts."""
        if self.cells.has_nebula:
            return self.cells.noise_ratio * self.terms[1]
        return sparse.diags_array(np.trace(self.cells.noise(stokes), axis1=1, axis2=2) / 2)


@dataclass(frozen=True)
class FittedEvents:
    """A sample's events in its band, with a column for each variable. `origins` has an entry a calibrator."""

    columns: Columns
    variables: tuple[str, ...]
    origins: Sequence[Origins | None]
    patches: int
    reference_time: float | None

    @classmethod
    def of(cls, sample: Sample, exposures: Sequence[Exposure], wanted: Sequence[str]) -> "FittedEvents":
        """A model of no variable gets energy, time and phase, along which its goodness is tested."""
        for exposure in exposures:
            if missing := [c for name in wanted if (c := _NEEDED.get(name)) and c not in exposure.events]:
                raise InputError(f"{exposure.path}: {_MENDS[missing[0]]}")
        held = [name for name in ("days", "phase") if all(_NEEDED[name] in e.events for e in exposures)]
        variables = tuple(wanted) or ("energy", *held)
        if {"ra", "dec"} & {*variables}:
            sample = _with_coordinates(sample, exposures)
        names = {*_SUMMED, *("time" if name == "days" else name for name in variables)}
        columns = join(
            [
                {name: values for name, values in part.events.items() if name in names}
                | {"calibrator": np.full(len(part.events["energy"]), index, np.int16)}
                for index, part in sample.calibrated()
            ]
        )
        known = [np.isfinite(columns[name]) for name in names - {*_SUMMED}]
        columns = take(columns, np.logical_and.reduce(known)) if known and not np.all(known) else columns
        columns["information"] = np.abs(columns["factor"] * columns["sensitivity"]) + 1e-30
        reference = None
        if "time" in columns:
            reference = float(np.round(np.average(columns["time"], weights=columns["information"]), 3))
            columns["days"] = (columns["time"] - reference) / DAY
        if "phase" in columns:
            columns["phase"] = columns["phase"] % 1
        origins = [_origins(sample, index) for index in range(len(sample.calibrators))]
        return cls(columns, variables, origins, sample.patches, reference)

    def widths(
        self,
        model: SourceModel,
        points: np.ndarray,
        tolerance: float,
        widest: Mapping[str, float] | None = None,
    ) -> dict[str, float]:
        """Of cells in which |P − its mean|² is at most `tolerance` of |P|², at each of these parameters."""
        binned = [name for name in self.variables if name != "energy"]
        parts = _FEWEST_PARTS[min(len(model.variables), 2)]
        widths = dict(
            widest or {name: float(np.ptp(self.columns[name]) or 1) * 1.001 / parts for name in binned}
        )
        if not model.variables or not binned:
            return widths
        rows = np.linspace(0, len(self.columns["energy"]) - 1, _PROBES).astype(np.intp)
        probes = np.stack([self.columns[name][rows] for name in model.variables], axis=1, dtype=float)[
            :, None
        ]
        offsets = np.random.default_rng(0).uniform(-0.5, 0.5, (_PROBES, 1))
        for values in points:
            exact = model.stokes(probes, values)
            for name in binned:
                for _ in range(40):
                    moved = probes.copy()
                    moved[:, :, model.variables.index(name)] += widths[name] * offsets
                    blur = np.nansum(np.abs(model.stokes(moved, values) - exact) ** 2)
                    if blur <= tolerance * np.nansum(np.abs(exact) ** 2):
                        break
                    widths[name] /= 2
        return widths

    def grid(self, widths: Mapping[str, float], most_nodes: int) -> Grid:
        columns, by_energy = self.columns, "energy" in self.variables
        places = [(columns[name] - columns[name].min()) / width for name, width in widths.items()]
        places += [columns["calibrator"], columns["energy"] / _ENERGY_STEP] * by_energy
        cell, count = np.zeros(len(columns["energy"]), np.intp), 1
        for place in places:
            along, size = _renumbered(place.astype(np.int64))
            cell, count = _renumbered(cell * size + along)
        if count > (limit := _MOST_WITH_NEBULA if self.patches else _MOST_CELLS):
            raise InputError(
                f"the model changes so fast that it needs {count:,} cells of {', '.join(self.variables)}, "
                f"and the limit is {limit:,}{' with a nebula' * bool(self.patches)}; bound its parameters, "
                "or use fewer variables"
            )
        total = np.bincount(cell, columns["information"])

        def mean(name: str) -> np.ndarray:
            return np.bincount(cell, columns["information"] * columns[name]) / total

        nodes, measured = {name: mean(name)[:, None] for name in self.variables}, mean("energy")
        if by_energy:
            slices, calibrator = int(np.clip(_MOST_NODES // count, 2, most_nodes)), mean("calibrator").round()
            nodes["energy"] = np.repeat(nodes["energy"], slices, axis=1)
            for index, origins in enumerate(self.origins):
                if origins:
                    nodes["energy"][calibrator == index] = origins.slices(
                        measured[calibrator == index], slices
                    )
        return Grid(Cells.of(columns, cell, count, self.patches), nodes, measured)


def _renumbered(index: np.ndarray) -> tuple[np.ndarray, int]:
    """From 0 without gaps, and how many numbers that takes."""
    if index.max() > 4 * len(index):
        distinct, places = np.unique(index, return_inverse=True)
        return places, len(distinct)
    places = np.cumsum(np.bincount(index) > 0)
    return places[index] - 1, int(places[-1])


def _origins(sample: Sample, index: int) -> Origins | None:
    calibrator, modulation = sample.calibrators[index], sample.modulations[index]
    if isinstance(modulation, ListModulation):
        return modulation.origins
    if (response := calibrator.response) is None:
        return None
    rows = response.reweight(*source_spectrum(calibrator, [part.events for part in sample.parts]))
    return Origins(response.centres, response.centres, rows[:, None] * response.modulation)


def _with_coordinates(sample: Sample, exposures: Sequence[Exposure]) -> Sample:
    from densemble.polarimetry.observation.sky_regions import projection

    parts = []
    for part, exposure in zip(sample.parts, exposures, strict=True):
        assert exposure.sky_axes is not None
        sky = projection(exposure.sky_axes, exposure.path)
        ra, dec = sky.wcs_pix2world(part.events["sky_x"], part.events["sky_y"], 1)
        centre = sky.wcs.crval[0]  # a field that straddles 0° stays in one piece
        parts.append(
            part._replace(events=part.events | {"ra": (ra - centre + 180) % 360 - 180 + centre, "dec": dec})
        )
    return replace(sample, parts=parts)
