"""A sample's results are a folder: its parameters, its labels' density, and its scan over λ."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, read_columns

# In version 1 the integrated fit's bias is not subtracted, and the two tests have no columns.
PARAMETERS = Format("fitted parameters", 2)
LABEL_DENSITIES = Format("label densities", 1)
LAMBDA_SCANS = Format("scans over lambda", 1)
PARAMETERS_FILE = "parameters.parquet"
DENSITY_FILE = "density.parquet"
LAMBDAS_FILE = "lambdas.parquet"


def read_parameters(folder: Path, truth: Mapping[str, float]) -> Columns:
    """With the column `truth`, which is NaN for a parameter whose true value is not given."""
    columns = read_columns(folder / PARAMETERS_FILE, PARAMETERS)
    names = list(dict.fromkeys(columns["parameter"]))
    for name in set(truth) - set(names):
        raise InputError(f"truth: the density has no parameter {name!r}, only {', '.join(names)}")
    return columns | {"truth": np.array([truth.get(name, np.nan) for name in columns["parameter"]])}
