"""Fit a density to the columns of a table: the function behind `densemble fit`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from densemble.errors import InputError
from densemble.likelihood.densities.catalogue import in_range
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import ANGULAR, Model
from densemble.likelihood.posterior_files import POSTERIORS, component_names, read_posteriors
from densemble.likelihood.result import Fit
from densemble.likelihood.rows import RowError
from densemble.likelihood.sample import FitSample
from densemble.likelihood.weights import function_weights, sigma_weights
from densemble.polarimetry.event_posteriors import check_version, equivalent_noise
from densemble.settings import Settings
from densemble.statistics import expressions
from densemble.statistics.terms import in_radians
from densemble.storage.naming import naming
from densemble.storage.tables import Table, read_table

Method = Literal["plain", "weighted", "noise", "posterior"]
_USE_LAMBDA = "give λ with --sigma-column for a weighted fit of the point predictions"


class Columns(Settings):
    """Which columns hold what. σ is noise, unless `power` (λ) or `weight_function` turns it into weights."""

    values: tuple[str, ...] = Field(min_length=1)
    weight: str | None = None
    sigma: tuple[str, ...] = ()
    power: float | None = Field(None, ge=0)
    weight_function: str | None = None
    trials: str | None = None
    degrees: bool = False
    drop_outside: bool = False
    tree: str | None = None
    select: str | None = Field(
        None, description="A condition on the rows, such as 'pt > 20 and abs(eta) < 2'."
    )

    @property
    def is_weighted(self) -> bool:
        return bool(self.weight or self.weight_function) or self.power is not None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.weight and self.sigma:
            raise ValueError("give a weight column or a sigma column, not both")
        if self.power is not None and self.weight_function:
            raise ValueError("give λ or a weight function, not both")
        if (self.power or self.weight_function) and not self.sigma:
            raise ValueError("λ and a weight function need a sigma column")
        return self


@dataclass(frozen=True)
class TableFit:
    fit: Fit
    sample: FitSample
    method: Method
    left_out: int  # rows; a note of the fit says why


def fit_table(path: Path, model: Model, columns: Columns, replicates: int = 0, seed: int = 0) -> TableFit:
    """Densemble's own prediction files are fitted as posteriors, unless weights are asked for."""
    if columns.degrees and model.density not in ANGULAR:
        raise InputError(f"degrees apply only to the densities of an angle: {', '.join(ANGULAR)}")
    table = read_table(path, columns.tree)
    check_version(table)
    table, selection = _selected(table, model, columns)
    rows = np.arange(len(table))
    with _located(table, columns, rows):
        sample, method = _sample(table, model, columns)
    if table.is_flattened:
        sample = replace(sample, groups=table.file_rows)
    kept, notes = np.ones(len(table), bool), list(selection)
    reasons: dict[str, Any] = {}
    if table.holds_events:
        reasons["are flagged as not reconstructed"] = ~table.unflagged()
        if model.density == "polarization":
            notes.append(_CALIBRATION[method == "posterior"])
    if columns.drop_outside and model.limits and not sample.posteriors:
        reasons["lie outside the range"] = ~in_range(model, sample.values).all(axis=1)
    for reason, dropped in reasons.items():
        if (dropped := dropped & kept).any():
            notes.append(
                f"{dropped.sum():,} rows {reason} and are left out; the first is "
                + table.place(int(dropped.argmax()))
            )
            kept &= ~dropped
    with _located(table, columns, rows[kept]):
        sample = sample if kept.all() else sample.take(rows[kept])
        fit = fit_density(model, sample, replicates, seed)
    return TableFit(replace(fit, notes=(*notes, *fit.notes)), sample, method, len(table) - len(sample))


def _selected(table: Table, model: Model, columns: Columns) -> tuple[Table, list[str]]:
    """The rows, or entries of jagged columns, that meet the condition; and notes that count them."""
    used = [*columns.values, *columns.sigma, *model.covariates, columns.weight, columns.trials]
    try:
        condition = expressions.parse(columns.select) if columns.select else None
        tested = expressions.names_in(condition) if condition else []
        flat = table.flattened([name for name in (*used, *tested) if name and table.has(name)])
        if flat.is_flattened and not table.flattened([name for name in used if name]).is_flattened:
            raise InputError(
                f"{table.path}: the selection uses a list in each row, but the fitted columns have "
                "one value; select on columns of the same kind"
            )
        notes = [f"{len(table):,} rows hold {len(flat):,} entries"] * flat.is_flattened
        if condition is None:
            return flat, notes
        verdict = expressions.condition(
            condition,
            lambda name: flat.numbers(name, missing=True),
            lambda name: flat.labels(name, missing=True),
        )
    except expressions.ExpressionError:
        raise InputError(
            f"--select {columns.select!r} is not a condition: compare columns, numbers, + - * / ** and "
            f"{', '.join(expressions.FUNCTIONS)}, and join with and, or, not; write odd names in `backticks`"
        ) from None
    verdict = np.broadcast_to(verdict, len(flat))
    if not (verdict == 1).any():
        raise InputError(f"{table.path}: no row meets the selection {columns.select!r}")
    notes.append(f"the selection keeps {np.sum(verdict == 1):,} of {len(flat):,}")
    if (undecided := verdict == 0.5).any():
        notes.append(
            f"{undecided.sum():,} rows lack a value that the selection needs and are left out; the first is "
            + flat.place(int(undecided.argmax()))
        )
    return flat.take(np.flatnonzero(verdict == 1)), notes


