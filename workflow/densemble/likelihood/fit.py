"""Fit a parametric density to values, noisy values or posteriors."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from densemble.errors import DensembleError, InputError, require
from densemble.likelihood import diagnostics, search
from densemble.likelihood.agreement import agreement
from densemble.likelihood.cells import CondensedRows
from densemble.likelihood.densities.catalogue import build_density, check_support
from densemble.likelihood.densities.classes import refuse_separation
from densemble.likelihood.likelihood import Likelihood
from densemble.likelihood.limits import build_limits, span_of
from densemble.likelihood.model import Model, Parameter
from densemble.likelihood.normalisation import check_normalisation
from densemble.likelihood.problem import Minimiser, Objective
from densemble.likelihood.profile import Profile
from densemble.likelihood.profiling import profile_of
from densemble.likelihood.result import ErrorMethod, Fit, OtherOptimum
from densemble.likelihood.sample import FitSample
from densemble.likelihood.solver import ConvergenceError, Solution
from densemble.likelihood.uncertainty import Optimum, covariance_of, examine, influence_of

_SEARCH_ROWS = 2000
_MOST_OPTIMA = 6
# With this many rows, an optimum that is lower by so much is not worth the passes that would settle it.
_MANY_ROWS, _HOPELESS = 50_000, 50
_AMPLE_REPLICATES, _MOST_REPLICATES = 30, 100_000


def fit_density(model: Model, sample: FitSample, replicates: int = 0, seed: int = 0) -> Fit:
    """Maximise Σ w log L, where L is the density at a value, convolved with its noise, or integrated over its
    posterior divided by the prior.

    Errors are the sandwich's (the Hessian's for unweighted yields), or those of `replicates` refits.
    Bad data raise InputError, and a fit that finds no finite optimum raises ConvergenceError.
    """
    if replicates < 0 or replicates == 1:
        raise InputError("a bootstrap needs at least 2 replicates, and 200 for errors good to 5%")
    if replicates > _MOST_REPLICATES:
        raise InputError(
            f"a bootstrap has at most {_MOST_REPLICATES:,} replicates; 200 give errors good to 5%"
        )
    check_support(model, sample)
    with np.errstate(all="ignore"):
        if sample.trials is not None:
            return _fit_counts(model, sample, replicates, seed)
        fitter = _Fitter(_restarted(model, sample) if model.is_custom else model, sample)
        if fitter.model is not model:
            # A few rows may have missed a rare peak, which the user's own start still points at.
            asked = build_density(model, sample)
            origin, units = fitter.density.reported(fitter.density.start)
            start = (asked.reported(asked.start)[0] - origin) / np.diag(units)
            fitter.other_starts.append(start.clip(fitter.limits.lower, fitter.limits.upper))
        return fitter.fit(replicates, seed)


def _restarted(model: Model, sample: FitSample) -> Model:
    """A user's parameters take their scales from their starts, so move starts that are far off."""
    for _ in range(3):
        try:
            fitter = _Fitter(model, sample.thinned(_SEARCH_ROWS // 10))
        except DensembleError:
            break  # the fit to all the rows names the fault, with its true row
        with suppress(ConvergenceError):
            fitter.minimise(fitter.objective, fitter.limits.start, steps=60)
        best = fitter.objective.best
        if best is None or (np.abs(best.z).max() < 100 and np.diag(best.hessian).max() < 1e4):
            break
        # A small gain is no sign of a wrong scale: the few rows may only have led a rare peak astray.
        if fitter.objective(fitter.limits.start).value - best.value < 0.25:
            break
        starts = zip(fitter.density.parameters, fitter.density.reported(best.z)[0], strict=True)
        given = {name: model.parameters.get(name, Parameter()) for name in fitter.density.parameters}
        moved = {name: given[name].model_copy(update={"start": start}) for name, start in starts}
        model = model.model_copy(update={"parameters": model.parameters | moved})
    return model


def _fit_counts(model: Model, counts: FitSample, replicates: int, seed: int) -> Fit:
    """Fit each count as a row of successes and one of failures, so that it agrees with its 0/1 rows."""
    repeats = np.concatenate([counts.values[:, 0], counts.trials - counts.values[:, 0]])
    used = np.flatnonzero(repeats)
    rows, repeats = used % len(counts), repeats[used]
    outcomes = FitSample(used < len(counts), counts.shares[rows] * repeats, counts.covariates[rows])
    fit = _Fitter(model, outcomes, repeats).fit(replicates, seed)
    excess = diagnostics.dispersion(
        counts, fit.density(np.ones(len(counts)), counts.covariates), len(fit.names)
    )
    if excess == 1:
        return fit
    note = (
        f"the counts scatter more than binomial ones (χ²/dof = {excess:.3g}); the errors are widened to match"
    )
    spread = fit.values + np.sqrt(excess) * (fit.replicates - fit.values)

    def widened(name: str) -> Profile:
        profile = fit.profile(name)
        return replace(profile, deviance=lambda value: profile.deviance(value) / excess)

    return replace(
        fit, covariance=excess * fit.covariance, replicates=spread, notes=(*fit.notes, note), profile=widened
    )


class _Fitter:
    def __init__(self, model: Model, sample: FitSample, repeats: np.ndarray | None = None) -> None:
        self.model, self.sample, self.repeats = model, sample, repeats
        self.density = build_density(model, sample)
        self.likelihood = Likelihood(model, self.density, sample)
        self._sampled = self.likelihood.samples_each_row(sample)
        self.other_starts: list[np.ndarray] = []
        self._pose()
        self.events = float(
            np.count_nonzero(sample.weights) if repeats is None else repeats[sample.weights != 0].sum()
        )
        unknowns = np.count_nonzero(self.limits.lower < self.limits.upper) - self.limits.equalities
        if self.events <= unknowns:
            raise InputError(
                f"{self.events:g} rows with weight are too few for {unknowns} parameters and their errors"
            )
        if self.objective.effective_events <= unknowns:
            raise ConvergenceError(
                f"the weights leave {self.objective.effective_events:.3g} effective events, too few for "
                f"{unknowns} parameters and their errors; use a smaller λ or more even weights"
            )
        condense = CondensedRows.suit(sample) and model.density not in ("binomial", "categorical")
        self.cells, landmarks = None, None
        if condense and model.may_have_rare_peaks:
            landmarks = self.likelihood.integrals.landmarks(self.limits.start, sample.span)
        if condense:
            self.cells = CondensedRows(sample, self.density, landmarks)

    def _pose(self) -> None:
        sample = self.sample
        self.objective = Objective(self.likelihood.terms(sample), sample.shares, self.repeats, sample.groups)
        self.limits = build_limits(self.model, self.density, self.objective.terms.resolution)
        self.minimise = Minimiser(self.limits, self.model.may_have_rare_peaks)

    def fit(self, replicates: int, seed: int) -> Fit:
        diagnostics.check_edges(self.likelihood, self.limits.start, self.limits.lower < self.limits.upper)
        optimum, others = self._optima(seed)
        density, objective, z = self.density, self.objective, optimum.at.z
        notes = [
            *check_normalisation(self.likelihood, self.sample, objective, optimum),
            *diagnostics.notes_on(self.likelihood, self.sample, objective, optimum),
        ]
        if others:
            notes.append(
                f"the likelihood has {len(others) + 1} optima or more; the next is lower by "
                f"{others[0].log_likelihood_deficit:.3g} in log-likelihood; the errors are those of the best"
            )
        values, slopes = density.reported(z)
        for index, name in enumerate(density.parameters if self.limits.equalities else ()):
            # One that an equality holds would otherwise keep an error of the size of rounding.
            slopes[index] *= np.ptp(span_of(self.model, density, name, values[index])) > 0
        z_covariance = covariance_of(optimum, objective, self.minimise)
        covariance, model_covariance = slopes @ z_covariance @ slopes.T, None
        if np.isclose(objective.effective_events, self.events, rtol=1e-9):
            model_covariance = (
                slopes @ covariance_of(optimum, objective, self.minimise, robust=False) @ slopes.T
            )
        events = self.events if model_covariance is not None and self.sample.groups is None else None
        shifts = np.empty((0, len(values)))
        method: ErrorMethod = "sandwich"
        if self.model.is_extended and events and model_covariance is not None:
            # Yields mean nothing unless the shapes are true, and a small one has too few rows for a sandwich.
            covariance, method = model_covariance, "hessian"
        if replicates:
            method = "bootstrap"
            refitted = self._bootstrap(optimum, np.sqrt(np.diag(z_covariance)), replicates, seed)
            shifts = density.wrapped(density.reported_values(refitted) - values)
            # Resamples pile up on a limit, so there they understate the error.
            if not (optimum.at_bound.any() or len(optimum.binding)):
                covariance = np.atleast_2d(np.cov(shifts.T))
            if replicates < _AMPLE_REPLICATES:
                doubt = (2 * replicates - 2) ** -0.5
                notes.append(f"with only {replicates} replicates, the errors are uncertain by {doubt:.0%}")
        if not np.isfinite(covariance).all():
            raise ConvergenceError("the fit did not converge to a point where its errors exist")
        notes.extend(diagnostics.vague_angles(density, covariance))
        notes.extend(diagnostics.faint_peaks(self.model, density, values, covariance))
        values = density.wrapped(values)
        return Fit(
            tuple(density.parameters),
            values,
            covariance,
            method,
            model_covariance,
            -optimum.at.value * self.events,
            objective.effective_events,
            values + shifts,
            others,
            tuple(notes),
            partial(self.likelihood.density_at, z),
            partial(influence_of, optimum, objective, slopes),
            partial(self.likelihood.components_at, z),
            partial(self.likelihood.shares_in, z),
            partial(profile_of, self.model, density, objective, optimum, z_covariance, events),
            cache(partial(agreement, self.likelihood, self.sample, optimum, self.repeats)),
        )

    def _optima(self, seed: int) -> tuple[Optimum, tuple[OtherOptimum, ...]]:
        may_separate = self.model.density == "binomial" and self.sample.is_exact
        try:
            best, *rest = self._focused(self._search(seed))
            optimum = examine(self.objective, best.x, self.limits, self.density)
        except ConvergenceError:
            if may_separate:
                refuse_separation(self.model, self.sample)
            if self.model.is_custom:
                self._refuse_impossible_rows()
            raise
        others = []
        for solution in rest:
            with suppress(ConvergenceError):
                examine(self.objective, solution.x, self.limits, self.density)
                deficit = (solution.objective - best.objective) * self.objective.effective_events
                others.append(
                    OtherOptimum(self.density.wrapped(self.density.reported(solution.x)[0]), deficit)
                )
        return optimum, tuple(others)

    def _search(self, seed: int) -> list[Solution]:
        """Search on a small stand-in for the data, then settle each optimum on all of them."""
        model, rough = self.model, self._stand_in()
        simple = self.density.convex and (self.sample.is_exact or self._sampled)
        starts = [self.limits.start, *self.other_starts]
        # A Gaussian cut to a box has one optimum, and each step of a fit to several ranges is costly.
        truncated = model.range or (model.ranges and model.is_custom)
        if model.search != "auto" or truncated or model.constraints or not simple:
            thorough = model.search != "auto" or (model.is_custom and len(model.ranges) < 3)
            count = 8 * len(self.limits.start) if thorough else 4
            starts.extend(search.scattered_starts(self.density, self.limits, count, seed))
        if model.search == "nested":
            starts.extend(search.nested_starts(rough, self.limits, seed))
        if rough is self.objective:
            return self._settled(starts)
        with suppress(ConvergenceError):
            found = search.local_optima(self.minimise, rough, self.density, starts)[:_MOST_OPTIMA]
            if self.cells and self.events > _MANY_ROWS:
                found = [
                    each for each in found if (each.objective - found[0].objective) * self.events < _HOPELESS
                ]
            settled = self._settled([each.x for each in found], nearby=True)
            if not examine(self.objective, settled[0].x, self.limits, self.density).at_bound.any():
                return settled
            starts = [starts[0], *(each.x for each in settled)]
        # A stand-in may put an optimum on a limit, or at infinity, where all the data do not.
        return self._settled(starts[:_MOST_OPTIMA])

    def _settled(self, starts: list[np.ndarray], nearby: bool = False) -> list[Solution]:
        return search.local_optima(self.minimise, self.objective, self.density, starts, nearby)[:_MOST_OPTIMA]

    def _focused(self, solutions: list[Solution]) -> list[Solution]:
        """Move the integrals' nodes to where the fitted density lies, and fit again."""
        for _ in range(5):
            focus = self.objective.terms.refocus(solutions[0].x)
            if focus is None:
                return solutions
            self.likelihood.focus = focus
            self._pose()
            solutions = self._settled(
                [each.x.clip(self.limits.lower, self.limits.upper) for each in solutions]
            )
            if not self._sampled:
                return solutions
        raise ConvergenceError(
            "the fit did not converge: in some direction the density is too narrow to measure through this "
            "much uncertainty; fit the dimensions one by one, or use more rows"
        )

    def _stand_in(self) -> Objective:
        if self.cells:
            values, shares = self.cells.points(self.cells.total)
            return Objective(self.likelihood.terms(FitSample(values)), shares)
        integrates_each_row = self._sampled or (self.model.limits and self.model.covariates)
        few = self.sample.thinned(_SEARCH_ROWS // 10 if integrates_each_row else _SEARCH_ROWS)
        if 2 * len(few) > len(self.sample):
            return self.objective
        return Objective(self.likelihood.terms(few), few.shares)

    def _refuse_impossible_rows(self) -> None:
        possible = np.isfinite(self.objective.rows(self.limits.start)).all(axis=1) | (
            self.sample.weights == 0
        )
        cause = (
            "is outside the density's support: at the start, the function gives zero, a negative "
            "number or NaN there (it must return the density, not its logarithm)"
        )
        require(possible, cause, self.sample.values)

    def _bootstrap(self, optimum: Optimum, errors: np.ndarray, replicates: int, seed: int) -> np.ndarray:
        # Imported here because it brings numba, which a fit with sandwich errors can do without.
        from densemble.likelihood.bootstrap import refits

        z, condensed = optimum.at.z, None
        cells = self.cells if self.sample.groups is None else None
        if cells and (np.abs(self.minimise(self._stand_in(), z, True).x - z) <= 0.01 * errors).all():
            condensed = (
                cells,
                lambda values: self.likelihood.terms_at(values[:, None], self.objective.terms.normaliser),
            )
        refitted = refits(self.minimise, self.objective, optimum, replicates, seed, condensed)
        if self.model.density == "binomial" and (np.abs(refitted - z) > 12 * errors + 1e-6).any():
            raise ConvergenceError(
                "in some bootstrap replicates the classes are separated; use the sandwich errors"
            )
        return refitted
