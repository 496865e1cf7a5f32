"""Fit one sample's density by every method."""

from pathlib import Path

import numpy as np

from densemble.general.analysis import Analysis, Labelled, analyse
from densemble.general.analysis_settings import Replicates, Weighting
from densemble.general.examples import ExampleFile
from densemble.general.results import LAMBDA_SCANS, LAMBDAS_FILE, PARAMETERS, PARAMETERS_FILE
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import read_posteriors
from densemble.likelihood.sample import Sample
from densemble.settings import Settings
from densemble.storage.atomic import atomic_folder
from densemble.storage.columns import join
from densemble.storage.parquet import Columns, write_columns
from densemble.storage.shards import part_file


class Job(Settings):
    seed: int
    density: Model
    weighting: Weighting
    replicates: Replicates
    posteriors: Path
    labelled: Path
    fits: Path

    def held_out(self, part: str) -> Labelled:
        labels = ExampleFile(part_file(self.labelled, part)).array("labels")
        return Labelled(read_posteriors(part_file(self.posteriors, part))[0], labels)


def run(job: Job) -> None:
    posteriors, table = read_posteriors(part_file(job.posteriors, "sample"))
    sample = Sample(posteriors=posteriors, covariates=table.matrix(job.density.covariates))
    tuning, closure = job.held_out("tuning"), job.held_out("closure")
    found = analyse(job.density, sample, tuning, closure, job.weighting, job.replicates, job.seed)
    exponents = {"weighted": found.scan.best if job.weighting.by == "sigma" else None, "unweighted": 0}
    stamp = {
        "events": len(sample),
        "members": table.stamp["members"],
        "notes": found.notes,
        "covariances": {name: estimate.fit.covariance.tolist() for name, estimate in found.estimates.items()},
    }
    with atomic_folder(job.fits) as folder:
        write_columns(folder / PARAMETERS_FILE, _parameter_columns(found, exponents), PARAMETERS, stamp)
        write_columns(folder / LAMBDAS_FILE, _scan_columns(found), LAMBDA_SCANS, {"best": found.scan.best})


def _parameter_columns(found: Analysis, exponents: dict[str, float | None]) -> Columns:
    return join(
        [
            {
                "method": np.full(len(estimate.fit.names), method),
                "parameter": np.array(estimate.fit.names),
                "value": estimate.fit.values,
                "error": estimate.fit.errors,
                "total_error": estimate.total_error,
                "lambda": np.full(len(estimate.fit.names), exponents.get(method), float),
                "closure_bias": estimate.bias.value,
                "closure_error": estimate.bias.error,
                "closes": estimate.closes,
            }
            for method, estimate in found.estimates.items()
        ]
    )


def _scan_columns(found: Analysis) -> Columns:
    scan, names = found.scan, found.estimates["integrated"].fit.names
    return {
        "lambda": np.repeat(scan.lambdas, len(names)),
        "parameter": np.tile(names, len(scan.lambdas)),
        "bias": scan.bias.ravel(),
        "variance": scan.variance.ravel(),
    }
