"""The general study's prediction files: ordinary tables that also hold the posteriors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densemble.likelihood.posteriors import FIELDS, Posteriors
from densemble.likelihood.prior import Marginal, Prior
from densemble.storage.formats import Format
from densemble.storage.parquet import open_parquet, write_columns
from densemble.storage.tables import Table, read_table

POSTERIORS = Format("posteriors", 2)
_SMOOTH_BEND = 0.02  # in the logarithm, from bin to bin; a fitted polynomial has less
_STAND_IN_LABELS = 2000


def posterior_columns(feature: str, posteriors: Posteriors) -> dict[str, Any]:
    """FEATURE and sigma (for vectors FEATURE_1, sigma_1, ...), and the mixture as list columns."""
    columns: dict[str, Any] = {}
    for name, values in {feature: posteriors.mean, "sigma": posteriors.sigma}.items():
        parts = values.reshape(len(values), -1).T
        columns.update(zip(component_names(name, len(parts)), parts, strict=True))
    return columns | mixture_columns(posteriors)


def mixture_columns(posteriors: Posteriors) -> dict[str, Any]:
    columns = {}
    for name in FIELDS:
        if (values := getattr(posteriors, name)) is not None:
            columns[f"mixture_{name}"] = pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
    return columns


def posterior_stamp(feature: str, posteriors: Posteriors) -> dict[str, Any]:
    """What a file of `posterior_columns` must have in its provenance."""
    return {"feature": feature, "family": posteriors.family, "prior": posteriors.prior.model_dump()}


def component_names(name: str, dimensions: int) -> list[str]:
    return [name] if dimensions <= 1 else [f"{name}_{index + 1}" for index in range(dimensions)]


def write_posteriors(
    path: Path,
    feature: str,
    posteriors: Posteriors,
    extra_columns: Mapping[str, Any] | None = None,
    provenance: Mapping[str, Any] | None = None,
) -> None:
    columns = {**posterior_columns(feature, posteriors), **(extra_columns or {})}
    write_columns(path, columns, POSTERIORS, {**(provenance or {}), **posterior_stamp(feature, posteriors)})


def read_posteriors(path: Path) -> tuple[Posteriors, Table]:
    """The posteriors, and the file as a table, for its other columns."""
    with open_parquet(path, POSTERIORS) as file:
        stored = file.read(
            [name for name in file.schema_arrow.names if name.removeprefix("mixture_") in FIELDS]
        )
    table = read_table(path)
    prior = Prior.parse(table.stamp["prior"], str(path))
    if table.stamp["format_version"] < 2:
        prior = prior.model_copy(update={"marginals": tuple(map(_without_fine_detail, prior.marginals))})
    arrays = {}
    for name in FIELDS:
        if f"mixture_{name}" in stored.column_names:
            values = np.from_dlpack(stored[f"mixture_{name}"].combine_chunks().flatten())
            vector = len(prior.marginals) > 1 and name in ("location", "scale")
            arrays[name] = values.reshape(
                (len(table), -1, len(prior.marginals)) if vector else (len(table), -1)
            )
    return Posteriors(table.stamp["family"], prior, **arrays), table


def _without_fine_detail(marginal: Marginal) -> Marginal:
    """Version 1 stored a histogram of the labels, into whose finer dips a fit could collapse."""
    bends = np.abs(np.diff(np.log(np.add(marginal.shares, 1e-300)), 2))
    if bends.max(initial=0) < _SMOOTH_BEND:
        return marginal
    levels = (np.arange(_STAND_IN_LABELS) + 0.5) / _STAND_IN_LABELS
    return Marginal.of(marginal.quantiles(levels), (marginal.low, marginal.high))
