"""Tune every method on one spectrum's tuning pool."""

from functools import partial
from pathlib import Path

import numpy as np

from densemble.polarimetry.merit.pools import pool_chunks
from densemble.polarimetry.merit.settings import Method, Tuning
from densemble.polarimetry.merit.tune import tune_method
from densemble.polarimetry.merit.tuned import TUNED
from densemble.settings import Settings
from densemble.storage.parquet import write_columns
from densemble.storage.shards import part_file


class Job(Settings):
    methods: list[Method]
    tuning: Tuning
    pools: Path
    tuned: Path
    """A row for each candidate that was tried; the winners are in its stamp."""


def run(job: Job) -> None:
    chunks = partial(pool_chunks, part_file(job.pools, "tuning"))
    scans = [tune_method(method, job.tuning, chunks) for method in job.methods]
    tried = [candidate for scan in scans for candidate in scan.candidates]
    columns = {
        "method": [candidate.name for candidate in tried],
        "lambda": np.array([candidate.exponent for candidate in tried], float),
        "cut": np.array([candidate.cut for candidate in tried], float),
        "fom_analytic": np.concatenate([scan.fom for scan in scans]),
    }
    provenance = {"tuning": job.tuning.model_dump(), "methods": [scan.best.model_dump() for scan in scans]}
    write_columns(job.tuned, columns, TUNED, provenance)
