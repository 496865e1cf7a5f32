"""A bare vector or matrix of numbers: from text, a NumPy file, or a histogram in a ROOT file."""

import csv
import re
from itertools import dropwhile
from pathlib import Path

import numpy as np
import pyarrow as pa

from densemble.errors import InputError, naming
from densemble.storage.layout import COMMENT
from densemble.storage.numerals import NumeralError, parse_numbers, possible_marks
from densemble.storage.streams import read_bytes
from densemble.storage.table_formats import open_root

_IN_ROOT_FILE = re.compile(r"(.*\.root):(.+)", re.IGNORECASE)


def file_of(path: Path) -> Path:
    """The file itself, where `path` may be FILE.root:HISTOGRAM."""
    return Path(named[1]) if (named := _IN_ROOT_FILE.fullmatch(str(path))) else path


def read_matrix(path: Path, errors: bool = False) -> np.ndarray:
    """A ROOT histogram gives its contents, or its `errors`, with underflow and overflow, and x in rows."""
    if named := _IN_ROOT_FILE.fullmatch(str(path)):
        with naming(path), open_root(file_of(path)) as file:
            known = file.keys(filter_classname=["TH1*", "TH2*"], cycle=False)
            if named[2] not in known:
                raise InputError(f"{path}: name one of its histograms ({', '.join(known) or 'it has none'})")
            values = file[named[2]].errors(flow=True) if errors else file[named[2]].values(flow=True)
    else:
        try:
            values = np.load(path).astype(float) if path.suffix.lower() == ".npy" else _from_text(path)
        except InputError:
            raise
        except (ValueError, EOFError):
            raise InputError(
                f"{path}: expected rows of equally many numbers, a .npy file, or FILE.root:HISTOGRAM"
            ) from None
    if not np.isfinite(values).all():
        raise InputError(f"{path}: a value is missing or infinite")
    return np.array(values, float)


def _from_text(path: Path) -> np.ndarray:
    """Comments, and lines of text above the numbers, are skipped."""
    lines = [
        line.strip() for line in read_bytes(path).decode("utf-8-sig").splitlines() if not COMMENT.match(line)
    ]
    lines = [line for line in lines if line.strip(",; \t")]
    separator = next((each for each in ";\t," if lines and each in lines[-1]), " ")
    cells = csv.reader((line.rstrip(separator) for line in lines), delimiter=separator, skipinitialspace=True)
    rows = list(
        dropwhile(lambda row: not any(map(possible_marks, row)), ([*map(str.strip, row)] for row in cells))
    )
    if not rows or len(set(map(len, rows))) > 1:
        raise ValueError
    try:
        numbers = parse_numbers(pa.array([cell for row in rows for cell in row]), separator)
    except NumeralError as error:
        raise InputError(
            f"{path}, row {error.index // len(rows[0]) + 1} of the numbers: {error.cause}"
        ) from None
    return numbers.to_numpy().reshape(len(rows), -1)
