"""`densemble.unfold`, and its results as tables and as plain data."""

from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.storage.tables import read_table
from densemble.storage.yaml_files import read_yaml
from densemble.unfolding.estimates import Estimates
from densemble.unfolding.estimator import BasisUnfolding
from densemble.unfolding.histograms import Histograms
from densemble.unfolding.settings import Specification


def read_specification(path: Path) -> Specification | Histograms:
    """The files' paths start from this one's own folder."""
    values = read_yaml(path)
    binned = isinstance(values, dict) and bool({"histogram", "response"} & set(values))
    specification = Histograms.parse(values, str(path)) if binned else Specification.parse(values, str(path))
    named = {key: file for key, file in specification.files.items() if str(file) != "-"}  # standard input
    files = {key: path.parent / file.expanduser() for key, file in named.items()}
    return specification.model_copy(update=files)


def unfold(data: Any = None, simulation: Any = None, **settings: Any) -> BasisUnfolding:
    """Correct yields, azimuthal moments and means for a detector's acceptance and smearing.

    Args:
        data: The measured events: a data frame, a mapping of arrays, or a table's path. Or, alone, the path
            of a YAML file as `densemble unfold` reads it.
        simulation: Every generated event, accepted or not, with its true and its measured values.
        **settings: The keys of docs/unfolding.md. `variables` lists, for each, its `generated` and `measured`
            columns, and `edges` or `range` and `bins`. `accepted` names the simulation's flag, or is "all".
            `angle` and `terms` add moments. In place of events, give `histogram`, `response`,
            `response_rows`, `generated` and `edges`.

    Returns:
        The fitted estimator. `table()` has a row for each cell, `estimates_` the covariance, and `warnings_`
        what its checks found. It prints total errors.

    Example:
        >>> import numpy as np, densemble
        >>> rng = np.random.default_rng(0)
        >>> true = rng.normal(0, 1.2, 50_000)
        >>> simulation = {"true": true, "x": rng.normal(true, 0.4)}
        >>> data = {"x": rng.normal(rng.normal(0, 1, 20_000), 0.4)}
        >>> x = {"generated": "true", "measured": "x", "edges": [-2, -1, 0, 1, 2]}
        >>> cells = densemble.unfold(data, simulation, variables=[x], accepted="all").table()
        >>> truth = [2718, 6827, 6827, 2718]
        >>> bool((abs(cells["yield"] - truth) < 3 * cells["yield_total_error"]).all())
        True
    """
    if data is None and simulation is None and {"histogram", "response"} & set(settings):
        return BasisUnfolding.of_histograms(**settings)
    if simulation is None and not settings and isinstance(data, str | Path):
        return unfolding_of(read_specification(Path(data)))
    if data is None or simulation is None:
        raise InputError("give data and a simulation; or a histogram and a response; or one YAML file's path")
    trees = [settings.pop(key, None) for key in ("data_tree", "simulation_tree")]
    tables = (
        dict(source) if hasattr(source, "keys") else read_table(source, tree)
        for source, tree in zip((data, simulation), trees, strict=True)
    )
    return BasisUnfolding(**settings).fit(*tables)


def unfolding_of(specification: Specification | Histograms) -> BasisUnfolding:
    """The unfolding that a command or a job asks for."""
    keys = Histograms.model_fields if isinstance(specification, Histograms) else Specification.model_fields
    return unfold(**{key: getattr(specification, key) for key in keys})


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


def _rows(estimates: Estimates) -> list[dict[str, Any]]:
    fields = estimates.fields()
    return [
        {
            name: {
                field: None if array is None else float(array[row, index]) for field, array in fields.items()
            }
            for index, name in enumerate(estimates.names)
        }
        for row in range(len(estimates.values))
    ]
