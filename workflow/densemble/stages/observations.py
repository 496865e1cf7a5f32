"""One table of every observation's polarization. Without a detection, a row has a limit and no degree."""

import logging
from pathlib import Path
from typing import Any

from densemble.polarimetry.observation.result import MEASUREMENTS, table_row
from densemble.settings import Settings
from densemble.storage.tables import write_table

_FAILED: dict[str, Any] = {"warnings": ["A job of it failed."]}


class Job(Settings):
    names: list[str]
    results: list[Path]
    failed: tuple[Path, ...] = ()
    """Those of `results` whose jobs failed."""
    output: Path


def _row(name: str, result: dict[str, Any]) -> dict[str, Any]:
    row = {"observation": name, **table_row(result), "warnings": " ".join(result["warnings"])}
    if fit := result.get("fit"):
        row["fit"] = fit["model"]
        row |= {f"fit_{key}": fit[key] for key in ("significance", "significance_over_constant")}
        for key, parameter in fit["parameters"].items():
            row[f"fit_{key}"] = parameter["value"] if fit["detected"] else None
            row[f"fit_{key}_error"] = parameter["error"] if fit["detected"] else None
    return row


def run(job: Job) -> None:
    results = [_FAILED if path in job.failed else MEASUREMENTS.read(path) for path in job.results]
    rows = [_row(name, result) for name, result in zip(job.names, results, strict=True)]
    keys = [*dict.fromkeys(key for row in rows for key in row if key != "warnings"), "warnings"]
    write_table(job.output, {key: [row.get(key) for row in rows] for key in keys})
    if lost := [name for name, result in zip(job.names, results, strict=True) if result is _FAILED]:
        logging.getLogger(__name__).warning("%s has no result for %s", job.output, ", ".join(lost))
