"""Reading two columns of a million rows, against pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._timing import time_call
from densemble.storage.tables import read_table, write_table

ROWS, WANTED = 1_000_000, ["mass", "weight"]


def reading(file, path, read, **options):
    ours = time_call(lambda: read_table(path).matrix(WANTED), 3)
    peer = time_call(lambda: read(path, **options), 3)
    return {"file": file, "densemble s": ours.wall, "CPU s": ours.cpu, "pandas s": peer.wall}


def run():
    rng = np.random.default_rng(0)
    columns = {"mass": 91 + 2.5 * rng.standard_cauchy(ROWS), "weight": rng.random(ROWS)}
    columns |= {"sigma": rng.uniform(0.5, 2, ROWS), "run": np.arange(ROWS)}
    with tempfile.TemporaryDirectory() as folder:
        csv, parquet, european = (Path(folder, name) for name in ("a.csv", "a.parquet", "b.csv"))
        write_table(csv, columns)
        write_table(parquet, columns)
        european.write_text(csv.read_text().replace(",", ";").replace(".", ","))
        return [
            reading("CSV", csv, pd.read_csv, usecols=WANTED),
            reading("CSV, decimal commas", european, pd.read_csv, usecols=WANTED, sep=";", decimal=","),
            reading("Parquet", parquet, pd.read_parquet, columns=WANTED),
        ]
