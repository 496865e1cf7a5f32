"""`densemble harmonics`."""

import math
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, listed, report
from densemble.errors import InputError
from densemble.kde.harmonics import AzimuthalMoments
from densemble.kde.harmonics_tables import moments_of, moments_result
from densemble.kde.settings import HarmonicsSettings
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.tables import check_table_name, write_table


@click.command("harmonics")
@click.argument("table", type=INPUT_FILE)
@click.argument("more_terms", nargs=-1, metavar="")
@click.option("--angle", required=True, metavar="PHI", help="The column of φ.")
@click.option("--spin-angle", metavar="PHI_S", help="The column of φ_S, the azimuth of a positive spin.")
@click.option("--degrees", is_flag=True, help="The angles are in degrees, not radians.")
@click.option(
    "--terms", multiple=True, help="Such as cos1,sin2 or 'sin(phi-phi_S)'; by default, orders 1 and 2."
)
@click.option("--weight-column", metavar="W", help="Weights, which may be negative.")
@click.option(
    "--along", metavar="X", help="Also give the moments along this column: a curve, or with --bins."
)
@click.option("--bins", metavar="N|EDGES", help="A number of equal-count bins, or edges such as 0,0.1,0.3.")
@click.option("--bandwidth", type=float, metavar="H", help="The kernel's half-width along X.")
@click.option(
    "--points", default="41", metavar="N|X,X", help="The curve's number of points, or their places."
)
@click.option("--polarization", metavar="P", help="The column of the target's signed polarization.")
@click.option("--luminosity", metavar="UP,DOWN", help="Those of the positive and the negative spin state.")
@click.option("--tree", help="The tree, extension, dataset or sheet, in a file that has several.")
@click.option("-o", "--output", type=OUTPUT_FILE, help="The moments as a table: .csv, .tsv or .parquet.")
@click.option("--plot", type=OUTPUT_FILE, help="A figure: .png, .pdf or .svg.")
@json_option
def command(
    more_terms: tuple[str, ...], output: Path | None, plot: Path | None, as_json: bool, **options: Any
) -> None:
    """Measure the amplitudes a in 1 + Σ a·term, for terms cos or sin(nφ + mφ_S).

    They are 2⟨term⟩, which assumes full acceptance. With --polarization and --luminosity they are target
    asymmetries, from a fit in which the acceptance cancels.

    TABLE is text, Parquet, ROOT, FITS or another format of docs/tables.md; - is standard input.
    """
    if more_terms and not options["terms"]:
        raise InputError(f"unexpected {more_terms[0]!r}; give one table, and terms after --terms")
    options["terms"] = (*options["terms"], *more_terms) or None
    for key in ("bins", "points", "luminosity"):
        if options[key] and not options[key].strip().isdecimal():
            options[key] = listed(options[key])
    settings = HarmonicsSettings.parse(options, "harmonics")
    if output:
        check_table_name(output)
        refuse_overwrite(output, [settings.table])

    model = moments_of(settings)
    result = moments_result(model)
    if output:
        write_table(output, model.columns(), {"settings": settings.model_dump(mode="json")})
    if plot:
        from densemble.plots.harmonics import draw_moments

        draw_moments(plot, model)
    report(result, _summary(model, result), as_json)


def _summary(model: AzimuthalMoments, result: dict[str, Any]) -> str:
    def cells(part: dict[str, Any]) -> list[str]:
        return [f"{m['value']:+.4f} ± {m['error']:.4f}" for m in (part["moments"] or {}).values()]

    along = model.along_name_
    lines = [
        model.heading(),
        tabulate(zip(result["terms"], cells(result), strict=True), tablefmt="plain"),
    ]
    if along:
        places = ["low", "high", "position"] if "bins" in result else ["at", "position"]
        parts = result.get("bins") or result["curve"]
        rows = [
            [*(part[key] for key in places), round(part["effective_events"]), *cells(part)] for part in parts
        ]
        headers = [*places[:-1], f"mean {along}", "effective", *result["terms"]]
        # Enough digits to tell the places apart, however far they lie from zero.
        spanned = [part[places[0]] for part in parts]
        digits = 3 + len(f"{max(map(abs, spanned)) / ((spanned[-1] - spanned[0]) or math.inf):.0f}")
        lines += [
            "",
            tabulate(
                [row + [None] * (len(headers) - len(row)) for row in rows], headers, floatfmt=f".{digits}g"
            ),
        ]
    return "\n".join([*lines, *model.remarks()])
