"""Measure one observation, as `densemble polarization --json --page --map` does."""

import json
import logging
from pathlib import Path

from densemble.plots.page import write_page
from densemble.polarimetry.observation.maps import write_map
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.result import MEASUREMENTS
from densemble.polarimetry.observation.settings import Analysis
from densemble.settings import Settings
from densemble.storage.atomic import write_text


class Job(Settings):
    title: str
    files: tuple[Path, ...]
    analysis: Analysis
    result: Path
    page: Path
    map: Path | None = None


def run(job: Job) -> None:
    measurement = measure_polarization(job.files, job.analysis)
    result = measurement.as_dict()
    for warning in result["warnings"]:
        logging.getLogger(__name__).warning(warning)
    if job.map and measurement.map:
        write_map(measurement.map, job.map)
    write_page(measurement, job.page, job.title)
    write_text(job.result, json.dumps(MEASUREMENTS.stamp(result), indent=2, allow_nan=False) + "\n")
