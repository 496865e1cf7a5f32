"""Fit one sample's density by every method, and test its shape and its inputs."""

from pathlib import Path

import numpy as np

from densemble.general.agreement import FALSE_ALARM_RATE, InputColumns
from densemble.general.analysis import SampleFits, analyse
from densemble.general.density_table import density_columns
from densemble.general.examples import ExampleFile, locate, wild_warnings
from densemble.general.held_out import Labelled
from densemble.general.input_profile import WILD_ROWS_FILE, InputProfile
from densemble.general.results import (
    DENSITY_FILE,
    LABEL_DENSITIES,
    LAMBDA_SCANS,
    LAMBDAS_FILE,
    PARAMETERS,
    PARAMETERS_FILE,
)
from densemble.general.settings import Replicates, Weighting
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import read_posteriors
from densemble.likelihood.sample import FitSample
from densemble.settings import Settings
from densemble.storage.atomic import atomic_folder
from densemble.storage.columns import join
from densemble.storage.parquet import Columns, write_columns
from densemble.storage.shards import part_file
from densemble.storage.tables import write_table

_HELD_OUT = ("tuning", "closure")


class Job(Settings):
    seed: int
    density: Model
    weighting: Weighting
    replicates: Replicates
    recalibrate: bool
    """Whether the sample has labelled examples of its own."""
    posteriors: Path
    examples: Path
    labelled: Path
    fits: Path

    def with_labels(self, folder: Path, part: str) -> Labelled:
        examples = ExampleFile(part_file(folder, part))
        covariates = examples.array("covariates") if "covariates" in examples.shapes else None
        return Labelled(
            read_posteriors(part_file(self.posteriors, part))[0], examples.array("labels"), covariates
        )


def run(job: Job) -> None:
    posteriors, table = read_posteriors(part_file(job.posteriors, "sample"))
    sample = FitSample(posteriors=posteriors, covariates=table.matrix(job.density.covariates))
    tuning, closure = (job.with_labels(job.labelled, part) for part in _HELD_OUT)
    own = job.with_labels(job.examples, "own") if job.recalibrate else None
    profile = InputProfile.read(job.labelled)
    inputs = InputColumns(
        profile.names.tolist(),
        profile.describe([ExampleFile(part_file(job.examples, "sample"))]),
        profile.describe(ExampleFile(part_file(job.labelled, part)) for part in _HELD_OUT),
    )
    found = analyse(
        job.density, sample, tuning, closure, job.weighting, job.replicates, job.seed, inputs, own
    )
    assert found.inputs
    wild = _wild_rows(job, profile)
    exponents = {"weighted": found.scan.best if job.weighting.by == "sigma" else None, "unweighted": 0}
    stamp = {
        "events": len(sample),
        "own_labels": len(own.labels) if own else 0,
        "members": table.stamp["members"],
        "notes": found.notes,
        "wild": list(wild_warnings(wild)),
        "most_unlike": found.inputs.worst,
        "covariances": {name: estimate.fit.covariance.tolist() for name, estimate in found.estimates.items()},
    }
    parameters = _parameter_columns(found, exponents)
    verdicts = {
        "shape_fits": not found.shape_p_value < FALSE_ALARM_RATE,
        "shape_p_value": found.shape_p_value,
        "inputs_alike": found.inputs.alike,
        "inputs_p_value": found.inputs.p_value,
    }
    parameters |= {name: np.full(len(parameters["value"]), value) for name, value in verdicts.items()}
    with atomic_folder(job.fits) as folder:
        write_columns(folder / PARAMETERS_FILE, parameters, PARAMETERS, stamp)
        write_columns(folder / LAMBDAS_FILE, _scan_columns(found), LAMBDA_SCANS, {"best": found.scan.best})
        write_columns(folder / DENSITY_FILE, density_columns(found.density), LABEL_DENSITIES, {})
        if len(wild["row"]):
            write_table(folder / "wild_rows.csv", wild)


def _wild_rows(job: Job, profile: InputProfile) -> Columns:
    places = [locate(job.labelled, "labelled", np.load(job.labelled / WILD_ROWS_FILE))]
    for part in ("sample", "own") if job.recalibrate else ("sample",):
        places.append(
            locate(job.examples, part, profile.wild_rows([ExampleFile(part_file(job.examples, part))]))
        )
    return join(places)


def _parameter_columns(found: SampleFits, exponents: dict[str, float | None]) -> Columns:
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


def _scan_columns(found: SampleFits) -> Columns:
    scan, names = found.scan, found.estimates["integrated"].fit.names
    return {
        "lambda": np.repeat(scan.lambdas, len(names)),
        "parameter": np.tile(names, len(scan.lambdas)),
        "bias": scan.bias.ravel(),
        "variance": scan.variance.ravel(),
    }
