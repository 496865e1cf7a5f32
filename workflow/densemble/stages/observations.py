"""One table of every observation's polarization. Without a detection, a row has a limit and no degree."""

import logging
from pathlib import Path
from typing import Any

from densemble.polarimetry.observation.result import MEASUREMENTS
from densemble.settings import Settings
from densemble.storage.tables import write_table

_IF_DETECTED = ("degree", "degree_error", "degree_systematic", "angle_deg", "angle_error_deg")
_ALWAYS = ("upper_limit", "frame", "q", "q_error", "u", "u_error", "mdp99", "significance", "events")
_FAILED: dict[str, Any] = {**dict.fromkeys(_ALWAYS), "detected": False, "warnings": ["A job of it failed."]}


class Job(Settings):
    names: list[str]
    results: list[Path]
    failed: tuple[Path, ...] = ()
    """Those of `results` whose jobs failed."""
    output: Path


def run(job: Job) -> None:
    results = [_FAILED if path in job.failed else MEASUREMENTS.read(path) for path in job.results]
    columns = {
        "observation": job.names,
        **{key: [result[key] if result["detected"] else None for result in results] for key in _IF_DETECTED},
        **{key: [result[key] for result in results] for key in _ALWAYS},
        "warnings": [" ".join(result["warnings"]) for result in results],
    }
    write_table(job.output, columns)
    if lost := [name for name, result in zip(job.names, results, strict=True) if result is _FAILED]:
        logging.getLogger(__name__).warning("%s has no result for %s", job.output, ", ".join(lost))
