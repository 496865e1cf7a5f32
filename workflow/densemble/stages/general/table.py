"""Write the general study's parameters as Parquet, CSV and Markdown."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from densemble.general.page import failed_closure, sample_section
from densemble.general.results import PARAMETERS, PARAMETERS_FILE, read_parameters
from densemble.settings import Settings
from densemble.storage.atomic import write_text
from densemble.storage.columns import join
from densemble.storage.parquet import read_stamp, write_columns
from densemble.storage.tables import write_table

log = logging.getLogger(__name__)


class Sample(Settings):
    name: str
    truth: dict[str, float]
    fits: Path


class Job(Settings):
    samples: list[Sample]
    simulated: bool
    parquet: Path
    csv: Path
    markdown: Path


def run(job: Job) -> None:
    parts, notes = [], {}
    page = ["# Results", *(["The data of this example are simulated."] if job.simulated else [])]
    for sample in job.samples:
        columns, stamp = read_parameters(sample.fits, sample.truth), read_stamp(sample.fits / PARAMETERS_FILE)
        parts.append({"sample": np.full(len(columns["value"]), sample.name), **columns})
        page.append(sample_section(sample.name, columns, stamp))
        notes[sample.name] = stamp["notes"]
        if failure := failed_closure(columns):
            log.warning("%s: %s", sample.name, failure)
    table = {name: pa.array(values, from_pandas=True) for name, values in join(parts).items()}
    write_columns(job.parquet, table, PARAMETERS, {"simulated": job.simulated, "notes": notes})
    write_table(job.csv, table)
    write_text(job.markdown, "\n\n".join(page) + "\n")
