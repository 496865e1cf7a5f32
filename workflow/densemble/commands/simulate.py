"""densemble simulate"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, report
from densemble.errors import InputError
from densemble.settings import Settings
from densemble.storage.atomic import refuse_overwrite
from densemble.storage.yaml_files import read_yaml
from densemble.tracks.simulation.settings import MAX_ENERGY, MIN_ENERGY, Detector, Source

# Level 1 numbers its events with 32 bits.
_MAX_EVENTS = 2**31 - 1


def _setting(settings: type[Settings], name: str, text: str) -> Callable[[Any], Any]:
    """An option that is None unless given, so that it overrides a file only then."""
    field = settings.model_fields[name]
    return click.option(
        f"--{name.replace('_', '-')}", type=field.annotation, help=f"{text}  [default: {field.default:g}]"
    )


@click.command()
@click.option(
    "--events", type=click.IntRange(1, _MAX_EVENTS), required=True, help="How many detected events."
)
@click.option("--energy", type=float, metavar="KEV", help="A line.")
@click.option("--power-law", type=float, metavar="INDEX", help="Detected events go as E^-INDEX; 0 is flat.")
@click.option(
    "--band", type=(float, float), metavar="LO HI", help="The power law's range in keV.  [default: 2 8]"
)
@click.option("--spectrum", type=INPUT_FILE, help="A table with the columns energy (keV) and density.")
@_setting(Source, "degree", "Polarization degree, from 0 to 1.")
@click.option("--angle", "angle_deg", type=float, default=0.0, metavar="DEG", help="From the detector's +x.")
@_setting(Source, "half_width", "Half the side of the lit square, mm.")
@_setting(Source, "rate", "Events per second.")
@click.option("--gas-only", is_flag=True, default=None, help="No conversions in the window or the GEM.")
@_setting(Detector, "pressure", "In mbar.")
@_setting(Detector, "diffusion", "In the drift gap, µm/√cm at 800 mbar.")
@_setting(Detector, "gain", "The GEM's mean gain.")
@_setting(Detector, "noise", "ADC counts.")
@_setting(Detector, "threshold", "Zero suppression, ADC counts.")
@_setting(Detector, "trigger_threshold", "ADC counts in 2×2 pixels.")
@click.option("--detector", "detector_file", type=INPUT_FILE, help="A YAML file of any detector settings.")
@click.option("--seed", type=int, default=0)
@click.option("--threads", type=click.IntRange(min=1), help="[default: every core]")
@click.option("-o", "--output", type=OUTPUT_FILE, required=True, help="A .fits, .fits.gz or .parquet file.")
@json_option
def command(
    events: int,
    spectrum: Path | None,
    detector_file: Path | None,
    seed: int,
    threads: int | None,
    output: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Simulate photoelectron tracks in IXPE's Gas Pixel Detector, with their truth."""
    refuse_overwrite(output, [spectrum, detector_file])
    given = {name: value for name, value in options.items() if value is not None}
    source = _source({name: given[name] for name in given if name in Source.model_fields}, spectrum)
    stored = Detector.parse(read_yaml(detector_file), str(detector_file)) if detector_file else Detector()
    changes = {name: given[name] for name in given if name in Detector.model_fields}
    detector = Detector.parse(stored.model_dump() | changes, "the detector's options")

    # The physics takes a second to import, which --help and a mistyped option need not wait for.
    from densemble.tracks.simulation.to_file import simulate_file

    simulate_file(output, source, detector, events, seed, threads)
    result = {"output": output, "events": events, "seed": seed}
    settings = {"source": source.model_dump(), "detector": detector.model_dump()}
    report(result | settings, f"{output}: {events:,} simulated events", as_json)


def _source(values: dict[str, Any], spectrum: Path | None) -> Source:
    if ("energy" in values) + ("power_law" in values) + (spectrum is not None) != 1:
        raise InputError("give exactly one of --energy, --power-law and --spectrum")
    if "band" in values and "power_law" not in values:
        raise InputError("--band is the range of --power-law; leave it out for a line or a table")
    if spectrum is None:
        return Source.parse(values, "the source's options")
    return Source.parse(values | {"table": _read_spectrum(spectrum)}, str(spectrum))


def _read_spectrum(path: Path) -> list[tuple[float, float]]:
    from densemble.storage.tables import read_table

    table = read_table(path)
    energy, density = table.numbers("energy"), table.weights("density")
    simulated = (energy >= MIN_ENERGY) & (energy <= MAX_ENERGY)
    table.require("energy", simulated, f"lies outside the simulated {MIN_ENERGY:g} to {MAX_ENERGY:g} keV")
    return sorted(zip(energy.tolist(), density.tolist(), strict=True))
