"""The simulator as users call it: from plain keywords, into memory or into a file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from densemble.errors import InputError
from densemble.statistics.tabular import Tabular
from densemble.storage.atomic import refuse_overwrite
from densemble.tracks.batch import Tracks, concatenate
from densemble.tracks.files import write_tracks
from densemble.tracks.simulation.settings import MAX_ENERGY, MAX_EVENTS, MIN_ENERGY, Detector, Source
from densemble.tracks.simulation.simulate import simulate, simulation_provenance

if TYPE_CHECKING:
    import pandas as pd

_MOST_IN_MEMORY = 10**7  # about 10 GB


@dataclass(frozen=True)
class SimulatedTracks(Tabular, Tracks):
    """Tracks that print as a table of their truth."""

    def table(self) -> "pd.DataFrame":
        """A row an event: its truth (keV, rad, mm), its count of lit pixels and its time."""
        import pandas as pd

        truth = {name: values for name, values in self.events.items() if name.startswith("true_")}
        return pd.DataFrame(truth | {"pixels": self.pixels, "time": self.events["time"]}).rename_axis("event")

    def heading(self) -> str:
        return f"{len(self):,} simulated tracks"


def simulate_tracks(
    events: int,
    *,
    output: Path | str | None = None,
    seed: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> SimulatedTracks | Path:
    """Simulate photoelectron tracks in IXPE's Gas Pixel Detector, with their truth.

    Give exactly one of `energy`, `power_law` and `spectrum`. Each describes the detected events, within
    1 to 15 keV. The same arguments give the same tracks on any number of threads.

    Args:
        events: How many detected events to make.
        output: A `.fits`, `.fits.gz` or `.parquet` file to stream them to. Without it they stay in memory,
            which is limited to ten million.
        seed: Another seed, or any other setting, gives independent events.
        threads: By default, every core.
        energy: A line, in keV.
        power_law: The index of a spectrum dN/dE ∝ E^−index; 0 is flat.
        band: The power law's range in keV; (2, 8) by default.
        spectrum: Points of dN/dE, joined by straight lines: a table file, a data frame or a mapping with the
            columns `energy` (keV) and `density`.
        degree: The polarization degree, from 0 (the default) to 1.
        angle_deg: The polarization angle, anticlockwise from the detector's +x.
        half_width: Half the side of the evenly lit square, in mm; 5 by default.
        rate: Events per second; 100 by default.
        detector: A YAML file of detector settings, such as `adapt` writes, or a mapping, or a `Detector`.
        settings: Any setting of the detector, such as `pressure=720` or `gas_only=True`, which overrides
            `detector`. docs/simulator.md lists them.

    Returns:
        The tracks, whose `table()` holds their truth; or, with `output`, that file's path.

    Example:
        >>> tracks = densemble.simulate(100, energy=4.5, degree=0.5, angle_deg=30)
        >>> tracks.table()["true_energy"].unique().tolist()
        [4.5]
        >>> densemble.simulate(100, power_law=2, pressure=720, output="source.fits").name
        'source.fits'
    """
    most = _MOST_IN_MEMORY if output is None else MAX_EVENTS
    if not (1 <= events <= most and events % 1 == 0):
        raise InputError(f"events: give a whole number from 1 to {most:,}" + ", or an output" * (not output))
    source, detector = simulation_settings(**settings)
    if output is None:
        return SimulatedTracks(
            **vars(concatenate(list(_blocks(source, detector, int(events), seed, threads))))
        )
    files = [settings.get(name) for name in ("spectrum", "detector")]
    refuse_overwrite(Path(output), [Path(file) for file in files if isinstance(file, str | Path)])
    simulate_file(output, source, detector, int(events), seed, threads)
    return Path(output)


def simulate_file(
    path: Path | str, source: Source, detector: Detector, events: int, seed: int, threads: int | None = None
) -> None:
    """Write tracks, truth and settings as Level-1 FITS or as Parquet, whichever the name asks for."""
    blocks = _blocks(source, detector, events, seed, threads)
    write_tracks(path, blocks, simulation_provenance(source, detector, events, seed))


def simulation_settings(
    spectrum: Any = None, detector: Path | str | Mapping[str, Any] | Detector | None = None, **settings: Any
) -> tuple[Source, Detector]:
    """Check the keywords of `simulate_tracks`, and share them out. A value of None counts as not given."""
    given = {name: value for name, value in settings.items() if value is not None}
    source = {name: given.pop(name) for name in Source.model_fields if name in given}
    if isinstance(detector, str | Path):
        from densemble.storage.yaml_files import read_yaml

        stored = Detector.parse(read_yaml(Path(detector)), str(detector))
    else:
        stored = Detector.parse(detector or {}, "detector")
    chosen = Detector.parse(stored.model_dump() | given, "the options")
    return _source(source, spectrum), chosen


def _source(values: dict[str, Any], spectrum: Any) -> Source:
    if ("energy" in values) + ("power_law" in values) + (spectrum is not None) != 1:
        raise InputError("give exactly one of --energy, --power-law and --spectrum")
    if "band" in values and "power_law" not in values:
        raise InputError("--band is the range of --power-law; leave it out for a line or a table")
    if spectrum is None:
        return Source.parse(values, "the source's options")
    name = str(spectrum) if isinstance(spectrum, str | Path) else "spectrum"
    return Source.parse(values | {"table": _spectrum_points(spectrum)}, name)


def _spectrum_points(spectrum: Any) -> list[tuple[float, float]]:
    if isinstance(spectrum, str | Path):
        from densemble.storage.tables import read_table

        table = read_table(spectrum)
        energy, density = table.numbers("energy"), table.weights("density")
        simulated = (energy >= MIN_ENERGY) & (energy <= MAX_ENERGY)
        table.require("energy", simulated, f"lies outside the simulated {MIN_ENERGY:g} to {MAX_ENERGY:g} keV")
        spectrum = {"energy": energy, "density": density}
    try:
        return sorted(zip(map(float, spectrum["energy"]), map(float, spectrum["density"]), strict=True))
    except (LookupError, TypeError, ValueError):
        raise InputError("spectrum: give two equally long columns of numbers, energy and density") from None


def _blocks(
    source: Source, detector: Detector, events: int, seed: int, threads: int | None
) -> Iterator[Tracks]:
    with tqdm(total=events, unit=" tracks", unit_scale=True, delay=3, mininterval=1) as progress:
        for block in simulate(source, detector, events, seed, threads):
            yield block
            progress.update(len(block))
