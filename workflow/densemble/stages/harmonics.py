"""Measure a table's azimuthal moments."""

import json
import logging
from pathlib import Path

from densemble.kde.harmonics_tables import moments_of, moments_result
from densemble.kde.settings import HarmonicsSettings
from densemble.plots.harmonics import draw_moments
from densemble.settings import Settings
from densemble.storage.atomic import write_text
from densemble.storage.tables import write_table


class Job(Settings):
    settings: HarmonicsSettings
    output: Path


def run(job: Job) -> None:
    model = moments_of(job.settings)
    result = moments_result(model)
    for warning in result["warnings"]:
        logging.getLogger(__name__).warning(warning)
    write_table(job.output / "moments.csv", model.columns())
    write_text(job.output / "result.json", json.dumps(result, indent=1))
    draw_moments(job.output / "moments.png", model)
