"""Draw one sample's parameters, its labels' density and its scan over λ, and the members' training curves."""

from pathlib import Path

from densemble.ensemble.history import read_history
from densemble.general.results import (
    DENSITY_FILE,
    LABEL_DENSITIES,
    LAMBDA_SCANS,
    LAMBDAS_FILE,
    read_parameters,
)
from densemble.general.settings import Label
from densemble.plots.general import draw_label_density, draw_lambda_scan, draw_parameters
from densemble.plots.study import draw_training
from densemble.settings import Settings
from densemble.storage.parquet import read_columns, read_stamp


class Job(Settings):
    label: Label
    truth: dict[str, float]
    fits: Path
    members: list[Path]
    parameters: Path
    density: Path
    lambdas: Path
    training: Path


def run(job: Job) -> None:
    draw_parameters(job.parameters, read_parameters(job.fits, job.truth))
    draw_label_density(job.density, read_columns(job.fits / DENSITY_FILE, LABEL_DENSITIES), job.label)
    scan = job.fits / LAMBDAS_FILE
    draw_lambda_scan(job.lambdas, read_columns(scan, LAMBDA_SCANS), read_stamp(scan)["best"])
    draw_training(job.training, {member.name: read_history(member) for member in job.members})
