"""Choose the members for one sample, and join and calibrate their posteriors for it and the held-out sets."""

from pathlib import Path

import numpy as np

from densemble.ensemble.selection import best_members, kept_validation_error, random_members
from densemble.general.calibration import calibrated, fit_calibration, likeness
from densemble.general.ensemble import density_errors, mix, uncertainty_columns
from densemble.general.ensemble_settings import Ensemble
from densemble.general.examples import ExampleFile
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import read_posteriors, write_posteriors
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.sample import Sample
from densemble.settings import Settings


class Part(Settings):
    examples: Path
    predictions: dict[str, Path]
    output: Path

    def read(self, members: list[str]) -> dict[str, Posteriors]:
        return {name: read_posteriors(self.predictions[name])[0] for name in members}

    def labels(self) -> np.ndarray:
        return ExampleFile(self.examples).array("labels")


class Job(Settings):
    seed: int
    feature: str
    ensemble: Ensemble
    histories: dict[str, Path]
    density: Model
    sample: Part
    tuning: Part
    closure: Part


def run(job: Job) -> None:
    names = job.density.covariates
    covariates = ExampleFile(job.sample.examples).array("covariates") if names else None
    chosen = _choose(job, covariates)
    tuning, sample = (mix(list(part.read(chosen).values())) for part in (job.tuning, job.sample))
    calibration = fit_calibration(tuning, job.tuning.labels(), likeness(tuning, sample))
    provenance = {"members": chosen, "calibration": calibration.tolist(), "seed": job.seed}
    for part in (job.sample, job.tuning, job.closure):
        members = list(part.read(chosen).values())
        mixed = calibrated(mix(members), calibration)
        columns = uncertainty_columns(members, mixed.sigma)
        if part is job.sample and covariates is not None:
            columns.update(zip(names, covariates.T, strict=True))
        write_posteriors(part.output, job.feature, mixed, columns, provenance)


def _choose(job: Job, covariates: np.ndarray | None) -> list[str]:
    everyone, size = list(job.histories), job.ensemble.size
    if job.ensemble.choice == "random":
        return random_members(everyone, size, job.seed)
    if job.ensemble.choice == "top-error":
        return best_members({name: kept_validation_error(path) for name, path in job.histories.items()}, size)
    sample = Sample(posteriors=mix(list(job.sample.read(everyone).values())), covariates=covariates)
    labels = job.tuning.labels()
    return best_members(
        density_errors(job.density, sample, job.tuning.read(everyone), labels, job.seed), size
    )
