"""Files for the `features` benchmarks: skewed, correlated and weighted, and tuned on by nothing."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import yaml
from astropy.io import fits
from astropy.table import Table

from benchmarks._flight import CENTRE, PIXEL, write_level2
from benchmarks._skies import modulation_factor, write_factor
from densemble.polarimetry.model import load_model
from densemble.polarimetry.reconstruct import reconstruct_file
from densemble.statistics.seeds import named_rng, named_seed
from densemble.storage.tables import write_table
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.to_file import simulate_file
from densemble.unfolding.spectrometer import simulate_data, simulate_monte_carlo

SOURCE = Source(power_law=1.7, degree=0.4, angle_deg=-25)
UNFOLDING = {
    "data": "data.parquet",
    "simulation": "simulation.parquet",
    "variables": [
        {"generated": "z_true", "measured": "z", "range": [0.2, 0.8], "bins": 3},
        {"generated": "pt_true", "measured": "pt", "range": [0.05, 1.3], "bins": 2},
    ],
    "angle": {"generated": "phi_true", "measured": "phi"},
    "luminosity_ratio": 0.25,
}


def nothing(size: int) -> None:
    """For a feature that makes its own input."""


def table(rows: int) -> None:
    rng = named_rng(0, "features", "table", rows)
    x, sigma = rng.beta(2, 6, rows), rng.uniform(0.5, 2, rows)
    y = rng.gamma(4, 1 + x)
    columns = {
        "x": x,
        "y": y,
        "z": rng.standard_t(5, rows) + 0.1 * y,
        "phi": rng.vonmises(0.4, x, rows),
        "weight": rng.uniform(0.2, 1, rows),
        "mass": 125 + 4 * rng.standard_cauchy(rows) + rng.normal(0, sigma),
        "sigma": sigma,
        "passed": 1.0 * (rng.logistic(size=rows) < 3 * x - 0.2 * y),
    }
    write_table(Path("table.csv"), {name: np.round(values, 7) for name, values in columns.items()})


def formats(rows: int) -> None:
    table(rows)
    Path("table.csv.gz").write_bytes(gzip.compress(Path("table.csv").read_bytes(), 1))
    columns = Table.read("table.csv")
    write_table("table.parquet", {name: columns[name].data for name in columns.colnames})
    columns.write("table.fits")
    columns.write("table.h5", path="events")
    columns.write("table.ecsv")
    columns.write("table.tbl", format="ascii.ipac")
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
    for row in [columns.colnames, *columns.as_array().tolist()]:
        sheet.append(row)
    book.save("table.xlsx")


def spectrometer(generated: int) -> None:
    rng = named_rng(0, "features", "spectrometer", generated)
    write_table(Path("simulation.parquet"), simulate_monte_carlo(rng, generated))
    write_table(Path("data.parquet"), simulate_data(rng, generated / 4))
    Path("spec.yaml").write_text(yaml.safe_dump(UNFOLDING))


def tracks(events: int) -> None:
    simulate_file("tracks.fits", SOURCE, Detector(), events, named_seed(0, "features", events))
    reconstruct_file("tracks.fits", "events.parquet", load_model())
    Path("observations.csv").write_text("observation,file\nsource,tracks.fits\n")


def point_source(events: int) -> None:
    rng = named_rng(0, "features", "point source", events)
    is_source, energy = rng.random(events) < 2 / 3, 1 / rng.uniform(1 / 10, 1 / 1.5, events)
    radius = 9 * np.sqrt(rng.uniform(0.01, 1, events) ** (-1 / 0.7) - 1)
    even = rng.uniform(-300, 300, (events, 2)) @ [1, 1j]
    place = CENTRE + np.where(is_source, radius * np.exp(2j * np.pi * rng.random(events)), even) / PIXEL
    # Of two opposite values, this prefers one by the density 1 + amplitude × cos 2φ.
    turn, amplitude = np.exp(2j * np.pi * rng.random(events)), 0.4 * modulation_factor(energy) * is_source
    stokes = 2 * turn * np.where(rng.random(events) < (1 + amplitude * turn.real) / 2, 1, -1)
    time, weight = 2e8 + np.sort(rng.uniform(0, 1e5, events)), rng.uniform(0.1, 1, events)
    write_level2(
        Path("list.fits"), time, energy, stokes, place.real, place.imag, weight, EVORIGIN="simulated"
    )
    write_factor(Path("factor.fits"))
    _spectra(
        Path("spectra"), (energy / 0.04).astype(int), weight * [np.ones(events), stokes.real, stokes.imag]
    )


def _spectra(folder: Path, channel: np.ndarray, stokes: np.ndarray) -> None:
    """For an area of 1 cm²."""
    folder.mkdir()
    with fits.open(write_factor(folder / "own.mrf")) as response:
        response[1].data["SPECRESP"] = 1
        response.writeto(folder / "own.arf")
    for number, values in enumerate(stokes):
        rate, variance = (np.bincount(channel, (values / 1e5) ** power, 375) for power in (1, 2))
        unit = fits.BinTableHDU(
            Table({"CHANNEL": range(375), "RATE": rate, "STAT_ERR": variance**0.5}), name="SPECTRUM"
        )
        unit.header.update(
            DETNAM="DU1", XFLT0001=f"Stokes:{number}", EXPOSURE=1e5, BACKSCAL=1.0, STOKESWT="SIMPLE"
        )
        unit.header.update(
            TSTART=2e8, TSTOP=2e8 + 1e5, ANCRFILE="own.mrf" if number else "own.arf", XPADJMOD=True
        )
        unit.writeto(folder / f"source_{'IQU'[number]}.pha")
