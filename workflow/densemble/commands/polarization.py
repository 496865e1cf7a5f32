"""`densemble polarization`: a source's degree and angle, from tracks, events or Level 2."""

import re
from pathlib import Path
from typing import Any

import click

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, report
from densemble.commands.parameters import given_parameters, parameter_options
from densemble.errors import InputError
from densemble.polarimetry.observation.folder import expand
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import LISTED, MODELS, Analysis
from densemble.polarimetry.observation.spectrum_files import find_spectra
from densemble.polarimetry.observation.summary import summary
from densemble.storage.atomic import refuse_overwrite

_FOLDER = click.Path(file_okay=False, path_type=Path)
_FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)


def _files(name: str, text: str) -> Any:
    return click.option(name, type=INPUT_FILE, multiple=True, help=f"{text} Repeat for several.")


@click.command()
@click.argument("files", nargs=-1, required=True, type=_FILE_OR_FOLDER)
@click.option("--energy", type=(float, float), metavar="LO HI", help="keV.  [default: all; 2 8 with Level 2]")
@click.option("--detector-region", metavar="X0,X1,Y0,Y1|X,Y,R", help="mm.  [default: the fiducial area]")
@click.option("--gti", type=INPUT_FILE, help="Further good times: FITS, or a table of START and STOP.")
@click.option("--gas-only", is_flag=True, help="For simulations: conversions in the gas only.")
@click.option(
    "--particle-cuts/--no-particle-cuts", default=True, help="The usual ones, where their columns exist."
)
@click.option("--tracks/--no-tracks", default=True, help="Use a folder's Level 1, or its Level 2 alone.")
@_files("--level2", "Keep the events in this Level-2 file, with its PI, sky position and attitude.")
@_files("--barycentred", "The same Level-2 file after barycorr, for its times.")
@click.option("--source-region", type=INPUT_FILE, help="A ds9 region.")
@click.option("--background-region", type=INPUT_FILE, help="A ds9 region to subtract.")
@_files("--background", "For Level 2 or spectra: a file to subtract, scaled by BACKSCAL.")
@click.option(
    "--rotation",
    type=float,
    multiple=True,
    metavar="DEG",
    help="Laboratory or simulation: once, or once a file.",
)
@click.option("--energy-bins", metavar="E,E,...", help="Edges in measured energy, keV.")
@click.option("--time-bins", metavar="N|T,T,...", help="A number of bins, or edges in mission seconds.")
@click.option("--phase-bins", metavar="N|P,P,...", help="A number of bins, or edges in turns.")
@click.option("--ephemeris", type=INPUT_FILE, help="A .par file.  [default: the column PHASE]")
@click.option("--true-energy-bins", metavar="E,E,...", help="Unfold into these bins of true energy, keV.")
@click.option("--smooth", is_flag=True, help="Add a smooth curve against energy, for faint sources.")
@click.option(
    "--smooth-width", type=float, metavar="KEV", help="Its kernel's half-width.  [default: by the signal]"
)
@click.option("--map", "map_file", type=OUTPUT_FILE, metavar="FILE.fits", help="Write maps of I, q and u.")
@click.option("--map-pixel", type=float, metavar="ARCSEC", help="The side of the maps' pixels.")
@click.option("--fit", metavar="MODEL", help=f"{', '.join(MODELS)}, or your own as FILE.py:FUNCTION.")
@parameter_options
@click.option("--point-source", is_flag=True, help="Weight each event by its chance of being the source's.")
@click.option(
    "--position",
    type=(str, str),
    metavar="RA DEC",
    help="Degrees, or h:m:s d:m:s.  [default: the image's peak]",
)
@_files("--psf", "For --point-source.  [default: the CALDB's, or the image's own]")
@click.option("--nebula", is_flag=True, help="Fit a pulsar together with the steady nebula around it.")
@click.option("--off-pulse", type=(float, float), metavar="LO HI", help="Turns.  [default: from the profile]")
@click.option("--model", type=click.Path(path_type=Path), help="A model folder.  [default: bundled]")
@click.option("--line", type=float, metavar="KEV", help="The source is this one line, which fixes the gain.")
@click.option(
    "--polarized",
    type=(INPUT_FILE, float, float),
    multiple=True,
    metavar="FILE DEGREE DEG",
    help="Calibrate on this beam of known degree (0 to 1) and angle, not on simulation. Repeat for several.",
)
@click.option(
    "--counts-per-kev", type=float, help="The energy scale, with --polarized.  [default: the network's]"
)
@click.option(
    "--unpolarized",
    type=_FILE_OR_FOLDER,
    multiple=True,
    help="Measure spurious modulation on this file, or on its sources on board. Repeat for several.",
)
@click.option(
    "--spurious-bound",
    default=Analysis.model_fields["spurious_bound"].default,
    help="The modulation at 2.7 keV that a real detector may fake, unless it is subtracted.",
)
@click.option("--caldb", type=click.Path(path_type=Path), help="Choose responses here.  [default: $CALDB]")
@click.option("--filter", type=click.Choice(["open", "gray"]), help="For the area.  [default: the header's]")
@_files("--modulation", "For Level-2 input: the detector unit's modulation factor.")
@_files("--rmf", "For Level-2 input: the energy dispersion.  [default: the CALDB's, or our own]")
@_files("--acceptance", "For Level-2 input: weight by 1/area from this ARF too, as xpbin does by default.")
@click.option(
    "--estimator",
    type=click.Choice(["weighted", "xpbin"]),
    default="weighted",
    help="For Level-2 input: xpbin divides by the modulation factor, and ignores energy dispersion.",
)
@click.option("--weight-column", help="For Level-2 input.  [default: what the modulation file names]")
@click.option("--page", type=OUTPUT_FILE, help="Write one self-contained HTML page.")
@click.option("--figures", type=_FOLDER, help="Write the figures to this folder, as PDF.")
@click.option("--export", type=_FOLDER, help="Write event lists and responses for ixpeobssim and XSPEC.")
@_files("--arf", "For --export or spectra: the detector unit's effective area, in place of the CALDB's.")
@click.option(
    "--extended", is_flag=True, help="For --export: no point source, so no correction for the aperture."
)
@click.option(
    "--export-level1", type=_FOLDER, help="Write Level-1 copies with DETPHI2 and W_NN, for HEASoft."
)
@json_option
def command(
    files: tuple[Path, ...],
    page: Path | None,
    map_file: Path | None,
    figures: Path | None,
    export: Path | None,
    arf: tuple[Path, ...],
    extended: bool,
    export_level1: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure the polarization of one source.

    FILES are an observation's folder, tracks, events, Level-2 lists, or I, Q and U spectra.
    """
    analysis = _analysis(options | {"maps": map_file is not None})
    inputs = [*files, *analysis.files(), *arf]
    refuse_overwrite(page, inputs)
    refuse_overwrite(map_file, inputs)
    if map_file:
        from densemble.polarimetry.observation.maps import check_map_name

        check_map_name(map_file)
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: the page's name must end in .html")
    spectra = find_spectra(files)
    if export or export_level1:
        from densemble.polarimetry.exports.ixpeobssim import check_exportable

        check_exportable(analysis, bool(spectra))
    if spectra:
        files += arf
    elif arf and not export:
        raise InputError("--arf is the area for --export; give that too, or --acceptance for Level-2 input")
    # What is exported or drawn is imported only then: matplotlib alone takes longer than a small measurement.
    if export:
        from densemble.polarimetry.exports.ixpeobssim import export_events, export_folder

        export_folder(export, inputs)
    if export_level1:
        from densemble.polarimetry.exports.level1_copy import copy_name, export_level1_copies

        files, level2 = expand(files, tracks=True)
        for copy in (export_level1 / copy_name(file) for file in files):
            refuse_overwrite(copy, inputs)
            refuse_overwrite(copy.with_suffix(".parquet"), inputs)
        files = tuple(export_level1_copies(files, export_level1, analysis.model, analysis.line))
        analysis = analysis.model_copy(update={"level2": (*analysis.level2, *level2), "line": None})
    measurement = measure_polarization(files, analysis)
    if measurement.map and map_file:
        from densemble.polarimetry.observation.maps import write_map

        write_map(measurement.map, map_file)
    if export:
        script = export_events(measurement, export, arf, extended)
        click.echo(f"densemble: {script} runs xpbin on the export", err=True)
    if page or figures:
        from densemble.plots.page import write_figures, write_page

        if page:
            write_page(measurement, page)
        if figures:
            write_figures(measurement, figures)
    report(measurement.as_dict(), summary(measurement), as_json)


def _analysis(options: dict[str, Any]) -> Analysis:
    for name in LISTED:
        if options[name] is not None:
            words = re.split(r"\s*[,\s]\s*", options[name].strip())
            options[name] = words[0] if len(words) == 1 and name in ("time_bins", "phase_bins") else words
    beams = [dict(zip(("path", "degree", "angle_deg"), beam, strict=True)) for beam in options["polarized"]]
    parameters = given_parameters(*map(options.pop, ("bounds", "fix", "start")))
    return Analysis.parse(options | {"polarized": beams, "parameters": parameters}, "the options")
