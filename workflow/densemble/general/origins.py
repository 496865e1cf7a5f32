"""Which of the user's files, and which row of it, each stored example came from."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, read_columns, write_columns

ORIGINS = Format("origins of examples", 1)
_ROWS_NAMED = 10


def write_origins(folder: Path, name: str, files: Sequence[Path], lengths: Sequence[int]) -> None:
    path = folder / f"{name}-origins.parquet"
    write_columns(
        path, {"file": np.array([str(file) for file in files]), "rows": np.array(lengths)}, ORIGINS, {}
    )


def locate(folder: Path, name: str, rows: np.ndarray) -> Columns:
    """`file`, and `row` counted from 1, for `rows` that count from 0 through all the files."""
    origins = read_columns(folder / f"{name}-origins.parquet", ORIGINS)
    ends = origins["rows"].cumsum()
    index = np.searchsorted(ends, rows, "right")
    return {"file": origins["file"][index], "row": rows - (ends - origins["rows"])[index] + 1}


def wild_warnings(places: Columns) -> Iterator[str]:
    for file in dict.fromkeys(places["file"]):
        rows = places["row"][places["file"] == file]
        listed = ", ".join(map(str, rows[:_ROWS_NAMED])) + (", ..." if len(rows) > _ROWS_NAMED else "")
        count = f"{len(rows):,} rows have" if len(rows) > 1 else "1 row has"
        yield (
            f"{file}: {count} an input far from all the usual ones (row{'s' * (len(rows) > 1)} {listed}); "
            "such a value is clipped or replaced, and its row still counts"
        )
