"""Write the results table as Parquet, CSV and Markdown."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field

from densemble.polarimetry.merit.markdown import results_page
from densemble.polarimetry.merit.pools import SpectrumPools
from densemble.polarimetry.merit.replicates import read_replicates
from densemble.polarimetry.merit.table import spectrum_rows
from densemble.polarimetry.merit.tuned import TunedMethod, read_tuned
from densemble.settings import Settings
from densemble.storage.atomic import write_text
from densemble.storage.formats import Format
from densemble.storage.parquet import read_stamp, write_columns
from densemble.storage.tables import write_table

RESULTS = Format("results tables", 1)


class Spectrum(SpectrumPools):
    replicates: list[Path] = Field(min_length=1)


class Job(Settings):
    spectra: list[Spectrum] = Field(min_length=1)
    parquet: Path
    csv: Path
    markdown: Path


def run(job: Job) -> None:
    parts = []
    for spectrum in job.spectra:
        methods = read_tuned(spectrum.tuned)
        fits = read_replicates(spectrum.replicates, [method.name for method in methods])
        angle, cells = math.radians(spectrum.angle_deg), len(methods) * len(job.spectra)
        rows = spectrum_rows(methods, spectrum.polarized, spectrum.unpolarized, fits, angle, cells)
        lambdas = read_stamp(spectrum.tuned)["tuning"]["lambdas"]
        at_limit = np.array([_at_limit(method, lambdas) for method in methods])
        parts.append({"spectrum": np.full(len(methods), spectrum.name), **rows, "lambda_at_limit": at_limit})
    # A value that does not exist is stored as null.
    columns = {
        name: pa.array(np.concatenate([part[name] for part in parts]), from_pandas=True) for name in parts[0]
    }
    sizes = {"events": fits.events, "replicates": len(fits.polarized)}
    write_columns(
        job.parquet, columns, RESULTS, sizes, {name: "deg" for name in columns if name.endswith("_deg")}
    )
    write_table(job.csv, columns)
    write_text(job.markdown, results_page(pa.table(columns).to_pylist(), **sizes))


def _at_limit(method: TunedMethod, lambdas: list[float]) -> bool:
    return len(lambdas) > 1 and method.exponent != 0 and method.exponent in (min(lambdas), max(lambdas))