_CALIBRATION = {
    True: "the degree is right only for the training spectrum; `densemble polarization` calibrates it",
    False: "the degree is only the modulation; `densemble polarization` turns it into the source's",
}


@contextmanager
def _located(table: Table, columns: Columns, rows: np.ndarray) -> Iterator[None]:
    """Give a fault in the arrays its file, and its row there."""
    with naming(table.path):
        try:
            yield
        except RowError as error:
            table.refuse(",".join(columns.values), int(rows[error.row]), error.cause)


def _sample(table: Table, model: Model, columns: Columns) -> tuple[FitSample, Method]:
    covariates = table.matrix(model.covariates)
    if not columns.is_weighted and (own := _own_predictions(table, model, columns, covariates)):
        return own, "posterior"
    values = table.matrix(columns.values)
    if columns.degrees:
        values = in_radians(values, True, f"column {columns.values[0]!r}", "--degrees")
    trials = table.numbers(columns.trials) if columns.trials else None
    if not columns.sigma:
        weights = table.weights(columns.weight, signed=True) if columns.weight else None
        return FitSample(values, weights, covariates, trials), "plain" if weights is None else "weighted"
    sigma = np.stack([_sigma(table, name) for name in columns.sigma], axis=1)
    if columns.weight_function:
        return FitSample(
            values, function_weights(sigma, columns.weight_function), covariates, trials
        ), "weighted"
    if columns.power is not None:
        return FitSample(values, sigma_weights(sigma, columns.power), covariates, trials), "weighted"
    return FitSample(
        values, None, covariates, trials, np.radians(sigma) if columns.degrees else sigma
    ), "noise"


def _sigma(table: Table, name: str) -> np.ndarray:
    if not table.holds_events:
        return table.positive(name)
    # A flagged event has a placeholder for σ, and is left out later.
    sigma, flagged = table.numbers(name), ~table.unflagged()
    table.require(name, flagged | (sigma > 0), "is not positive; it must be above zero")
    return np.where(flagged, sigma.max() or 1.0, sigma)


def _own_predictions(
    table: Table, model: Model, columns: Columns, covariates: np.ndarray
) -> FitSample | None:
    """A network's (ŷ, σ) is a posterior. Taken for a noisy measurement, it would give too small a width."""
    asked = [name.casefold() for name in columns.values]
    if table.stamp.get("kind") == POSTERIORS.kind:
        posteriors, feature = read_posteriors(table.path)[0], table.stamp["feature"].casefold()
        components = component_names(feature, len(posteriors.prior.marginals))
        if asked in ([feature], components):
            posteriors = posteriors.take(table.file_rows)
            return FitSample(posteriors=posteriors, covariates=covariates)
        if set(asked) & set(components):
            raise InputError(f"fit all of {','.join(components)} together, in that order, or {_USE_LAMBDA}")
    elif table.holds_events and asked == ["phi"] and table.has("weight") and model.density == "polarization":
        return FitSample(table.numbers("phi"), noise=equivalent_noise(table))
    is_prediction = table.holds_events or table.has("sigma_epistemic") or bool(_predicted_columns(table))
    if is_prediction and any(name.casefold().startswith("sigma") for name in columns.sigma):
        raise InputError(
            "this σ is the width of a network's posterior, not measurement noise; fit the predicted column "
            "of the workflow's own Parquet file (for events, phi with the polarization density), or "
            f"{_USE_LAMBDA}"
        )
    if not table.holds_events and set(asked) & set(_predicted_columns(table)):
        raise InputError(
            "this copy of a prediction file has lost its posteriors, and the predictions alone would give a "
            f"wrong width; fit the workflow's own Parquet file, or {_USE_LAMBDA}"
        )
    return None


def _predicted_columns(table: Table) -> list[str]:
    """Those of a prediction file, or of a copy of one, which stand just before their σ."""
    names = [name.casefold() for name in table.names]
    sigmas = [index for index, name in enumerate(names) if re.fullmatch(r"sigma(_\d)?", name)]
    is_prediction = table.stamp.get("kind") == POSTERIORS.kind or any("sigma_epistemic" in n for n in names)
    return names[max(sigmas[0] - len(sigmas), 0) : sigmas[0]] if is_prediction and sigmas else []
