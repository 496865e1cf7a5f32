"""Fit one sample by every method, tune λ, and check each fit's closure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from densemble.errors import DensembleError
from densemble.general.analysis_settings import Replicates, Weighting
from densemble.general.estimators import PointFit, integrated
from densemble.general.held_out import Bias, Estimator, HeldOut, relative_error
from densemble.likelihood.densities.catalogue import in_range
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import Sample
from densemble.likelihood.weights import class_weights, function_weights


@dataclass(frozen=True)
class Labelled:
    posteriors: Posteriors
    labels: np.ndarray


@dataclass(frozen=True)
class Estimate:
    fit: Fit
    bias: Bias
    checkable: bool = True
    """False if the bias was measured at a density that is itself wrong."""

    @property
    def total_error(self) -> np.ndarray:
        """The statistical error, with the bias that the closure check finds or cannot rule out."""
        return np.sqrt(self.fit.errors**2 + self.bias.value**2 + self.bias.error**2)

    @property
    def closes(self) -> np.ndarray:
        """False for a parameter whose bias is both significant and more than half its statistical error."""
        allowed = np.maximum(3 * self.bias.error, self.fit.errors / 2 + 1e-12)
        return self.checkable & (np.abs(self.bias.value) <= allowed)


@dataclass(frozen=True)
class LambdaScan:
    """Rows are the values of λ at which the weighted fit converged; columns are parameters."""

    lambdas: np.ndarray
    bias: np.ndarray
    variance: np.ndarray
    best: float | None


@dataclass(frozen=True)
class Analysis:
    estimates: dict[str, Estimate]
    """`integrated`, and where they could be made `weighted` and `unweighted`."""
    scan: LambdaScan
    notes: list[str]


def analyse(
    model: Model,
    sample: Sample,
    tuning: Labelled,
    closure: Labelled,
    weighting: Weighting,
    replicates: Replicates,
    seed: int = 0,
) -> Analysis:
    """`sample` holds posteriors. If the integrated fit fails this raises; if another does, a note says so."""
    main = fit_density(model, sample, replicates.sample, seed)
    checking = HeldOut.like(model, sample, main, closure.labels, replicates.closure, seed)
    estimates = {"integrated": Estimate(main, checking.bias(integrated, closure.posteriors))}
    held_out = HeldOut.like(model, sample, main, tuning.labels, seed=seed)
    scan = _scan_lambdas(sample, held_out, tuning.posteriors, sorted(set(weighting.lambdas)), main)
    notes = list(_notes(model, sample, weighting, scan))
    if not (checkable := bool(estimates["integrated"].closes.all())):
        notes.append(
            "every bias, total error and λ is found at the integrated fit's density, so none is reliable"
        )
    for name, estimator in _point_fits(weighting, scan).items():
        points = estimator(model, sample)
        try:
            fit = fit_density(model, points, replicates.sample, seed)
            estimates[name] = Estimate(fit, checking.bias(estimator, closure.posteriors), checkable)
        except DensembleError as error:
            notes.append(f"{name}: there is no fit, because {error}")
    notes += [f"{name}: {note}" for name, estimate in estimates.items() for note in estimate.fit.notes]
    return Analysis(estimates, scan, notes)


def _scan_lambdas(
    sample: Sample, held_out: HeldOut, posteriors: Posteriors, lambdas: Sequence[float], main: Fit
) -> LambdaScan:
    """The bias comes from the held-out labels, and the variance is that of the sample's own sandwich."""
    model, found = held_out.model, {}
    for exponent in lambdas:
        estimator = PointFit.with_exponent(exponent)
        try:
            variance = fit_density(model, estimator(model, sample), seed=held_out.seed).errors ** 2
            found[exponent] = (held_out.bias(estimator, posteriors).value, variance)
        except DensembleError:
            continue
    best = min(found, key=lambda exponent: relative_error(*found[exponent], main), default=None)
    bias, variance = np.reshape(list(found.values()), (-1, 2, len(main.names))).swapaxes(0, 1)
    return LambdaScan(np.array(list(found)), bias, variance, best)


def _point_fits(weighting: Weighting, scan: LambdaScan) -> dict[str, Estimator]:
    fits: dict[str, Estimator] = {}
    if function := weighting.function:
        fits["weighted"] = PointFit(lambda posteriors: function_weights(posteriors.sigma, function))
    elif weighting.by == "class-probability":
        fits["weighted"] = PointFit(lambda posteriors: class_weights(posteriors.weight))
    elif scan.best is not None:
        fits["weighted"] = PointFit.with_exponent(scan.best)
    return fits | {"unweighted": PointFit.with_exponent(0)}


def _notes(model: Model, sample: Sample, weighting: Weighting, scan: LambdaScan) -> Iterator[str]:
    if outside := np.count_nonzero(~in_range(model, sample.values)):
        yield f"weighted and unweighted: {outside:,} point predictions lie outside the range and are left out"
    if weighting.by == "sigma" and (failed := sorted(set(weighting.lambdas) - set(scan.lambdas))):
        yield f"weighted: the fit fails at λ = {', '.join(f'{exponent:g}' for exponent in failed)}"
    if weighting.by == "sigma" and len(scan.lambdas) > 1 and scan.best == max(weighting.lambdas):
        yield "weighted: the best λ is the largest of weighting.lambdas"
