"""Basis-function unfolding of yields and azimuthal moments."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from densemble.statistics.arrays import as_points
from densemble.statistics.estimator import Estimator
from densemble.storage.tables import Table
from densemble.unfolding.design import Design, Enrichment, enrichments, make_design
from densemble.unfolding.estimates import Estimates, Richer, Totals
from densemble.unfolding.events import Simulation, data_from, simulation_from
from densemble.unfolding.inversion import IllPosedError
from densemble.unfolding.settings import Unfolding
from densemble.unfolding.solution import AMPLE_SIMULATED, Solution, solve
from densemble.unfolding.sums import System, data_covariance, simulation_covariance, sum_system

Columns = Table | Mapping[str, Any]
# A moment is a ratio to the yield, so its error is Gaussian only if the yield is this well measured.
_SIGNIFICANT_YIELD = 3


class BasisUnfolding(Estimator):
    """Find the reweighting of a simulation that reproduces the data, and report the reweighted truth.

    The parameters are the fields of `densemble.unfolding.settings.Unfolding`. After `fit`:

    cells_, terms_: the decision tree and the azimuthal terms.
    estimates_: the yield, moments and means in each cell, with their covariance and systematic shift.
    overall_, projections_: the same for the whole region, and for the bins of each variable.
    ratio_: ζ, the coefficients of truth over simulation, by cell and function.
    condition_, richer_basis_, warnings_: the checks' findings.
    """

    def __init__(self, **parameters: Any) -> None:
        self.set_params(**parameters)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: vars(self).get(name, field.default) for name, field in Unfolding.model_fields.items()}

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if name in Unfolding.model_fields)
        return f"BasisUnfolding({', '.join(given)})"

    def fit(self, data: Columns, simulation: Columns) -> Self:
        """Both are tables, data frames or mappings of arrays. The simulation has every generated event."""
        self.settings_ = settings = Unfolding.parse(self.get_params(), "unfolding")
        measured = data_from(data, settings)
        design = make_design(settings, measured)
        simulated = simulation_from(simulation, settings)
        self.cells_, self.terms_, self._report = design.report.cells, design.terms, design.report
        self.warnings_: list[str] = []

        # One pass serves every basis: the sums of a poorer one are among those of the richest.
        options = enrichments(settings, design) if settings.systematic else []
        richest = design.enriched(list(dict.fromkeys(f for option in options for f in option.functions)))
        system = sum_system(richest, measured, simulated, settings.background == "fit")
        solution = solve(richest, system, design.ratio.functions, settings)
        self.ratio_ = solution.coefficients[:, : design.ratio.shape[1]].copy()
        self.condition_ = solution.inverse.condition
        covariance, from_simulation = self._covariances(design, system, simulated, solution)
        self._check(design, simulated, solution, np.diag(covariance)[:: solution.totals.shape[1]])
        richer = None
        if found := self._solve_richer(design, richest, system, options):
            richer = Richer(found.totals, data_covariance(system, found.transfer - solution.transfer))
        names = ("yield", *map(str, design.terms), *(f"mean({name})" for name in settings.averaged))
        self.totals_ = Totals(
            names, len(design.terms), solution.totals, covariance, from_simulation, richer, simulated.origins
        )
        self.estimates_ = self.totals_.estimates()
        self.overall_ = self.totals_.estimates(np.zeros(len(self.cells_), dtype=int))
        bins = np.indices(self.cells_.shape).reshape(-1, len(self.cells_))
        self.projections_: dict[str, Estimates] = {
            variable.measured: self.totals_.estimates(groups)
            for variable, groups in zip(settings.variables, bins, strict=True)
        }
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The true event density fᵀβ, 0 outside the ranges. X has the variables, then angles in radians."""
        variables, angles = len(self.settings_.variables), len(self.settings_.angles)
        points = as_points(X, "the points", variables + angles)
        _, cell, values = self._report.evaluate(points[:, :variables].copy(), points[:, variables:])
        low, high = self.cells_.boxes
        norms = np.outer(np.prod(high - low, axis=1) * (2 * np.pi) ** angles, self._report.typical_size**2)
        beta = np.zeros(self._report.shape)
        beta[: len(norms)] = self.totals_.values[:, : norms.shape[1]] / norms
        return np.sum(values * beta[cell], axis=1)

    def _solve_richer(
        self, design: Design, richest: Design, system: System, options: list[Enrichment]
    ) -> Solution | None:
        self.richer_basis_: str | None = None
        obstacle = ""
        for option in options:
            try:
                solution = solve(
                    richest, system, (*design.ratio.functions, *option.functions), self.settings_
                )
            except IllPosedError as error:
                obstacle = obstacle or str(error)
                continue
            self.richer_basis_ = option.description
            if not option.complete:
                self.warnings_.append(
                    f"the systematic error tests only {option.description}, so it may be too small. "
                    f"On the full richer basis, {obstacle or 'there would be too many functions'}"
                )
            return solution
        if self.settings_.systematic:
            self.warnings_.append(
                "there is no systematic error, so the basis's bias is unknown. "
                f"On a richer basis, {obstacle or 'there would be too many functions'}"
            )
        return None

    def _covariances(
        self, design: Design, system: System, simulation: Simulation, solution: Solution
    ) -> tuple[np.ndarray, np.ndarray]:
        """The totals' whole covariance, and the simulation's part of it."""
        settings, transfer = self.settings_, solution.transfer
        background = np.tensordot(transfer, solution.background)
        per_luminosity = np.outer(background, background)
        from_simulation = simulation_covariance(design, simulation, transfer, self.ratio_)
        if settings.fixed_simulation_size:
            # Σψ = −s M r.
            from_simulation -= (
                (settings.luminosity_ratio or 0) ** 2 * per_luminosity / simulation.independent_events
            )
        covariance = data_covariance(system, transfer) + from_simulation
        return covariance + settings.luminosity_ratio_error**2 * per_luminosity, from_simulation

    def _check(
        self, design: Design, simulation: Simulation, solution: Solution, variance: np.ndarray
    ) -> None:
        yields, errors = solution.totals[:, 0], np.sqrt(variance)
        worst = int(np.argmin(yields / errors))
        finding = f"{design.report.describe(worst)} has a yield of {yields[worst]:.4g} ± {errors[worst]:.2g}"
        if yields[worst] < errors[worst]:
            raise IllPosedError(
                f"{finding}, which is noise; use wider cells, or check the weights and luminosity_ratio"
            )
        if yields[worst] < _SIGNIFICANT_YIELD * errors[worst]:
            self.warnings_.append(f"{finding}, so the errors of its moments and means are not reliable")
        if solution.simulated.min() < AMPLE_SIMULATED:
            self.warnings_.append(
                f"{design.ratio.describe(int(solution.simulated.argmin()))} has only "
                f"{solution.simulated.min():.0f} accepted simulated events for each function; "
                f"below {AMPLE_SIMULATED}, yields can be biased by several percent"
            )
        if simulation.acceptance.all():
            self.warnings_.append(
                "every simulated event is accepted, so no acceptance is corrected; if some were rejected, "
                "keep their rows and name their flag under 'accepted'"
            )
