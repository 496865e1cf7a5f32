"""Estimate a table's kernel density."""

import json
from pathlib import Path

from densemble.kde.density_tables import density_of, density_result, density_table
from densemble.kde.settings import DensitySettings
from densemble.plots.kde import draw_density
from densemble.settings import Settings
from densemble.storage.atomic import write_text
from densemble.storage.tables import write_table


class Job(Settings):
    settings: DensitySettings
    output: Path


def run(job: Job) -> None:
    model, table = density_of(job.settings)
    result = density_result(model)
    provenance = {"settings": job.settings.model_dump(mode="json"), **result}
    write_table(job.output / "density.parquet", density_table(model, job.settings, table), provenance)
    write_text(job.output / "result.json", json.dumps(result, indent=1))
    draw_density(job.output / "density.png", model)
