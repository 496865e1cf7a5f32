"""`densemble kde`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, listed, report
from densemble.errors import InputError
from densemble.kde.settings import DensitySettings
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.tables import check_table_name, write_table

if TYPE_CHECKING:
    from densemble.kde.density import ClaraKDE


@click.command("kde")
@click.argument("table", type=INPUT_FILE)
@click.option("--columns", required=True, metavar="A,B", help="The density's axes.")
@click.option("--bandwidth", metavar="H,H", help="Half-widths of the kernel's support; by default, chosen.")
@click.option(
    "--periodic",
    multiple=True,
    metavar="A=360",
    help="A column's period, in its own units. Repeat it for more columns.",
)
@click.option("--bounds", multiple=True, metavar="B=0:1", help="A column's walls; either may be left out.")
@click.option("--weight-column", metavar="W", help="Weights, which may be negative.")
@click.option("--gamma", type=float, default=4.0, help="The kernel's shape, (1 − u²)^γ.")
@click.option(
    "--local",
    default="1",
    metavar="N,N",
    help="Separate bandwidths in so many equal-count parts of each axis in turn.",
)
@click.option("--folds", type=int, help="Choose by k-fold instead of leave-one-out likelihood.")
@click.option("--optimizer", type=click.Choice(["gradient", "annealing"]), help="By default, gradient.")
@click.option("--at", type=INPUT_FILE, metavar="POINTS", help="Evaluate at this table's rows, not TABLE's.")
@click.option("--grid", type=int, metavar="N", help="Evaluate on a grid of N points a side.")
@click.option("--sample", type=int, metavar="N", help="Draw N points from the density.")
@click.option("--seed", type=int, default=0, help="For --sample, the folds and annealing.")
@click.option("--tree", help="The tree, extension, dataset or sheet, in a file that has several.")
@click.option(
    "-o", "--output", type=OUTPUT_FILE, help="The points and their density: .csv, .tsv or .parquet."
)
@click.option("--plot", type=OUTPUT_FILE, help="The marginals of the first five columns: .png, .pdf or .svg.")
@json_option
def command(output: Path | None, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Estimate the density of a table's columns with the Clara kernel.

    TABLE is text, Parquet, ROOT, FITS or another format of docs/tables.md; - is standard input.
    """
    from densemble.kde.density_tables import density_of, density_result, density_table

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

    model, table = density_of(settings)
    result = density_result(model)
    if output:
        write_table(
            output,
            density_table(model, settings, table),
            {"settings": settings.model_dump(mode="json"), **result},
        )
    if plot:
        from densemble.plots.kde import draw_density

        draw_density(plot, model)
    report(result | {"output": output}, _summary(model), as_json)


def _assignments(texts: tuple[str, ...], example: str) -> dict[str, str]:
    parts = [word.rpartition("=") for text in texts for word in listed(text)]
    values = {name.strip(): value.strip() for name, _, value in parts}
    if "" in values or len(values) < len(parts):
        raise InputError(f"cannot read {', '.join(texts)!r}; name each column once, as in {example}")
    return values


def _summary(model: "ClaraKDE") -> str:
    widths = (f"  {name}  {width:.4g}" for name, width in zip(model.columns_, model.bandwidth_, strict=True))
    return "\n".join([model.heading(), *widths, *model.remarks()])
