"""A command replaces what densemble wrote, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from matplotlib.figure import Figure

KDE = ("kde", "events.csv", "--columns", "x")
SIMULATE = ("simulate", "--events", 5, "--energy", 3, "-o")


def foreign(path):
    if ".fits" in path.name:
        fits.PrimaryHDU(np.ones(3)).writeto(path)
    elif path.suffix in (".csv", ".parquet"):
        getattr(pd.DataFrame({"densemble": [1]}), f"to_{path.suffix[1:]}")(path)
    else:
        Figure().savefig(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "words",
    [
        *((*KDE, "-o", f"out.{ending}") for ending in ("csv", "parquet")),
        *((*KDE, "--plot", f"out.{ending}") for ending in ("png", "pdf", "svg")),
        *((*SIMULATE, f"out.{ending}") for ending in ("fits", "fits.gz", "parquet")),
    ],
    ids=lambda words: f"{words[0]} {words[-1]}",
)
def test_only_our_own_files_are_replaced(words, densemble, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": np.random.default_rng(0).normal(size=50)}).to_csv("events.csv", index=False)
    content = foreign(output := tmp_path / words[-1])
    result = densemble(*words)
    assert result.exit_code == 2 and "densemble did not write" in result.stderr
    assert output.read_bytes() == content
    output.unlink()
    assert [densemble(*words).exit_code for _ in range(2)] == [0, 0]
