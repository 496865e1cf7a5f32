"""Fit one sample by every method, test it, tune λ, and measure each fit's bias."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from densemble.errors import DensembleError
from densemble.general.agreement import InputCheck, InputColumns, check_inputs, shape_p_value
from densemble.general.held_out import Bias, FitMethod, HeldOut, Labelled, PointFit, relative_error
from densemble.general.label_density import LabelDensity, estimate_density
from densemble.general.settings import Replicates, Weighting
from densemble.likelihood.densities.catalogue import build_density, in_range
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.posteriors import Posteriors, joined
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import FitSample
from densemble.likelihood.weights import class_weights, function_weights


@dataclass(frozen=True)
class Estimate:
    fit: Fit
    bias: Bias
    subtracted: bool = False
    """Whether `fit` has been corrected for the bias."""
    checkable: bool = True
    """False if the held-out examples are known to be unlike the sample."""

    @property
    def total_error(self) -> np.ndarray:
        """The statistical error, with the bias that is left or cannot be ruled out."""
        left = 0 if self.subtracted else self.bias.value
        return np.sqrt(self.fit.errors**2 + left**2 + self.bias.error**2)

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
class SampleFits:
    estimates: dict[str, Estimate]
    """`integrated`, and where they could be made `weighted` and `unweighted`."""
    scan: LambdaScan
    notes: list[str]
    density: LabelDensity
    shape_p_value: float
    inputs: InputCheck | None


def analyse(
    model: Model,
    sample: FitSample,
    tuning: Labelled,
    closure: Labelled,
    weighting: Weighting,
    replicates: Replicates,
    seed: int = 0,
    inputs: InputColumns | None = None,
    own: Labelled | None = None,
) -> SampleFits:
    """Fit a `sample` of posteriors by each method. `own` are labelled examples from that sample, if any.

    A failure of the integrated fit raises an error. A failure of a point fit only adds a note.
    """
    held_out = Labelled(joined(tuning.posteriors, closure.posteriors), np.r_[tuning.labels, closure.labels])
    notes = []
    try:
        plain = fit_density(model, sample, seed=seed)
    except DensembleError as error:
        if model.covariates:
            raise
        plain = None
        notes.append(f"integrated: the bias is not given, because without its correction {error}")
    density = estimate_density(model, sample, held_out, plain, own, seed)
    check = check_inputs(density, inputs) if inputs else None
    checkable = own is None and (check is None or check.alike)
    result = corrected(model, density, plain)
    estimates = {"integrated": replace(result, checkable=checkable)}

    def stand_in(rows: np.ndarray, replicates: int) -> tuple[HeldOut, Posteriors]:
        truth = FitSample(held_out.labels[density.rows], density.weights, density.covariates).take(rows)
        found = HeldOut.weighted(model, held_out.posteriors.prior, truth, replicates, seed)
        return found, held_out.posteriors.take(density.rows[rows])

    for_tuning = density.rows < len(tuning.labels)
    scan = _scan_lambdas(sample, *stand_in(for_tuning, 0), sorted(set(weighting.lambdas)), result.fit)
    checking, posteriors = stand_in(~for_tuning, replicates.closure)
    notes += _notes(model, sample, weighting, scan)
    for name, estimator in _point_fits(weighting, scan).items():
        try:
            fit = fit_density(model, estimator(model, sample), replicates.sample, seed)
            estimates[name] = Estimate(fit, checking.bias(estimator, posteriors), checkable=checkable)
        except DensembleError as error:
            notes.append(f"{name}: there is no fit, because {error}")
    notes += [f"{name}: {note}" for name, estimate in estimates.items() for note in estimate.fit.notes]
    return SampleFits(estimates, scan, notes, density, shape_p_value(density), check)


def corrected(model: Model, density: LabelDensity, plain: Fit | None = None) -> Estimate:
    """The corrected fit. Its reported bias is the `plain` integrated fit less this one."""
    statistical, others = density.covariances()
    if density.at_limit.any():
        one_sided = (plain or density.fit).errors * density.at_limit
        statistical = statistical + np.diag(one_sided**2)
    fit = replace(density.fit, covariance=statistical, notes=plain.notes if plain else ())
    bias = np.full(len(fit.names), np.nan)
    if plain:
        centres = FitSample(density.cells.centres[density.cells.members], covariates=density.covariates)
        bias = build_density(model, centres).wrapped(plain.values - fit.values)
    return Estimate(fit, Bias(bias, np.sqrt(np.diag(others)), plain or fit), subtracted=True)


def _scan_lambdas(
    sample: FitSample, held_out: HeldOut, posteriors: Posteriors, lambdas: Sequence[float], main: Fit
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


def _point_fits(weighting: Weighting, scan: LambdaScan) -> dict[str, FitMethod]:
    fits: dict[str, FitMethod] = {}
    if function := weighting.function:
        fits["weighted"] = PointFit(lambda posteriors: function_weights(posteriors.sigma, function))
    elif weighting.by == "class-probability":
        fits["weighted"] = PointFit(lambda posteriors: class_weights(posteriors.weight))
    elif scan.best is not None:
        fits["weighted"] = PointFit.with_exponent(scan.best)
    return fits | {"unweighted": PointFit.with_exponent(0)}


def _notes(model: Model, sample: FitSample, weighting: Weighting, scan: LambdaScan) -> Iterator[str]:
    if outside := np.count_nonzero(~in_range(model, sample.values)):
        yield f"weighted and unweighted: {outside:,} point predictions lie outside the range and are left out"
    if weighting.by == "sigma" and (failed := sorted(set(weighting.lambdas) - set(scan.lambdas))):
        yield f"weighted: the fit fails at λ = {', '.join(f'{exponent:g}' for exponent in failed)}"
    if weighting.by == "sigma" and len(scan.lambdas) > 1 and scan.best == max(weighting.lambdas):
        yield "weighted: the best λ is the largest of weighting.lambdas"
