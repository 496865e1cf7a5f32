"""Write the results table as Parquet, CSV and Markdown."""

import math
from pathlib import Path

import numpy as np

from densemble.polarimetry.merit.markdown import results_page
from densemble.polarimetry.merit.pools import Spectra
from densemble.polarimetry.merit.replicates import read_replicates
from densemble.polarimetry.merit.table import spectrum_rows
from densemble.polarimetry.merit.tuned import TunedMethod, read_tuned
from densemble.storage.formats import Format
from densemble.storage.parquet import read_stamp
from densemble.storage.results import ResultFiles

RESULTS = Format("results tables", 1)


class Job(Spectra, ResultFiles):
    replicates: list[Path]
    """Grouped by spectrum, in the spectra's order. The groups are of equal length."""


def run(job: Job) -> None:
    parts, spectra = [], job.spectra()
    each = len(job.replicates) // len(spectra)
    for index, spectrum in enumerate(spectra):
        methods = read_tuned(spectrum.tuned)
        files = job.replicates[index * each : (index + 1) * each]
        fits = read_replicates(files, [method.name for method in methods])
        angle, cells = math.radians(spectrum.angle_deg), len(methods) * len(spectra)
        rows = spectrum_rows(methods, spectrum.polarized, spectrum.unpolarized, fits, angle, cells)
        lambdas = read_stamp(spectrum.tuned)["tuning"]["lambdas"]
        at_limit = np.array([_at_limit(method, lambdas) for method in methods])
        parts.append({"spectrum": np.full(len(methods), spectrum.name), **rows, "lambda_at_limit": at_limit})
    sizes = {"events": fits.events, "replicates": len(fits.polarized)}
    job.write(parts, RESULTS, sizes, lambda rows: results_page(rows, **sizes))


def _at_limit(method: TunedMethod, lambdas: list[float]) -> bool:
    return len(lambdas) > 1 and method.exponent != 0 and method.exponent in (min(lambdas), max(lambdas))
