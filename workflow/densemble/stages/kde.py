"""Estimate a table's kernel density."""

import json
from pathlib import Path

from densemble.kde.density_tables import density_result, density_table, fit_table
from densemble.kde.settings import DensitySettings
from densemble.plots.kde import plot_density
from densemble.settings import Settings
from densemble.storage.atomic import write_text
from densemble.storage.tables import write_table


class Job(Settings):
    settings: DensitySettings
    output: Path


def run(job: Job) -> None:
    model = fit_table(job.settings)
    result = density_result(model)
    provenance = {"settings": job.settings.model_dump(mode="json"), **result}
    write_table(job.output / "density.parquet", density_table(model, job.settings), provenance)
    write_text(job.output / "result.json", json.dumps(result, indent=1))
    plot_density(job.output / "density.png", model)
