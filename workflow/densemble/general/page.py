"""One sample's results, for people."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from densemble.storage.markdown import NO_VALUE, markdown_table, markdown_text
from densemble.storage.parquet import Columns
from densemble.storage.rounding import rounded, with_error


def failed_closure(columns: Columns) -> str:
    """What to tell the user if the integrated fit, which is the result, does not close."""
    failed = columns["parameter"][(columns["method"] == "integrated") & ~columns["closes"]]
    if not len(failed):
        return ""
    return (
        f"the integrated fit fails its closure check for {', '.join(failed)}, so the networks' posteriors "
        "are not right. Train longer or on more examples, use the mixture output, or remove any penalty"
    )


def sample_section(name: str, columns: Columns, stamp: Mapping[str, Any]) -> str:
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    headers = [
        "Method",
        "Parameter",
        "Value ± statistical",
        "Total error",
        "Bias on held-out labels",
        "Closes",
        "Truth",
    ]
    shown = len(headers) - int(np.isnan(columns["truth"]).all())
    failure = failed_closure(columns)
    parts = [
        f"## {markdown_text(name)}",
        f"{stamp['events']:,} examples, an ensemble of {len(stamp['members'])}. The integrated fit is "
        "the result. Quote its total error, which adds the bias on held-out labels and that bias's error.",
        f"**Warning: {markdown_text(failure)}.**" if failure else "",
        markdown_table(headers[:shown], [_cells(row)[:shown] for row in rows]),
        "\n".join(f"- {markdown_text(note)}" for note in stamp["notes"]),
    ]
    return "\n\n".join(filter(None, parts))


def _cells(row: Mapping[str, Any]) -> list[str]:
    tuned = row["method"] == "weighted" and not math.isnan(row["lambda"])
    return [
        row["method"] + (f", λ = {row['lambda']:g}" if tuned else ""),
        markdown_text(row["parameter"]),
        with_error(row["value"], row["error"]),
        rounded(row["total_error"], row["total_error"]),
        with_error(row["closure_bias"], row["closure_error"]),
        "yes" if row["closes"] else "**no**",
        NO_VALUE if math.isnan(row["truth"]) else f"{row['truth']:.10g}",
    ]
