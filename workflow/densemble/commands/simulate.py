"""densemble simulate"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from densemble.commands.output import INPUT_FILE, OUTPUT_FILE, json_option, report
from densemble.settings import Settings
from densemble.tracks.simulation.settings import MAX_EVENTS, Detector, Source


def _setting(settings: type[Settings], name: str, text: str) -> Callable[[Any], Any]:
    """An option that is None unless given, so that it overrides a file only then."""
    field = settings.model_fields[name]
    return click.option(
        f"--{name.replace('_', '-')}", type=field.annotation, help=f"{text}  [default: {field.default:g}]"
    )


@click.command()
@click.option("--events", type=click.IntRange(1, MAX_EVENTS), required=True, help="How many detected events.")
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
@click.option("--detector", type=INPUT_FILE, help="A YAML file of any detector settings.")
@click.option("--seed", type=int, default=0)
@click.option("--threads", type=click.IntRange(1, 1024), help="[default: every core]")
@click.option("-o", "--output", type=OUTPUT_FILE, required=True, help="A .fits, .fits.gz or .parquet file.")
@json_option
def command(events: int, seed: int, threads: int | None, output: Path, as_json: bool, **options: Any) -> None:
    """Simulate photoelectron tracks in IXPE's Gas Pixel Detector, with their truth."""
    # The physics takes a second to import, which --help need not wait for.
    from densemble.tracks.simulation.to_file import simulate_tracks, simulation_settings

    simulate_tracks(events, output=output, seed=seed, threads=threads, **options)
    source, detector = simulation_settings(**options)
    result = {"output": output, "events": events, "seed": seed}
    settings = {"source": source.model_dump(), "detector": detector.model_dump()}
    report(result | settings, f"{output}: {events:,} simulated events", as_json)
