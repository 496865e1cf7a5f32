"""Basis-function unfolding of yields and azimuthal moments."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from densemble.statistics.arrays import as_points
from densemble.statistics.estimator import Estimator
from densemble.storage.tables import Table
from densemble.unfolding.design import Design, make_design
from densemble.unfolding.estimates import Estimates, Totals
from densemble.unfolding.events import Data, Simulation, data_from, simulation_from
from densemble.unfolding.histograms import Histograms, binned_events, migration_axis
from densemble.unfolding.inversion import IllPosedError
from densemble.unfolding.resolution import MeasuredAxis, calibrated, measure_axis
from densemble.unfolding.settings import Unfolding
from densemble.unfolding.solution import AMPLE_SIMULATED, Smoothing, Solution
from densemble.unfolding.strategy import Outcome, best_outcome
from densemble.unfolding.sums import data_covariance, simulation_covariance

if TYPE_CHECKING:
    import pandas as pd

Columns = Table | Mapping[str, Any]
# A moment is a ratio to the yield, so its error is Gaussian only if the yield is this well measured.
_SIGNIFICANT_YIELD = 3
_POOR_FIT = 1e-4


class BasisUnfolding(Estimator):
    """Find the reweighting of a simulation that reproduces the data, and report the reweighted truth.

    The parameters are the fields of `densemble.unfolding.settings.Unfolding`. After `fit`:

    cells_, terms_: the decision tree and the azimuthal terms.
    estimates_: the yield, moments and means in each cell, with their covariance and systematic shift.
    overall_, projections_: the same for the whole region, and for the bins of each variable.
    ratio_: ζ, the coefficients of truth over simulation, by cell and function.
    measured_ranges_: the span of each variable's measured cells.
    condition_ (of an inversion), effective_parameters_ (of a regularised solution), richer_basis_, warnings_:
    the checks' findings.
    """

    def __init__(self, **parameters: Any) -> None:
        self.set_params(**parameters)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: vars(self).get(name, field.default) for name, field in Unfolding.model_fields.items()}

    def fit(self, data: Columns, simulation: Columns) -> Self:
        """Both are tables, data frames or mappings of arrays. The simulation has every generated event."""
        settings = Unfolding.parse(self.get_params(), "unfolding")
        measured, simulated = data_from(data, settings), simulation_from(simulation, settings)
        axes = [measure_axis(variable, simulated, axis) for axis, variable in enumerate(settings.variables)]
        return self._fit(settings, calibrated(measured, axes), calibrated(simulated, axes), axes)

    @classmethod
    def of_histograms(cls, **histograms: Any) -> Self:
        """Fitted to a histogram and a response matrix, given as the fields of `histograms.Histograms`."""
        plain = {key: np.asarray(v).tolist() if np.ndim(v) else v for key, v in histograms.items()}
        given = Histograms.parse(plain, "the histograms")
        settings, (data, simulation) = given.unfolding, binned_events(given)
        model = cls(**dict(settings))._fit(settings, data, simulation, [migration_axis(given, simulation)])
        if model._report.cells.locate(simulation.generated.variables[0][:, None]).max() < len(model.cells_):
            model.warnings_.append(
                "the response has no true bins beyond the edges, so nothing is taken to migrate in"
            )
        return model

    def _fit(self, settings: Unfolding, data: Data, simulation: Simulation, axes: list[MeasuredAxis]) -> Self:
        outcome = best_outcome(make_design(settings, data, axes), settings, data, simulation, axes)
        design, solution, test = outcome.design, outcome.solution, outcome.design.test.cells
        self.settings_, self.richer_basis_, self.warnings_ = settings, outcome.richer_basis, outcome.warnings
        self.cells_, self.terms_, self._report = design.report.cells, design.terms, design.report
        self.measured_ranges_ = [
            np.sort(axis.typical(np.array(ends)))
            for axis, *ends in zip(axes, test.low, test.high, strict=True)
        ]
        self.ratio_ = solution.coefficients[:, : design.ratio.shape[1]].copy()
        self.condition_ = solution.condition
        self.effective_parameters_ = solution.smoothing.effective_parameters if solution.smoothing else None
        covariance, from_simulation = self._covariances(outcome)
        means = (f"mean({name})" for name in settings.averaged[: design.averaged])
        self.totals_ = Totals(
            ("yield", *map(str, design.terms), *means),
            len(design.terms),
            solution.totals,
            covariance,
            from_simulation,
            outcome.richer,
            simulation.origins,
        )
        if solution.smoothing:
            self._check_regularised(design, solution, solution.smoothing)
            self._check_overlap(outcome)
        else:
            self._check(design, solution, np.diag(covariance)[:: solution.totals.shape[1]])
        self.estimates_ = self.totals_.estimates()
        self.overall_ = self.totals_.estimates(np.zeros(len(self.cells_), dtype=int))
        bins = np.indices(self.cells_.shape).reshape(-1, len(self.cells_))
        self.projections_: dict[str, Estimates] = {
            variable.measured: self.totals_.estimates(groups)
            for variable, groups in zip(settings.variables, bins, strict=True)
        }
        return self

    def columns(self) -> dict[str, np.ndarray]:
        """A row for each cell: its edges, and each quantity with its errors."""
        columns, fields = self._edges(), self.estimates_.fields()
        for index, name in enumerate(self.estimates_.names):
            for field, values in fields.items():
                if values is not None:
                    columns[name if field == "value" else f"{name}_{field}"] = values[:, index]
        return columns

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    def printed_table(self) -> "pd.DataFrame":
        table, names = self.table(), self.estimates_.names[: 1 + len(self.terms_)]
        totals = {f"{name}_error": table[f"{name}_total_error"] for name in names}
        return table[[*self._edges(), *names]].assign(**totals)

    def heading(self) -> str:
        moments = " and moments 2⟨term⟩" if self.terms_ else ""
        return f"Unfolded yields{moments}, with total errors. {self.how_solved()}"

    def how_solved(self) -> str:
        if self.effective_parameters_ is None:
            return f"Condition number {self.condition_:.3g}."
        return f"Regularised, to {self.effective_parameters_:.1f} effective parameters."

    def remarks(self) -> list[str]:
        return [f"Warning: {warning}." for warning in self.warnings_]

    def _edges(self) -> dict[str, np.ndarray]:
        return {
            f"{name}_{side}": corner[:, axis]
            for axis, name in enumerate(self.projections_)
            for side, corner in zip(("low", "high"), self.cells_.boxes, strict=True)
        }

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

    def _covariances(self, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        """The totals' whole statistical covariance, and the simulation's part of it."""
        design, simulation, solution = outcome.design, outcome.simulation, outcome.solution
        settings, transfer = self.settings_, solution.transfer
        background = np.tensordot(transfer, solution.background)
        per_luminosity = np.outer(background, background)
        from_simulation = simulation_covariance(design, simulation, transfer, self.ratio_)
        if settings.fixed_simulation_size:
            # Σψ = −s M r.
            from_simulation -= (
                (settings.luminosity_ratio or 0) ** 2 * per_luminosity / simulation.independent_events
            )
        from_data = data_covariance(outcome.system, transfer)
        if solution.smoothing:
            from_data += solution.smoothing.data_correction
            from_simulation += solution.smoothing.simulation_correction
        covariance = from_data + from_simulation
        return covariance + settings.luminosity_ratio_error**2 * per_luminosity, from_simulation

    def _check_regularised(self, design: Design, solution: Solution, smoothing: Smoothing) -> None:
        from scipy.special import chdtrc

        if (blind := solution.simulated == 0).any():
            self.warnings_.append(
                f"no simulated event from {design.report.describe(int(blind.argmax()))} is measured, so the "
                f"result there is an extrapolation ({blind.sum()} of the cells are like this)"
            )
        chi_squared, freedom = smoothing.misfit
        if freedom >= 1 and chdtrc(freedom + smoothing.effective_parameters, chi_squared) < _POOR_FIT:
            self.warnings_.append(
                f"the result, folded again, misses the data (χ² = {chi_squared:.0f} for {freedom:.0f} "
                "degrees of freedom); the simulation may not describe the detector"
            )
        estimates = self.totals_.estimates()
        vague = estimates.values[:, 0] < _SIGNIFICANT_YIELD * estimates.total_errors[:, 0]
        if vague.any() and design.terms:
            self.warnings_.append(
                f"the yield of {design.report.describe(int(vague.argmax()))} is under {_SIGNIFICANT_YIELD} "
                "errors, so the errors of its moments are not reliable"
            )

    def _check_overlap(self, outcome: Outcome) -> None:
        inner, system = len(outcome.design.test.cells), outcome.system
        seen, simulated = (
            counts[:inner].sum() / counts.sum()
            for counts in (system.data[:, 0], system.response[:, 0, :, 0].sum(axis=1))
        )
        if seen < simulated / 20:
            self.warnings_.append(
                f"only {seen:.2%} of the data lie in the measured cells, against {simulated:.0%} of the "
                "simulation; check that both have the same units"
            )

    def _check(self, design: Design, solution: Solution, variance: np.ndarray) -> None:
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
