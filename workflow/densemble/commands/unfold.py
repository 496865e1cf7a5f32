"""`densemble unfold`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from tabulate import tabulate

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, report
from densemble.errors import InputError, naming
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.tables import check_table_name, write_table

if TYPE_CHECKING:
    from densemble.unfolding.estimator import BasisUnfolding


@click.command("unfold")
@click.argument("spec", type=INPUT_FILE, metavar="SPEC.yaml")
@click.option("-o", "--output", type=OUTPUT_FILE, help="A row for each cell: .csv, .tsv or .parquet.")
@click.option(
    "--covariance",
    type=OUTPUT_FILE,
    help="The covariance (statistical, and any regularisation's), as a table.",
)
@click.option(
    "--plots", type=click.Path(file_okay=False, path_type=Path), help="A folder for the three figures."
)
@json_option
def command(
    spec: Path, output: Path | None, covariance: Path | None, plots: Path | None, as_json: bool
) -> None:
    """Unfold yields and azimuthal moments through a simulation of the detector.

    \b
    A small SPEC.yaml, whose paths start from its own folder:
      data: data.csv
      simulation: simulation.root   # every generated event
      accepted: reconstructed       # its column of 0 and 1
      variables:
        - {generated: x_true, measured: x, range: [0, 1], bins: 4}
      angle: {generated: phi_true, measured: phi}
      terms: [cos(phi), cos(2phi)]
      luminosity_ratio: 0.5         # the data's over the simulation's

    \b
    Or a histogram and a response matrix:
      histogram: counts.csv
      response: matrix.csv
      response_rows: measured
      generated: generated.csv
      edges: [0, 1, 2, 4]
    """
    from densemble.storage.matrices import file_of
    from densemble.unfolding import tables
    from densemble.unfolding.estimator import BasisUnfolding

    if output and covariance and output.resolve() == covariance.resolve():
        raise InputError(f"{output}: the covariance would replace the cells; give each its own name")
    specification = tables.read_specification(spec)
    wanted: list[tuple[Path | None, Any]] = [
        (output, BasisUnfolding.columns),
        (covariance, tables.covariance_table),
    ]
    outputs = {path: columns for path, columns in wanted if path}
    for path in outputs:
        check_table_name(path)
        refuse_overwrite(path, list(map(file_of, specification.files.values())))

    with naming(spec):
        model = tables.unfolding_of(specification)
    for path, columns in outputs.items():
        write_table(path, columns(model), {"settings": specification.model_dump(mode="json")})
    if plots:
        from densemble.plots.unfolding import draw_unfolding

        draw_unfolding(plots, model)
    result = tables.unfolding_result(model)
    report(result, _summary(model, result), as_json)


def _summary(model: "BasisUnfolding", result: dict[str, Any]) -> str:
    names, variables = result["quantities"][: 1 + len(model.terms_)], list(result["projections"])

    def cells(row: dict[str, Any]) -> list[str]:
        fields = [field for field in ("value", "error", "systematic") if row["yield"][field] is not None]
        return [
            " ± ".join(format(row[name][field], ".1f" if name == "yield" else ".4f") for field in fields)
            for name in names
        ]

    rows = [
        [*(f"{low:.4g} to {high:.4g}" for low, high in cell["edges"].values()), *cells(cell)]
        for cell in result["cells"]
    ]
    rows += [[*["all"] * len(variables), *cells(result["overall"])]] if len(rows) > 1 else []
    lines = [
        tabulate(rows, [*variables, "yield", *(f"2⟨{name}⟩" for name in names[1:])], stralign="right"),
        "",
    ]
    lines.append(f"The first error is statistical, with the simulation's. {model.how_solved()}")
    if result["richer_basis"]:
        bias = "the regularisation's bias and " if result["regularised"] else ""
        lines.append(f"The second is systematic, from {bias}the shift on adding {result['richer_basis']}.")
    return "\n".join([*lines, *model.remarks()])
