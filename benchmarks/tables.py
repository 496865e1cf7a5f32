"""Reading two columns of a large table against pandas, and `densemble fit` from start to end."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._timing import time_call, time_command
from densemble.storage.tables import read_table, write_table

ROWS = 1_000_000


def reading(task, path, **options):
    ours = time_call(lambda: read_table(path).matrix(["mass", "weight"]), 2)
    read = pd.read_parquet if path.suffix == ".parquet" else pd.read_csv
    peer = time_call(lambda: read(path, **options), 2)
    return {"task": task, "densemble (CPU s)": ours.cpu, "pandas (CPU s)": peer.cpu}


def fitting(task, path, *words):
    timing = time_command("fit", path, "--density", "cauchy", "--column", "mass", *words, threads=1)
    return {"task": task, "densemble (CPU s)": timing.cpu}


def run():
    rng = np.random.default_rng(0)
    columns = {"mass": 91 + 2.5 * rng.standard_cauchy(ROWS), "weight": rng.random(ROWS)}
    columns |= {"sigma": rng.uniform(0.5, 2, ROWS), "run": np.arange(ROWS)}
    with tempfile.TemporaryDirectory() as folder:
        csv, parquet, european, small = (
            Path(folder, name) for name in ("a.csv", "a.parquet", "b.csv", "c.csv")
        )
        write_table(csv, columns)
        write_table(parquet, columns)
        write_table(small, {name: values[:1000] for name, values in columns.items()})
        european.write_text(csv.read_text().replace(",", ";").replace(".", ","))
        wanted = ["mass", "weight"]
        return [
            reading("read 1 M rows, CSV", csv, usecols=wanted),
            reading(
                "read 1 M rows, semicolons and decimal commas", european, usecols=wanted, sep=";", decimal=","
            ),
            reading("read 1 M rows, Parquet", parquet, columns=wanted),
            fitting("fit 1,000 rows", small),
            fitting("fit 1,000 rows, with a plot", small, "--plot", Path(folder, "fit.png")),
            fitting("fit 1 M weighted rows", parquet, "--weight-column", "weight"),
            fitting("the same with 200 replicates", parquet, "--weight-column", "weight", "--bootstrap", 200),
            fitting("fit 1 M rows with noise", parquet, "--sigma-column", "sigma"),
        ]
