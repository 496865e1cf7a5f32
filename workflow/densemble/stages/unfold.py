"""Unfold a table of data through a table of simulated events."""

import json
import logging
from pathlib import Path

import numpy as np

from densemble.plots.unfolding import draw_unfolding
from densemble.settings import Settings
from densemble.storage.atomic import write_text
from densemble.storage.tables import write_table
from densemble.unfolding.estimator import BasisUnfolding
from densemble.unfolding.settings import Specification
from densemble.unfolding.tables import covariance_table, unfolding_of, unfolding_result


class Job(Settings):
    settings: Specification
    output: Path


def run(job: Job) -> None:
    write_results(job, unfolding_of(job.settings))


def write_results(job: Job, model: BasisUnfolding, true_totals: np.ndarray | None = None) -> None:
    for warning in model.warnings_:
        logging.getLogger(__name__).warning(warning)
    provenance = {"settings": job.settings.model_dump(mode="json")}
    write_table(job.output / "cells.csv", model.columns())
    write_table(job.output / "covariance.parquet", covariance_table(model), provenance)
    write_text(job.output / "result.json", json.dumps(unfolding_result(model)))
    draw_unfolding(job.output, model, true_totals)
