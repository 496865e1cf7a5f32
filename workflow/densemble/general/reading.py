"""Turn a user's arrays into checked examples. A bad value is named with its row, and no row is dropped."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from densemble.errors import InputError
from densemble.general.examples import BLOCK_VALUES, Examples
from densemble.general.settings import Inputs, Label, Shard, class_name
from densemble.statistics.arrays import unmasked
from densemble.storage.arrays import Arrays, open_arrays
from densemble.storage.columns import take
from densemble.storage.parquet import Columns
from densemble.storage.tables import Table, read_table

_ARRAY_FILES = (".npy", ".npz", ".parquet", ".parq", ".pq")


@contextmanager
def opened(
    source: Shard | Arrays, names: Sequence[str], label: Label | None, scratch: Path
) -> Iterator[Arrays]:
    """Files of arrays are read in chunks. Any other table is read whole."""
    if isinstance(source, Arrays):
        yield source
    elif isinstance(source, dict) or source.suffix.lower() in _ARRAY_FILES:
        with open_arrays(source, names, scratch) as arrays:
            yield arrays
    else:
        table, classes = read_table(source), label.columns if label and label.kind == "class" else ()
        columns = {name: _classes(table, name) if name in classes else table.numbers(name) for name in names}
        yield in_memory(columns, names, str(source))


def _classes(table: Table, name: str) -> np.ndarray:
    try:
        return table.numbers(name)
    except InputError:
        return table.labels(name)


def in_memory(given: Mapping[str, Any], names: Sequence[str], what: str) -> Arrays:
    """The arrays of these `names`, as if read from a file that messages call `what`."""
    columns = {}
    for name in names:
        if name not in given:
            raise InputError(
                f"{what}: no array or column {name!r} among {', '.join(map(repr, list(given)[:30]))}"
            )
        columns[name] = np.atleast_1d(unmasked(given[name]))
    rows = len(columns[names[0]])
    if not rows or any(len(values) != rows for values in columns.values()):
        found = ", ".join(f"{name!r} has {len(values):,}" for name, values in columns.items())
        raise InputError(f"{what}: the arrays need one row for each example, but {found}")

    def chunks(size: int) -> Iterator[Columns]:
        return (take(columns, np.s_[start : start + size]) for start in range(0, rows, size))

    return Arrays(dict.fromkeys(names, Path(what)), rows, chunks)


def read_examples(
    arrays: Arrays, inputs: Inputs, label: Label | None, covariates: Sequence[str]
) -> Iterator[Examples]:
    start = 0
    for columns in arrays.chunks_of_size(BLOCK_VALUES):
        chunk = _Chunk(arrays, columns, start)
        block = {"inputs": _inputs(chunk, inputs)}
        if label:
            block["labels"] = _labels(chunk, label)
        if covariates:
            block["covariates"] = np.hstack([chunk.column(name) for name in covariates])
        yield Examples(block)
        start += len(block["inputs"])


@dataclass(frozen=True)
class _Chunk:
    arrays: Arrays
    columns: Columns
    start: int

    def refuse(self, name: str, cause: str, row: int | None = None) -> NoReturn:
        place = "" if row is None else f", row {self.start + row + 1}"
        raise InputError(f"{self.arrays.files[name]}, {name!r}{place}: {cause}")

    def numbers(self, name: str, dtype: type = np.float64) -> np.ndarray:
        values = self.columns[name]
        if values.dtype.kind not in "biuf":
            self.refuse(name, "holds text, objects or complex numbers; save it as real numbers")
        with np.errstate(over="ignore"):
            values = values.astype(dtype)
        good = np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if not good.all():
            self.refuse(
                name, "a value is missing or not finite; fill it in or delete the row", int(good.argmin())
            )
        return values

    def matrix(self, names: Sequence[str], dtype: type = np.float64) -> np.ndarray:
        return np.hstack([self.numbers(name, dtype).reshape(len(self.columns[name]), -1) for name in names])

    def require_single(self, name: str) -> None:
        if (count := self.columns[name][0:1].size) != 1:
            self.refuse(name, f"has {count} values a row, where one is needed (only a vector label has more)")

    def column(self, name: str) -> np.ndarray:
        self.require_single(name)
        return self.matrix([name])


def _inputs(chunk: _Chunk, inputs: Inputs) -> np.ndarray:
    first, shapes = inputs.columns[0], {chunk.columns[name].shape[1:] for name in inputs.columns}
    if len(shapes) > 1 or shapes == {()}:
        values = chunk.matrix(inputs.columns, np.float32)
    elif len(inputs.columns) > 1:
        values = np.stack([chunk.numbers(name, np.float32) for name in inputs.columns], axis=1)
    else:
        values = chunk.numbers(first, np.float32)
    if inputs.shape and math.prod(inputs.shape) != values[0].size:
        chunk.refuse(
            first, f"an example has {values[0].size} values, which inputs.shape {inputs.shape} has not"
        )
    return values.reshape(len(values), *inputs.shape) if inputs.shape else values


def _labels(chunk: _Chunk, label: Label) -> np.ndarray:
    name = label.columns[0]
    if label.kind == "vector":
        return chunk.matrix(label.columns)
    if label.kind == "class":
        return _class_indices(chunk, name, label.classes)
    values = chunk.column(name) * label.radians_per_unit
    if label.unit == "radians" and (wide := np.abs(values[:, 0]) > 2 * math.tau).any():
        cause = "is more than two turns in radians; if the angles are in degrees, set label.unit"
        chunk.refuse(name, f"{values[wide][0, 0]:g} {cause}", int(wide.argmax()))
    return values


def _class_indices(chunk: _Chunk, name: str, classes: Sequence[str]) -> np.ndarray:
    chunk.require_single(name)
    known = {spelling: index for index, spelling in enumerate(classes)}
    spellings = [class_name(value) for value in chunk.columns[name].ravel().tolist()]
    indices = np.array([known.get(spelling, -1) for spelling in spellings])
    if indices[row := int(indices.argmin())] < 0:
        chunk.refuse(name, f"{spellings[row]!r} is not among label.classes ({', '.join(classes)})", row)
    return indices[:, None]
