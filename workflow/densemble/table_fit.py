"""Fit a density to arrays, or to the columns of a table: `densemble.fit`, and `densemble fit`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from densemble.errors import InputError, RowError, naming
from densemble.likelihood.densities.catalogue import in_range
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import ANGULAR, Model, parameter_settings, plain_name
from densemble.likelihood.posterior_files import POSTERIORS, component_names, read_posteriors
from densemble.likelihood.result import Fit
from densemble.likelihood.sample import FitSample
from densemble.likelihood.weights import function_weights, sigma_weights
from densemble.polarimetry.events import check_version, equivalent_noise
from densemble.settings import Settings
from densemble.statistics import expressions
from densemble.statistics.columns import gathered, is_table, single
from densemble.statistics.terms import DEGREES_SWITCH, in_radians
from densemble.storage.tables import Table, read_table

Method = Literal["plain", "weighted", "noise", "posterior"]
_USE_LAMBDA = "give λ with the σ column for a weighted fit of the point predictions"
_METHODS = {
    "plain": "unweighted",
    "weighted": "weighted",
    "noise": "with σ as measurement noise",
    "posterior": "integrated over the network's posteriors",
}


class Columns(Settings):
    """Which columns hold what. σ is noise, unless `power` (λ) or `weight_function` turns it into weights."""

    values: tuple[str, ...] = Field(min_length=1)
    weight: str | None = None
    sigma: tuple[str, ...] = ()
    power: float | None = Field(None, ge=0)
    weight_function: str | Callable[[np.ndarray], np.ndarray] | None = None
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
class TableFit(Fit):
    """A fit, with the model and the rows that it was made from."""

    model: Model
    columns: Columns
    sample: FitSample
    method: Method
    left_out: int  # rows; one of the notes says why

    @property
    def fit(self) -> Fit:
        return self

    def figures(self) -> dict[str, dict[str, Any]]:
        """A polarization's angle, and a direction that was given in degrees, also come under NAME_deg."""
        figures = super().figures()
        angles = {"polarization": "angle", "von-mises": "location" if self.columns.degrees else None}
        if angle := angles.get(self.model.density):
            figures[f"{angle}_deg"] = {key: np.degrees(figure) for key, figure in figures[angle].items()}
        return figures

    def heading(self) -> str:
        return (
            f"{self.model.density} fit to {len(self.sample):,} rows, {_METHODS[self.method]} "
            f"({self.effective_events:,.0f} effective events; {self.error_method} errors)"
        )


