"""Two of four columns from a million rows, beside pandas, which is told the columns, the separator and the
decimal mark, and makes no checks. Imports are not counted. Each time is the least of three.
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._timing import time_call
from densemble.storage.tables import read_table, write_table

CLOCK = "seconds, on every core"
ROWS, WANTED = 1_000_000, ["mass", "weight"]


def reading(file, path, read, **options):
    ours = time_call(lambda: read_table(path).matrix(WANTED), 3)
    peer = time_call(lambda: read(path, **options), 3)
    np.testing.assert_allclose(ours.result, peer.result, rtol=1e-12)
    return {
        "file": file,
        "wall": ours.wall,
        "pandas' wall": peer.wall,
        "CPU": ours.cpu,
        "pandas' CPU": peer.cpu,
    }


def run():
    rng = np.random.default_rng(0)
    columns = {"mass": 91 + 2.5 * rng.standard_cauchy(ROWS), "weight": rng.random(ROWS)}
    columns |= {"sigma": rng.uniform(0.5, 2, ROWS), "run": np.arange(ROWS)}
    with tempfile.TemporaryDirectory() as folder:
        write_table(parquet := Path(folder, "a.parquet"), columns)
        write_table(csv := Path(folder, "a.csv"), columns)
        text = csv.read_bytes()
        forms = {
            "CSV": (text, {}),
            "CSV that ends in a comment": (text + b"# end\n", {"comment": "#"}),
            "Semicolons and decimal commas": (
                text.replace(b",", b";").replace(b".", b","),
                {"sep": ";", "decimal": ","},
            ),
            "Runs of spaces": (text.replace(b",", b"  "), {"sep": r"\s+"}),
            "Gzipped CSV": (gzip.compress(text, 1), {"compression": "gzip"}),
        }
        rows = []
        for name, (content, options) in forms.items():
            csv.write_bytes(content)
            rows.append(reading(name, csv, pd.read_csv, usecols=WANTED, **options))
        return [*rows, reading("Parquet", parquet, pd.read_parquet, columns=WANTED)]
