"""A bare vector or matrix of numbers: from text, a NumPy file, or a histogram in a ROOT file."""

import re
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.storage.tables import open_root

_IN_ROOT_FILE = re.compile(r"(.*\.root):(.+)", re.IGNORECASE)


def file_of(path: Path) -> Path:
    """Without the name of a histogram, as in file.root:name."""
    return Path(named[1]) if (named := _IN_ROOT_FILE.fullmatch(str(path))) else path


def read_matrix(path: Path, errors: bool = False) -> np.ndarray:
    """A ROOT histogram comes with its underflow and overflow, and x along the rows; or its `errors` do."""
    if named := _IN_ROOT_FILE.fullmatch(str(path)):
        with open_root(file_of(path)) as file:
            known = file.keys(filter_classname=["TH1*", "TH2*"], cycle=False)
            if named[2] not in known:
                raise InputError(f"{path}: name one of its histograms ({', '.join(known) or 'it has none'})")
            values = file[named[2]].errors(flow=True) if errors else file[named[2]].values(flow=True)
    else:
        try:
            values = np.load(path).astype(float) if path.suffix.lower() == ".npy" else _from_text(path)
        except (ValueError, EOFError):
            raise InputError(
                f"{path}: expected rows of equally many numbers with decimal points, a .npy file, or "
                "FILE.root:HISTOGRAM"
            ) from None
    if not np.isfinite(values).all():
        raise InputError(f"{path}: a value is missing or infinite")
    return np.array(values, float)


def _from_text(path: Path) -> np.ndarray:
    """One line of names may stand above the numbers."""
    lines = [line.partition("#")[0].strip(" \t,;") for line in path.read_text("utf-8-sig").splitlines()]
    rows = [re.split(r"\s*;\s*" if ";" in line else r"\s*,\s*|\s+", line) for line in lines if line]
    rows = [[cell.strip('"').replace(",", ".") for cell in row] for row in rows]
    named = bool(rows) and not any(re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", cell) for cell in rows[0])
    return np.array(rows[named:], float, ndmin=2)
