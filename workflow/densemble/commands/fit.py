"""`densemble fit`: a parametric density from the columns of any table."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, listed, report
from densemble.commands.parameters import assignments, parameter_options
from densemble.errors import DensembleError, InputError
from densemble.likelihood.model import ANGULAR, BACKGROUNDS, DENSITIES, PEAKS, plain_name
from densemble.likelihood.profile import ONE_SIGMA
from densemble.likelihood.result import Fit
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.rounding import rounded, with_error
from densemble.table_fit import TableFit, fit

_LIMIT_LEVEL = 0.95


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
@click.option(
    "--weight-column", "weights", metavar="W", help="Weights, which may be negative. Yields add them up."
)
@click.option("--select", metavar="TEXT", help="Fit only some rows, such as 'pt > 20 and abs(eta) < 2.4'.")
@click.option("--sigma-column", "sigma", metavar="S", help="Each value's Gaussian measurement noise.")
@click.option("--lambda", "power", type=float, help="Weight by σ^−λ, and do not treat σ as noise.")
@click.option(
    "--weight-function", metavar="FILE.py:FUNCTION", help="Weight by your decreasing function of σ."
)
@click.option(
    "--range",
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
@parameter_options
@click.option(
    "--constraint", "constraints", multiple=True, metavar="TEXT", help="Such as 'scale <= 0.1 * location'."
)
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
@click.option(
    "--tree", metavar="NAME", help="The tree, extension, dataset or sheet, in a file that has several."
)
@click.option("--plot", "-o", type=OUTPUT_FILE, help="Draw the fit over the data (.png, .pdf or .svg).")
@json_option
def command(table: Path, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Fit a density to a column of TABLE by maximum likelihood.

    TABLE is text, Parquet, ROOT, FITS or another format of docs/tables.md; - is standard input.
    """
    refuse_overwrite(plot, [table])
    intervals = {key: options.pop(key) for key in ("profile", "limited", "level")}
    for key in ("column", "sigma", "covariates", "orders"):
        options[key] = listed(options[key])
    options |= assignments(options["bounds"], options["fix"], options["start"])
    options["range"] = _range(options["range"], options["density"], options["degrees"])
    fitted = fit(table, **options)
    if plot:
        from densemble.plots.fit import draw_fit

        draw_fit(plot, fitted)
    result = _result(fitted, intervals)
    for note in result["notes"]:
        click.echo(f"densemble: note: {note}", err=True)
    report(result, "\n".join(_summary(fitted, result)), as_json)


def _range(spans: tuple[tuple[float, float], ...], density: str, degrees: bool) -> Any:
    """In the values' unit. The option is in degrees even for a table in radians."""
    if len(spans) != 1 or plain_name(density) not in ANGULAR:
        return spans or None
    if any(abs(abs(end) - radians) < 0.01 for end in spans[0] for radians in (math.pi, math.tau)):
        raise InputError(f"--range {spans[0][0]:g} {spans[0][1]:g} looks like radians; give it in degrees")
    return spans if degrees else np.radians(spans)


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


def _result(fit: TableFit, options: dict[str, Any]) -> dict[str, Any]:
    parameters, notes, goodness = fit.figures(), fit.all_notes(), fit.goodness()
    for name, key, figure in _profiles(fit, options, notes):
        parameters[name][key] = figure
        if f"{name}_deg" in parameters.keys() - fit.names:
            parameters[f"{name}_deg"][key] = np.degrees(figure)
    for own in parameters.values():
        if "profile_interval" in own:
            own["profile_interval"] = [
                float(end) if np.isfinite(end) else None for end in own["profile_interval"]
            ]
    return {
        "density": fit.model.density,
        "extended": fit.model.is_extended,
        "likelihood": fit.method,
        "errors": fit.error_method,
        "parameters": parameters,
        "covariance": fit.covariance,
        "log_likelihood": fit.log_likelihood,
        "goodness_of_fit": goodness and asdict(goodness),
        "profile_level": (options["level"] or ONE_SIGMA) if options["profile"] else None,
        "upper_limit_level": (options["level"] or _LIMIT_LEVEL) if options["limited"] else None,
        "rows": len(fit.sample),
        "rows_left_out": fit.left_out,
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


def _summary(fit: TableFit, result: dict[str, Any]) -> Iterator[str]:
    yield fit.heading()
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
    if goodness := fit.goodness():
        yield str(goodness)
    for other in result["other_optima"]:
        values = ", ".join(f"{name} {value:.6g}" for name, value in other["parameters"].items())
        yield f"another optimum, lower by {other['log_likelihood_deficit']:.3g}: {values}"
