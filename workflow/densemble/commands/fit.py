"""`densemble fit`: a parametric density from the columns of any table."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, listed, report
from densemble.errors import DensembleError, InputError
from densemble.likelihood.model import ANGULAR, BACKGROUNDS, DENSITIES, PEAKS, Model
from densemble.likelihood.profile import ONE_SIGMA
from densemble.likelihood.result import Fit
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.rounding import rounded, with_error
from densemble.table_fit import Columns, TableFit, fit_table

_LIMIT_LEVEL, _POOR_FIT = 0.95, 1e-3
_METHODS = {
    "plain": "unweighted",
    "weighted": "weighted",
    "noise": "with σ as measurement noise",
    "posterior": "integrated over the network's posteriors",
}


@click.command()
@click.argument("table", type=INPUT_FILE)
@click.option(
    "--density",
    required=True,
    metavar="NAME",
    help=f"{', '.join(DENSITIES)}, or FILE.py:FUNCTION. Or one of these shapes, or a sum such as "
    f"gaussian+exponential: {', '.join(PEAKS + BACKGROUNDS)}.",
)
@click.option("--column", required=True, metavar="C", help="The values; A,B for several dimensions.")
@click.option("--weight-column", metavar="W", help="Weights, which may be negative. Yields add them up.")
@click.option("--select", metavar="TEXT", help="Fit only some rows, such as 'pt > 20 and abs(eta) < 2.4'.")
@click.option("--sigma-column", metavar="S", help="Each value's Gaussian measurement noise.")
@click.option("--lambda", "power", type=float, help="Weight by σ^−λ, and do not treat σ as noise.")
@click.option(
    "--weight-function", metavar="FILE.py:FUNCTION", help="Weight by your decreasing function of σ."
)
@click.option(
    "--range",
    "span",
    type=(float, float),
    metavar="LO HI",
    multiple=True,
    help="Truncation, once for each column; degrees for angles.",
)
@click.option("--extended", is_flag=True, help="Your function's integral is the yield, and is fitted too.")
@click.option("--drop-outside", is_flag=True, help="Leave out, and count, the rows outside the range.")
@click.option("--degrees", is_flag=True, help="The table's angles and σ are in degrees, not radians.")
@click.option("--covariates", metavar="A,B", help="Columns that the binomial, or your density, depends on.")
@click.option(
    "--trials-column", "--trials", "trials", metavar="N", help="The values count successes out of N."
)
@click.option(
    "--link", type=click.Choice(["logit", "probit", "cloglog"]), default="logit", help="For binomial."
)
@click.option("--orders", default="1,2", help="The harmonics of the fourier density.")
@click.option("--bounds", multiple=True, metavar="NAME=LO:HI", help="Bound a parameter; an end may be empty.")
@click.option("--fix", multiple=True, metavar="NAME=VALUE", help="Hold a parameter fixed.")
@click.option("--start", multiple=True, metavar="NAME=VALUE", help="Where a parameter starts.")
@click.option("--constraint", multiple=True, metavar="TEXT", help="Such as 'scale <= 0.1 * location'.")
@click.option(
    "--search", type=click.Choice(["auto", "starts", "nested"]), default="auto", help="For other optima."
)
@click.option("--bootstrap", default=0, metavar="N", help="Errors from N refits, in place of the sandwich.")
@click.option("--profile", is_flag=True, help="Add each parameter's profile-likelihood (MINOS) interval.")
@click.option(
    "--upper-limit", "limited", multiple=True, metavar="NAME", help="Add this parameter's upper limit."
)
@click.option(
    "--level", type=click.FloatRange(0.5, 0.9999), help="By default 0.6827 for intervals and 0.95 for limits."
)
@click.option("--seed", default=0, help="For the bootstrap and the search.")
@click.option("--tree", metavar="NAME", help="The tree, in a ROOT file that has several.")
@click.option("--plot", "-o", type=OUTPUT_FILE, help="Draw the fit over the data (.png, .pdf or .svg).")
@json_option
def command(table: Path, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Fit a density to a column of TABLE (CSV, TSV, Parquet or ROOT) by maximum likelihood."""
    refuse_overwrite(plot, [table])
    model, columns = _model(options), _columns(options)
    fitted = fit_table(table, model, columns, options["bootstrap"], options["seed"])
    if plot:
        from densemble.plots.fit import draw_fit

        draw_fit(plot, fitted.fit, fitted.sample, model, columns.values, columns.degrees)
    result = _result(fitted, model, columns, options)
    for note in result["notes"]:
        click.echo(f"densemble: note: {note}", err=True)
    report(result, "\n".join(_summary(result)), as_json)


def _columns(options: dict[str, Any]) -> Columns:
    same = ("power", "weight_function", "trials", "degrees", "drop_outside", "tree", "select")
    values = {
        "values": listed(options["column"]),
        "weight": options["weight_column"],
        "sigma": listed(options["sigma_column"]),
    }
    return Columns.parse(values | {key: options[key] for key in same}, "options")


