"""`densemble fit`: a parametric density from the columns of any table."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, listed, report
from densemble.errors import InputError
from densemble.likelihood.model import ANGULAR, DENSITIES, Model
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.rounding import with_error
from densemble.table_fit import Columns, TableFit, fit_table

_METHODS = {
    "plain": "unweighted",
    "weighted": "weighted",
    "noise": "with σ as measurement noise",
    "posterior": "integrated over the network's posteriors",
}


@click.command()
@click.argument("table", type=INPUT_FILE)
@click.option(
    "--density", required=True, metavar="NAME", help=f"{', '.join(DENSITIES)}, or FILE.py:FUNCTION."
)
@click.option("--column", required=True, metavar="C", help="The values; A,B for several dimensions.")
@click.option("--weight-column", metavar="W", help="Importance weights. Only their ratios matter.")
@click.option("--sigma-column", metavar="S", help="Each value's Gaussian measurement noise.")
@click.option("--lambda", "power", type=float, help="Weight by σ^−λ, and do not treat σ as noise.")
@click.option(
    "--weight-function", metavar="FILE.py:FUNCTION", help="Weight by your decreasing function of σ."
)
@click.option("--range", "span", type=(float, float), metavar="LO HI", help="Truncation; degrees for angles.")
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
    for note in fitted.fit.notes:
        click.echo(f"densemble: note: {note}", err=True)
    result = _result(fitted, model, columns)
    report(result, "\n".join(_summary(result)), as_json)


def _columns(options: dict[str, Any]) -> Columns:
    same = ("power", "weight_function", "trials", "degrees", "drop_outside", "tree")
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
    }
    span = options["span"]
    if span and Model.parse(values, "options").density in ANGULAR:
        if any(abs(abs(end) - radians) < 0.01 for end in span for radians in (math.pi, math.tau)):
            raise InputError(f"--range {span[0]:g} {span[1]:g} looks like radians; give it in degrees")
        span = [math.radians(end) for end in span]
    return Model.parse(values | {"range": span}, "options")


def _result(fitted: TableFit, model: Model, columns: Columns) -> dict[str, Any]:
    fit = fitted.fit
    figures = {"value": fit.values, "error": fit.errors}
    if fit.model_covariance is not None:
        figures["model_error"] = np.sqrt(np.diag(fit.model_covariance))
    if len(fit.replicates):
        figures["interval"] = np.percentile(fit.replicates, [15.865, 84.135], axis=0).T
    parameters = {
        name: {key: each[index] for key, each in figures.items()} for index, name in enumerate(fit.names)
    }
    angle = {"polarization": "angle", "von-mises": "location" if columns.degrees else None}.get(model.density)
    if angle:
        parameters[f"{angle}_deg"] = {key: np.degrees(figure) for key, figure in parameters[angle].items()}
    return {
        "density": model.density,
        "likelihood": fitted.method,
        "errors": "bootstrap" if len(fit.replicates) else "sandwich",
        "parameters": parameters,
        "covariance": fit.covariance,
        "log_likelihood": fit.log_likelihood,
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
        "notes": fit.notes,
    }


def _summary(result: dict[str, Any]) -> Iterator[str]:
    yield (
        f"{result['density']} fit to {result['rows']:,} rows, {_METHODS[result['likelihood']]} "
        f"({result['effective_events']:,.0f} effective events; {result['errors']} errors)"
    )
    width = max(map(len, result["parameters"]))
    for name, figures in result["parameters"].items():
        yield f"  {name:<{width}}  {with_error(figures['value'], figures['error'], digits=4)}"
    for other in result["other_optima"]:
        values = ", ".join(f"{name} {value:.6g}" for name, value in other["parameters"].items())
        yield f"another optimum, lower by {other['log_likelihood_deficit']:.3g}: {values}"
