"""An unfolding of a user's tables, and its results as tables and as plain data."""

from pathlib import Path
from typing import Any

import numpy as np

from densemble.storage.tables import read_table
from densemble.storage.yaml_files import read_yaml
from densemble.unfolding.estimates import Estimates
from densemble.unfolding.estimator import BasisUnfolding
from densemble.unfolding.histograms import Histograms
from densemble.unfolding.settings import Specification, Unfolding


def read_specification(path: Path) -> Specification | Histograms:
    """The files' paths start from this one's own folder."""
    values = read_yaml(path)
    binned = isinstance(values, dict) and bool({"histogram", "response"} & set(values))
    specification = Histograms.parse(values, str(path)) if binned else Specification.parse(values, str(path))
    files = {key: path.parent / file.expanduser() for key, file in specification.files.items()}
    return specification.model_copy(update=files)


def unfold_tables(specification: Specification | Histograms) -> BasisUnfolding:
    if isinstance(specification, Histograms):
        return BasisUnfolding.of_histograms(**dict(specification))
    data = read_table(specification.data, specification.data_tree)
    simulation = read_table(specification.simulation, specification.simulation_tree)
    parameters = {name: getattr(specification, name) for name in Unfolding.model_fields}
    return BasisUnfolding(**parameters).fit(data, simulation)


def cells_table(model: BasisUnfolding) -> dict[str, np.ndarray]:
    """A row for each cell: its edges, and each quantity with its errors."""
    estimates, (low, high) = model.estimates_, model.cells_.boxes
    columns: dict[str, np.ndarray] = {}
    for axis, name in enumerate(model.projections_):
        columns |= {f"{name}_low": low[:, axis], f"{name}_high": high[:, axis]}
    fields = _fields(estimates)
    for index, name in enumerate(estimates.names):
        for field, values in fields.items():
            if values is not None:
                columns[name if field == "value" else f"{name}_{field}"] = values[:, index]
    return columns


def covariance_table(model: BasisUnfolding) -> dict[str, np.ndarray]:
    """The statistical covariance and any regularisation's, with a row and a column for each result."""
    estimates = model.estimates_
    labels = [f"{cell}:{name}" for cell in range(len(estimates.values)) for name in estimates.names]
    return {"quantity": np.array(labels), **dict(zip(labels, estimates.full_covariance, strict=True))}


def unfolding_result(model: BasisUnfolding) -> dict[str, Any]:
    names, (low, high) = list(model.projections_), model.cells_.boxes
    cells = [
        {"edges": dict(zip(names, np.column_stack([low[cell], high[cell]]).tolist(), strict=True))} | row
        for cell, row in enumerate(_rows(model.estimates_))
    ]
    return {
        "quantities": list(model.estimates_.names),
        "overall": _rows(model.overall_)[0],
        "cells": cells,
        "covariance": model.estimates_.full_covariance.tolist(),
        "projections": {name: _rows(estimates) for name, estimates in model.projections_.items()},
        "measured_ranges": dict(zip(names, np.array(model.measured_ranges_).tolist(), strict=True)),
        "regularised": model.effective_parameters_ is not None,
        "effective_parameters": model.effective_parameters_,
        "condition": model.condition_,
        "richer_basis": model.richer_basis_,
        "warnings": model.warnings_,
    }


def _fields(estimates: Estimates) -> dict[str, np.ndarray | None]:
    return {
        "value": estimates.values,
        "error": estimates.errors,
        "simulation_error": estimates.simulation_errors,
        "systematic": estimates.systematic,
        "shift": estimates.shift,
        "total_error": estimates.total_errors,
    }


def _rows(estimates: Estimates) -> list[dict[str, Any]]:
    fields = _fields(estimates)
    return [
        {
            name: {
                field: None if array is None else float(array[row, index]) for field, array in fields.items()
            }
            for index, name in enumerate(estimates.names)
        }
        for row in range(len(estimates.values))
    ]