def _model(options: dict[str, Any]) -> Model:
    parameters: dict[str, dict[str, str]] = {}
    for option, keys in {
        "bounds": ("lower", "upper"),
        "fix": ("lower", "upper"),
        "start": ("start",),
    }.items():
        for text in options[option]:
            name, equals, value = text.rpartition("=")
            numbers = value.split(":") if option == "bounds" else [value] * len(keys)
            if not (equals and value) or len(numbers) != len(keys):
                raise InputError(
                    f"--{option} {text}: expected NAME={'LO:HI' if option == 'bounds' else 'VALUE'}"
                )
            given = {
                key: number
                for key, number in zip(keys, numbers, strict=True)
                if number.strip("+-") not in ("", "inf")
            }
            parameters.setdefault(name.strip(), {}).update(given)
    values = {
        "density": options["density"],
        "link": options["link"],
        "orders": listed(options["orders"]),
        "covariates": listed(options["covariates"]),
        "parameters": parameters,
        "constraints": options["constraint"],
        "search": options["search"],
        "extended": options["extended"],
    }
    spans = options["span"]
    values |= {"ranges": spans} if len(spans) > 1 else {"range": spans[0] if spans else None}
    if len(spans) == 1 and Model.parse(values | {"range": (1, 2)}, "options").density in ANGULAR:
        if any(abs(abs(end) - radians) < 0.01 for end in spans[0] for radians in (math.pi, math.tau)):
            raise InputError(
                f"--range {spans[0][0]:g} {spans[0][1]:g} looks like radians; give it in degrees"
            )
        values["range"] = [math.radians(end) for end in spans[0]]
    return Model.parse(values, "options")


def _profiles(fit: Fit, options: dict[str, Any], notes: list[str]) -> Iterator[tuple[str, str, Any]]:
    """(parameter, key, figure) for the intervals and limits that were asked for."""
    for name in options["limited"]:
        profile = fit.profile(name)
        if not profile.error:
            raise InputError(f"--upper-limit {name}: that parameter is fixed")
        if np.isinf(profile.low):
            notes.append(f"{name} may be negative; for the limit on a rate, give --bounds {name}=0:")
        yield name, "upper_limit", profile.upper_limit(options["level"] or _LIMIT_LEVEL)
    for name in fit.names if options["profile"] else ():
        try:
            yield (
                name,
                "profile_interval",
                np.array(fit.profile(name).interval(options["level"] or ONE_SIGMA)),
            )
        except DensembleError as error:
            notes.append(f"{name} has no profile interval: {error}")


def _result(fitted: TableFit, model: Model, columns: Columns, options: dict[str, Any]) -> dict[str, Any]:
    fit = fitted.fit
    figures = {"value": fit.values, "error": fit.errors}
    if fit.model_covariance is not None:
        figures["model_error"] = np.sqrt(np.maximum(np.diag(fit.model_covariance), 0))
    if len(fit.replicates):
        figures["interval"] = np.percentile(fit.replicates, [15.865, 84.135], axis=0).T
    parameters = {
        name: {key: each[index] for key, each in figures.items()} for index, name in enumerate(fit.names)
    }
    notes, goodness = list(fit.notes), fit.goodness()
    for name, key, figure in _profiles(fit, options, notes):
        parameters[name][key] = figure
    if goodness and goodness.p_value < _POOR_FIT:
        notes.append(f"the density does not describe the data (p = {goodness.p_value:.2g}); look at --plot")
    angle = {"polarization": "angle", "von-mises": "location" if columns.degrees else None}.get(model.density)
    if angle:
        parameters[f"{angle}_deg"] = {key: np.degrees(figure) for key, figure in parameters[angle].items()}
    for own in parameters.values():
        if "profile_interval" in own:
            own["profile_interval"] = [
                float(end) if np.isfinite(end) else None for end in own["profile_interval"]
            ]
    return {
        "density": model.density,
        "extended": model.is_extended,
        "likelihood": fitted.method,
        "errors": fit.error_method,
        "parameters": parameters,
        "covariance": fit.covariance,
        "log_likelihood": fit.log_likelihood,
        "goodness_of_fit": goodness and asdict(goodness),
        "profile_level": (options["level"] or ONE_SIGMA) if options["profile"] else None,
        "upper_limit_level": (options["level"] or _LIMIT_LEVEL) if options["limited"] else None,
        "rows": len(fitted.sample),
        "rows_left_out": fitted.left_out,
        "effective_events": fit.effective_events,
        "other_optima": [
            {
                "parameters": dict(zip(fit.names, other.values, strict=True)),
                "log_likelihood_deficit": other.log_likelihood_deficit,
            }
            for other in fit.other_optima
        ],
        "notes": notes,
    }


def _summary(result: dict[str, Any]) -> Iterator[str]:
    yield (
        f"{result['density']} fit to {result['rows']:,} rows, {_METHODS[result['likelihood']]} "
        f"({result['effective_events']:,.0f} effective events; {result['errors']} errors)"
    )
    width = max(map(len, result["parameters"]))
    for name, figures in result["parameters"].items():
        line = f"  {name:<{width}}  {with_error(figures['value'], figures['error'], digits=4)}"
        if figures["error"] and "profile_interval" in figures:
            low, high = (
                "unbounded" if end is None else rounded(end, figures["error"], 4)
                for end in figures["profile_interval"]
            )
            line += f"   {100 * result['profile_level']:.4g}% profile interval {low} to {high}"
        if "upper_limit" in figures:
            limit = rounded(figures["upper_limit"], figures["error"], 3)
            line += f"   below {limit} at {100 * result['upper_limit_level']:.4g}%"
        yield line
    if goodness := result["goodness_of_fit"]:
        yield "χ² = {chi_squared:.1f} for {degrees_of_freedom} degrees of freedom, p = {p_value:.2g}".format(
            **goodness
        )
    for other in result["other_optima"]:
        values = ", ".join(f"{name} {value:.6g}" for name, value in other["parameters"].items())
        yield f"another optimum, lower by {other['log_likelihood_deficit']:.3g}: {values}"
