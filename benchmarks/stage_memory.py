"""Peak memory and CPU time of the stages that stream their data, at two sizes, each in its own process."""

import importlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks._timing import time_alone
from densemble.stages.general import prepare
from tests.merit.toy_study import ToyStudy

CLOCK = "CPU seconds"
POOL_EVENTS = (360_000, 1_440_000)
IMAGES = (50_000, 200_000)


def _measure(job) -> dict:
    timing = time_alone(partial(importlib.import_module(type(job).__module__).run, job))
    return {"CPU s": timing.cpu, "peak MB": timing.peak_mb}


def _write_images(folder: Path, count: int) -> None:
    """As users save them: one array, or one row group."""
    images, labels = (
        np.random.default_rng(0).random((count, 32, 32), np.float32),
        np.arange(count, dtype=float),
    )
    np.savez(folder / "images.npz", inputs=images, labels=labels)
    flat = pa.FixedSizeListArray.from_arrays(images.ravel(), 1024)
    pq.write_table(
        pa.table({"inputs": flat, "labels": labels}), folder / "images.parquet", use_dictionary=False
    )


def run() -> list[dict]:
    rows = []
    for events, images in zip(POOL_EVENTS, IMAGES, strict=True):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            study = ToyStudy(folder).write_inputs(events)
            fits = study.bootstrap_job(200, jobs=4)
            jobs = {
                "gather": study.gather_job(),
                "tune": study.tune_job(),
                "bootstrap, 50 replicates": fits,
                "table": study.table_job([fits.replicates]),
            }
            rows += [{"stage": stage, "rows": events, **_measure(job)} for stage, job in jobs.items()]
            _write_images(folder, images)
            for file in sorted(folder.glob("images.*")):
                job = prepare.Job(files=[file], inputs={}, label={}, split={}, output=folder / "prepared")
                rows.append({"stage": f"prepare, {file.suffix}", "rows": images, **_measure(job)})
    return sorted(rows, key=lambda row: row["stage"])
