"""A sample's results: the folder of its parameters, labels' density and scan over λ, and their page."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.storage.formats import Format
from densemble.storage.markdown import NO_VALUE, markdown_table, markdown_text
from densemble.storage.parquet import Columns, read_columns
from densemble.storage.rounding import rounded, with_error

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


def warnings_of(columns: Columns, stamp: Mapping[str, Any]) -> Iterator[str]:
    """What the two tests found, if either failed."""
    if not columns["inputs_alike"][0] and not stamp["own_labels"]:
        yield (
            "the sample's inputs are unlike those of labelled examples with the same labels "
            f"({_p(columns['inputs_p_value'][0])}; most of all {stamp['most_unlike']}), so the result may "
            "be wrong by far more than its error. Label 100 or so of its examples, drawn at random, and "
            "give them as the sample's own key labelled (in Python, own=)"
        )
    if not columns["shape_fits"][0]:
        yield (
            f"the labels do not have the density's shape ({_p(columns['shape_p_value'][0])}); see the figure "
            "of their density. The result stands for what the same fit to the true labels would give"
        )


def verdicts(columns: Columns, no: str = "no") -> str:
    tests = {
        "Shape fits": ("shape_fits", "shape_p_value"),
        "Inputs alike": ("inputs_alike", "inputs_p_value"),
    }
    return " ".join(
        f"{test}: {'yes' if columns[passed][0] else no} ({_p(columns[p_value][0])})."
        for test, (passed, p_value) in tests.items()
    )


def _p(value: float) -> str:
    return "nothing to test" if math.isnan(value) else "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"


def sample_section(name: str, columns: Columns, stamp: Mapping[str, Any]) -> str:
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    headers = [
        "Method",
        "Parameter",
        "Value ± statistical",
        "Total error",
        "Bias",
        "Closes",
        "Truth",
    ]
    shown = len(headers) - int(np.isnan(columns["truth"]).all())
    own = f", recalibrated on {stamp['own_labels']:,} of its own labels" if stamp["own_labels"] else ""
    parts = [
        f"## {markdown_text(name)}",
        f"{stamp['events']:,} examples, an ensemble of {len(stamp['members'])}{own}. The integrated fit is "
        "the result; quote its total error. Its bias has been subtracted, and the other fits' has not.",
        verdicts(columns, "**no**"),
        *(f"**Warning: {markdown_text(warning)}.**" for warning in warnings_of(columns, stamp)),
        markdown_table(headers[:shown], [_cells(row, bool(own))[:shown] for row in rows]),
        "\n".join(f"- {markdown_text(note)}" for note in [*stamp["wild"], *stamp["notes"]]),
    ]
    return "\n\n".join(filter(None, parts))


def _cells(row: Mapping[str, Any], recalibrated: bool) -> list[str]:
    corrected = row["method"] == "integrated" and (row["inputs_alike"] or recalibrated)
    tuned = row["method"] == "weighted" and not math.isnan(row["lambda"])
    return [
        row["method"] + (f", λ = {row['lambda']:g}" if tuned else ""),
        markdown_text(row["parameter"]),
        with_error(row["value"], row["error"]),
        rounded(row["total_error"], row["total_error"]),
        NO_VALUE
        if math.isnan(row["closure_bias"])
        else with_error(row["closure_bias"], row["closure_error"]),
        "yes" if row["closes"] else "corrected" if corrected else "**no**",
        NO_VALUE if math.isnan(row["truth"]) else f"{row['truth']:.10g}",
    ]
