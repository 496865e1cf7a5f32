"""Checked examples as Parquet blocks that can be shuffled, and the file and row that each came from."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densemble.storage.formats import Format
from densemble.storage.parquet import (
    Columns,
    open_parquet,
    read_columns,
    stamp_of,
    table_writer,
    write_columns,
)

EXAMPLES = Format("examples", 1)
BLOCK_VALUES = 1 << 19
_TYPES = {"inputs": np.float32, "labels": np.float64, "covariates": np.float64, "rows": np.int64}
ORIGINS = Format("origins of examples", 1)
_ROWS_NAMED = 10


@dataclass(frozen=True)
class Examples:
    """`inputs`, and where known `labels` (radians, or a class's index) and `covariates`, as columns.

    `rows` count from 0 through the files that the examples were read from.
    """

    arrays: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def take(self, chosen: np.ndarray | slice) -> "Examples":
        return Examples({name: values[chosen] for name, values in self.arrays.items()})

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: values.shape[1:] for name, values in self.arrays.items()}


@contextmanager
def examples_writer(
    path: Path, shapes: Mapping[str, Sequence[int]], provenance: Mapping[str, Any]
) -> Iterator[Callable[[Examples], None]]:
    """Yield a function that appends one block."""

    def as_bytes(name: str, values: np.ndarray) -> pa.Array:
        # Parquet's lists are an order of magnitude slower to read than a row of bytes.
        values = np.ascontiguousarray(values, _TYPES[name])
        return pa.Array.from_buffers(pa.binary(values[:1].nbytes), len(values), [None, pa.py_buffer(values)])

    with table_writer(
        path, EXAMPLES, {**provenance, "shapes": dict(shapes)}, write_statistics=False
    ) as append:
        yield lambda block: append({name: as_bytes(name, values) for name, values in block.arrays.items()})


class ExampleFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_parquet(path, EXAMPLES) as file:
            self.shapes = {name: tuple(shape) for name, shape in stamp_of(file)["shapes"].items()}
            self.block_sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]

    def load(self, blocks: Sequence[int]) -> Examples:
        with open_parquet(self.path) as file:
            return self._decode(file.read_row_groups(blocks, use_threads=False))

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[Examples]:
        with open_parquet(self.path) as file:
            for block in range(file.num_row_groups):
                yield self._decode(file.read_row_group(block, names, use_threads=False))

    def array(self, name: str, most: int | None = None) -> np.ndarray:
        """All of one array, or about `most` rows drawn from the whole file, which may be sorted."""
        share, rng = (most or np.inf) / sum(self.block_sizes), np.random.default_rng(0)
        blocks = (block.arrays[name] for block in self.blocks([name]))
        return np.concatenate([values[rng.random(len(values)) < share] for values in blocks])

    def fair_inputs(self) -> np.ndarray:
        """A random selection of the inputs that is large enough to learn their scaling from."""
        return self.array("inputs", max(64, 16 * BLOCK_VALUES // math.prod(self.shapes["inputs"])))

    def _decode(self, table: pa.Table) -> Examples:
        def array(name: str) -> np.ndarray:
            data = table[name].combine_chunks().buffers()[1]
            return np.frombuffer(data, _TYPES[name]).reshape(len(table), *self.shapes[name])

        return Examples({name: array(name) for name in table.column_names})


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
