"""`densemble kde`."""

from pathlib import Path
from typing import Any

import click

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, listed, report
from densemble.errors import InputError
from densemble.kde.settings import DensitySettings
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.tables import check_table_name, write_table


@click.command("kde")
@click.argument("table", type=INPUT_FILE)
@click.option("--columns", required=True, metavar="A,B", help="The density's axes.")
@click.option("--bandwidth", metavar="H,H", help="Half-widths of the kernel's support; by default, chosen.")
@click.option("--periodic", multiple=True, metavar="A=360", help="A column's period, in its own units.")
@click.option("--bounds", multiple=True, metavar="B=0:1", help="A column's walls; either may be left out.")
@click.option("--weight-column", metavar="W")
@click.option("--gamma", type=float, default=4.0, help="The kernel's shape, (1 − u²)^γ.")
@click.option("--local", default="1", metavar="N,N", help="Own bandwidths in so many parts of each axis.")
@click.option("--folds", type=int, help="Choose by k-fold instead of leave-one-out likelihood.")
@click.option("--optimizer", type=click.Choice(["gradient", "annealing"]), help="By default, gradient.")
@click.option("--at", type=INPUT_FILE, metavar="POINTS", help="Evaluate at this table's rows, not TABLE's.")
@click.option("--grid", type=int, metavar="N", help="Evaluate on a grid of N points a side.")
@click.option("--sample", type=int, metavar="N", help="Draw N points from the density.")
@click.option("--seed", type=int, default=0)
@click.option("--tree", help="The tree of a ROOT file that has several.")
@click.option(
    "-o", "--output", type=OUTPUT_FILE, help="The points and their density: .csv, .tsv or .parquet."
)
@click.option("--plot", type=OUTPUT_FILE, help="A figure of the marginals: .png, .pdf or .svg.")
@json_option
def command(output: Path | None, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Estimate the density of a table's columns with the Clara kernel."""
    from densemble.kde.density_tables import density_result, density_table, fit_table

    for key in ("columns", "bandwidth", "local"):
        options[key] = options[key] and listed(options[key])
    options["periodic"] = _assignments(options["periodic"], "--periodic A=360")
    bounds = _assignments(options["bounds"], "--bounds B=0:1")
    options["bounds"] = {name: [limit or None for limit in text.split(":")] for name, text in bounds.items()}
    settings = DensitySettings.parse(options, "kde")
    if output:
        check_table_name(output)
        refuse_overwrite(output, [settings.table, settings.at])
    elif settings.at or settings.grid or settings.sample:
        raise InputError("the evaluated points need a file to go to; give -o FILE")

    model = fit_table(settings)
    result = density_result(model)
    if output:
        write_table(
            output, density_table(model, settings), {"settings": settings.model_dump(mode="json"), **result}
        )
    if plot:
        from densemble.plots.kde import plot_density

        plot_density(plot, model)
    report(result | {"output": output}, _summary(result), as_json)


def _assignments(texts: tuple[str, ...], example: str) -> dict[str, str]:
    parts = [word.rpartition("=") for text in texts for word in listed(text)]
    values = {name.strip(): value.strip() for name, _, value in parts}
    if "" in values or len(values) < len(parts):
        raise InputError(f"cannot read {', '.join(texts)!r}; name each column once, as in {example}")
    return values


def _summary(result: dict[str, Any]) -> str:
    how = "chosen by held-out scores" if "held_out_log_density" in result else "as given"
    lines = [f"{result['events']:,} rows ({result['effective_events']:,.0f} effective). Half-widths, {how}:"]
    lines += [
        f"  {name}  {width:.4g}" for name, width in zip(result["columns"], result["bandwidth"], strict=True)
    ]
    if "leaves" in result:
        lines.append(f"The density uses {len(result['leaves'])} local bandwidths; --json lists them.")
    if result.get("ties_left_out"):
        lines.append("Identical rows were left out together, since they would have shrunk the bandwidth.")
    return "\n".join(lines)
