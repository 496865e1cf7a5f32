"""What a fit of a model returns, as values and in words."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from densemble.likelihood.goodness import Goodness
from densemble.likelihood.profile import Profile
from densemble.likelihood.solver import ConvergenceError
from densemble.polarimetry.fitting.models import RATE, REFERENCE_ENERGY, SourceModel
from densemble.polarimetry.fitting.problem import Optimum
from densemble.polarimetry.fitting.residuals import Curve
from densemble.polarimetry.observation.intervals import DETECTION_LEVEL
from densemble.statistics.tabular import Tabular
from densemble.storage.rounding import rounded, with_error

if TYPE_CHECKING:
    import pandas as pd

_DETECTED = float(special.ndtri((1 + DETECTION_LEVEL) / 2))
_POOR_FIT = 0.01


@dataclass(frozen=True)
class Scan:
    """The gain in χ² over no polarization at each value; noise passes `threshold` once in 100 searches."""

    label: str
    values: np.ndarray
    chi_squared: np.ndarray
    threshold: float


@dataclass(frozen=True)
class ModelFit(Tabular):
    """`fit["degree"]` is a parameter's value and error. Significances are in σ, after the search's trials.

    Arrays run over the free parameters. The `gain` of `other_optima` is their χ² below the best one's.
    """

    model: SourceModel
    values: np.ndarray
    covariance: np.ndarray
    systematic: np.ndarray
    significance: float
    significance_over_constant: float | None
    goodness: Goodness | None
    tested_along: Sequence[str]
    other_optima: Sequence[Optimum]
    reference_time: float | None
    in_true_energy: bool
    curve: Curve
    scan: Scan | None
    profiles: Sequence[Profile]

    def __getitem__(self, name: str) -> tuple[float, float]:
        if name in self.model.fixed:
            return self.model.fixed[name], 0.0
        place = list(self.model.unknowns).index(name)
        return float(self.values[place]), float(np.sqrt(self.covariance[place, place]))

    @property
    def detected(self) -> bool:
        return self.significance > _DETECTED

    @cached_property
    def parameters(self) -> dict[str, dict[str, Any]]:
        """Each one's value, error, systematic error and 68% profile interval, whose open ends are None."""
        parameters = {}
        for place, name in enumerate([*self.model.unknowns, *self.model.fixed]):
            (value, error), free = self[name], name in self.model.unknowns
            parameters[name] = {
                "value": value,
                "error": error,
                "systematic": float(self.systematic[place]) if free else 0.0,
                "profile_interval": self._interval(place) if free else [value, value],
            }
        return parameters

    def _interval(self, place: int) -> list[float | None]:
        try:
            return [float(end) if np.isfinite(end) else None for end in self.profiles[place].interval()]
        except ConvergenceError:
            return [None, None]

    def as_dict(self) -> dict[str, Any]:
        change, rate = self.significance_over_constant, self.model.unknowns.get(RATE)
        return {
            "model": self.model.name,
            "parameters": self.parameters,
            "covariance": self.covariance.tolist(),
            "reference_energy": REFERENCE_ENERGY.get(self.model.name),
            "reference_time": self.reference_time,
            "searched_rates": rate and [rate.first, rate.last],
            "detected": self.detected,
            "significance": self.significance,
            "significance_over_constant": change,
            "chance_if_constant": None if change is None else float(2 * special.ndtr(-change)),
            "goodness_of_fit": self.goodness and asdict(self.goodness),
            "other_optima": [
                {
                    "parameters": dict(zip(self.model.unknowns, other.values.tolist(), strict=True)),
                    "log_likelihood_deficit": -other.gain / 2,
                }
                for other in self.other_optima
            ],
        }

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame.from_dict(self.parameters, orient="index")
        table[["low", "high"]] = np.array(table.pop("profile_interval").tolist(), float)
        return table

    def heading(self) -> str:
        return f"Fit: {self.model.name}"

    def remarks(self) -> list[str]:
        return [f"{label}: {text}" for label, text in self.rows()]

    def rows(self) -> list[tuple[str, str]]:
        """Labels and values."""
        rows = [
            (
                "Over no polarization",
                f"{self.significance:.1f} σ" + ", after trials" * bool(self.model.variables),
            )
        ]
        if self.significance_over_constant is not None:
            rows.append(("Over a constant", f"{self.significance_over_constant:.1f} σ, after trials"))
        if test := self.goodness:
            along = ", ".join(self.tested_along).replace("days", "time")
            figures = f"χ² = {test.chi_squared:.1f} for {test.degrees_of_freedom}"
            rows.append(("Goodness of fit", f"{figures}, a chance of {test.p_value:.2g} (along {along})"))
        if energy := REFERENCE_ENERGY.get(self.model.name):
            rows.append(("Reference energy", f"{energy:g} keV, at which the degree holds"))
        if self.reference_time is not None:
            rows.append(("Reference time", f"{self.reference_time:.3f} s, from which days are counted"))
        if rate := self.model.unknowns.get(RATE):
            rows.append(("Rates searched", f"{rate.first:.5g} to {rate.last:.5g} degrees a day"))
        return rows

    def text_table(self) -> list[list[str]]:
        """A header and a row for each parameter."""
        rows = [["Parameter", "Value", "68% profile interval", "Systematic"]]
        for name, figures in self.parameters.items():
            error, systematic = figures["error"], figures["systematic"]
            ends = ("open" if end is None else rounded(end, error) for end in figures["profile_interval"])
            rows.append(
                [
                    name,
                    with_error(figures["value"], error),
                    " to ".join(ends) * bool(error),
                    rounded(systematic, error) if systematic > 0.05 * error else "",
                ]
            )
        return rows

    def warnings(self) -> Iterator[str]:
        name = self.model.name
        if not self.detected:
            yield f"The fit ({name}) finds no polarization at 99%, so its parameters describe noise."
            return
        if self.goodness and self.goodness.p_value < _POOR_FIT:
            yield f"The model ({name}) fits poorly, with a chance of {self.goodness.p_value:.1g}."
        for other in self.other_optima:
            values = ", ".join(
                f"{key} {value:.4g}" for key, value in zip(self.model.unknowns, other.values, strict=True)
            )
            yield f"Another optimum, outside the errors, is worse by only {-other.gain:.1f} in χ²: {values}."
        for key, unknown in self.model.unknowns.items():
            value, error = self[key]
            if error > unknown.last - unknown.first:
                yield f"These data do not determine {key}."
            elif min(value - unknown.lower, unknown.upper - value) < error:
                yield f"{key} is within its error of a bound, so quote its profile interval."
        if "energy" in self.model.variables and not self.in_true_energy:
            yield "This calibration has no energy dispersion, so the model's energy is the measured one."