def fit(
    values: Any,
    density: str | Callable[..., Any],
    *,
    column: str | Sequence[str] | None = None,
    range: Sequence[float] | Sequence[Sequence[float]] | None = None,
    weights: Any = None,
    sigma: Any = None,
    power: float | None = None,
    weight_function: str | Callable[[np.ndarray], np.ndarray] | None = None,
    covariates: Any = None,
    trials: Any = None,
    select: str | None = None,
    degrees: bool = False,
    drop_outside: bool = False,
    start: Mapping[str, float] | None = None,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, Sequence[float | None]] | None = None,
    constraints: str | Sequence[str] = (),
    extended: bool = False,
    link: Literal["logit", "probit", "cloglog"] = "logit",
    orders: Sequence[int] = (1, 2),
    search: Literal["auto", "starts", "nested"] = "auto",
    bootstrap: int = 0,
    seed: int = 0,
    tree: str | None = None,
) -> TableFit:
    """Fit a parametric density by maximum likelihood.

    `weights`, `sigma`, `covariates` and `trials` are arrays, or names of the table's columns.

    Args:
        values: An array of shape (rows,) or (rows, dimensions), a data frame, or a table's path.
        density: A name such as "gaussian", "cauchy", "von-mises" or "binomial"; a sum such as
            "gaussian+exponential"; or a function of the value, written with NumPy's or CasADi's arithmetic,
            whose other arguments are parameters that start at their defaults.
        column: The column or columns to fit. By default, all that no other argument names.
        range: (low, high) in the values' unit, or a pair for each dimension. The density is cut to it, and
            normalised over it.
        weights: Some may be negative, as after a background subtraction.
        sigma: Each value's Gaussian measurement noise, which the fit removes from the density.
        power: λ. The rows are then weighted by σ^−λ, and σ is not treated as noise.
        weight_function: A decreasing function of the array σ, to weight by instead.
        covariates: What the binomial, or your function, depends on; as arrays, a mapping by name.
        trials: The values count successes out of so many.
        select: A condition on the table's rows, such as "pt > 20 and abs(eta) < 2.4".
        degrees: Angles, their σ and `range` are in degrees. Parameters stay in radians, beside NAME_deg.
        drop_outside: Leave out and count the rows outside `range`, which are otherwise refused.
        start: A starting value by parameter.
        fix: A fixed value by parameter.
        bounds: (low, high) by parameter; either may be None.
        constraints: Comparisons such as "scale <= 0.1 * location".
        extended: The density's integral is the yield, and is fitted too.
        link: The binomial's link function.
        orders: The harmonics of the "fourier" density.
        search: "starts" or "nested" look harder for other optima.
        bootstrap: Take the errors from so many refits, in place of the sandwich.
        seed: For the bootstrap and the search.
        tree: The tree, extension, dataset or sheet, in a file that has several.

    Returns:
        The fit: `result[name]` is (value, error). It also has `table()`, `covariance`, `density(values)`,
        `profile(name)` for intervals and upper limits, `goodness()` and `notes`.

    Example:
        >>> import numpy as np, densemble
        >>> times = np.random.default_rng(0).exponential(2.2, 5000)
        >>> def decay(t, lifetime=1.0):
        ...     return np.exp(-t / lifetime)
        >>> result = densemble.fit(times, decay, range=(0, np.inf))
        >>> result  # doctest: +ELLIPSIS
        decay() fit to 5,000 rows, unweighted (5,000 effective events; sandwich errors)
                          value
        lifetime  2.233 ± 0.032
        χ² = ...
        >>> value, error = result["lifetime"]
        >>> low, high = result.profile("lifetime").interval(0.95)
    """
    if is_table(values):
        source, values = values, column
    elif column is not None:
        raise InputError("column: the values are an array, which has no named columns; leave it out")
    else:
        source = None
    table, names = gathered(
        source, tree, values=values, weights=weights, sigma=sigma, covariates=covariates, trials=trials
    )
    unnamed = [name for name in table.names if not any(name in used for used in names.values())]
    if not names["values"] and len(unnamed) > 1 and isinstance(source, str | Path):
        raise InputError(f"{source}: say which column to fit; it has {', '.join(map(repr, unnamed[:30]))}")
    columns = {
        "values": names["values"] or unnamed,
        "weight": single(names, "weights"),
        "sigma": names["sigma"],
        "trials": single(names, "trials"),
        "power": power,
        "weight_function": weight_function,
        "degrees": degrees,
        "drop_outside": drop_outside,
        "select": select,
    }
    model = {
        "density": density,
        **_ranges(range, degrees and isinstance(density, str) and plain_name(density) in ANGULAR),
        "covariates": names["covariates"],
        "parameters": parameter_settings(start or {}, fix or {}, bounds or {}),
        "constraints": [constraints] if isinstance(constraints, str) else constraints,
        "extended": extended,
        "link": link,
        "orders": orders,
        "search": search,
    }
    return fit_table(table, Model.parse(model, "fit"), Columns.parse(columns, "fit"), bootstrap, seed)


def _ranges(given: Any, in_degrees: bool) -> dict[str, Any]:
    if given is None:
        return {}
    ends = np.array(given, object)
    if ends.ndim not in (1, 2) or ends.shape[-1] != 2:
        raise InputError(f"range: {given!r} is not (low, high), nor such a pair for each column")
    pairs = np.where(np.equal(ends, None), [-np.inf, np.inf], ends).reshape(-1, 2)  # type: ignore[call-overload]
    pairs = np.radians(pairs.astype(float)) if in_degrees else pairs
    return {"range": pairs[0].tolist()} if len(pairs) == 1 else {"ranges": pairs.tolist()}


def fit_table(
    path: Path | Table, model: Model, columns: Columns, replicates: int = 0, seed: int = 0
) -> TableFit:
    """Densemble's own prediction files are fitted as posteriors, unless weights are asked for."""
    if columns.degrees and model.density not in ANGULAR:
        raise InputError(f"degrees apply only to the densities of an angle: {', '.join(ANGULAR)}")
    table = path if isinstance(path, Table) else read_table(path, columns.tree)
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
    fit = replace(fit, notes=(*notes, *fit.notes))
    left_out = len(table) - len(sample)
    return TableFit(
        **vars(fit), model=model, columns=columns, sample=sample, method=method, left_out=left_out
    )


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
            f"the selection {columns.select!r} is not a condition: compare columns, numbers, + - * / ** and "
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
        values = in_radians(values, True, f"column {columns.values[0]!r}", DEGREES_SWITCH)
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
