"""Choose the members for one sample, and join and calibrate their posteriors for it and the held-out sets."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from densemble.ensemble.history import choose_members
from densemble.ensemble.settings import Choice
from densemble.general.calibration import calibrated, fit_calibration, fit_own_calibration, likeness
from densemble.general.ensemble import average_prior, density_errors, mix, uncertainty_columns
from densemble.general.examples import ExampleFile
from densemble.likelihood.model import Model
from densemble.likelihood.posterior_files import read_posteriors, write_posteriors
from densemble.likelihood.posteriors import Posteriors, joined
from densemble.likelihood.sample import FitSample
from densemble.settings import Settings
from densemble.storage.shards import part_file


@dataclass(frozen=True)
class _Part:
    name: str
    examples: Path
    predictions: Path

    def read(self, members: list[str]) -> dict[str, Posteriors]:
        return {
            each: read_posteriors(part_file(self.predictions, f"{each}-{self.name}"))[0] for each in members
        }

    def array(self, name: str) -> np.ndarray:
        return ExampleFile(part_file(self.examples, self.name)).array(name)


class Job(Settings):
    seed: int
    feature: str
    ensemble: Choice
    density: Model
    recalibrate: bool
    """Whether the sample has labelled examples of its own."""
    members: list[Path]
    examples: Path
    predictions: Path
    labelled: Path
    held_out: Path
    """The predictions for `labelled`."""
    posteriors: Path


def run(job: Job) -> None:
    sample = _Part("sample", job.examples, job.predictions)
    tuning, closure = (_Part(name, job.labelled, job.held_out) for name in ("tuning", "closure"))
    names = job.density.covariates
    covariates = sample.array("covariates") if names else None

    def biases() -> dict[str, float]:
        everyone = [member.name for member in job.members]
        events = FitSample(posteriors=mix(list(sample.read(everyone).values())), covariates=covariates)
        return density_errors(job.density, events, tuning.read(everyone), tuning.array("labels"), job.seed)

    chosen = choose_members(job.ensemble, job.members, job.seed, biases)
    known, unknown = (mix(list(part.read(chosen).values())) for part in (tuning, sample))
    calibration = fit_calibration(known, tuning.array("labels"), likeness(known, unknown))
    prior = average_prior(calibrated(joined(known, mix(list(closure.read(chosen).values()))), calibration))
    calibrations = dict.fromkeys((sample, tuning, closure), calibration)
    if job.recalibrate:
        own = _Part("own", job.examples, job.predictions)
        predicted = replace(mix(list(own.read(chosen).values())), prior=prior)
        calibrations |= dict.fromkeys((sample, own), fit_own_calibration(predicted, own.array("labels")))
    for part, calibration in calibrations.items():
        provenance = {"members": chosen, "calibration": calibration.tolist(), "seed": job.seed}
        members = list(part.read(chosen).values())
        mixed = replace(calibrated(mix(members), calibration), prior=prior)
        columns = uncertainty_columns(members, mixed.sigma)
        if part is sample and covariates is not None:
            columns.update(zip(names, covariates.T, strict=True))
        write_posteriors(part_file(job.posteriors, part.name), job.feature, mixed, columns, provenance)
