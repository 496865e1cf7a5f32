"""Users' named arrays in .npy, .npz or Parquet files, read a few rows at a time."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densemble.errors import InputError
from densemble.storage.columns import matching
from densemble.storage.parquet import Columns, open_parquet


@dataclass(frozen=True)
class Arrays:
    """Arrays of equal length. Each chunk holds the next rows of all of them, under the names asked for."""

    files: Mapping[str, Path]
    rows: int
    chunks: Callable[[int], Iterator[Columns]]

    def chunks_of_size(self, values: int) -> Iterator[Columns]:
        """Chunks of about this many values."""
        width = sum(array.size for array in next(self.chunks(1)).values())
        return self.chunks(math.ceil(values / max(width, 1)))


@contextmanager
def open_arrays(source: Path | Mapping[str, Path], names: Sequence[str], scratch: Path) -> Iterator[Arrays]:
    """`source` is one file, or a .npy file for each name. A .npz file is unpacked under `scratch`."""
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".partial-") as folder:
        if isinstance(source, Mapping):
            files = {
                name: source[_find(name, list(source), ", ".join(map(str, source.values())))]
                for name in names
            }
            arrays = _mapped(files, files)
        elif source.suffix.lower() == ".npy":
            if len(names) > 1:
                wanted = ", ".join(f"{name}: FILE.npy" for name in names)
                raise InputError(
                    f"{source}: a .npy file holds one array; name a file for each, as {{{wanted}}}"
                )
            arrays = _mapped({names[0]: source}, {names[0]: source})
        elif source.suffix.lower() == ".npz":
            arrays = _mapped(_unpack(source, names, Path(folder)), dict.fromkeys(names, source))
        elif source.suffix.lower() in (".parquet", ".parq", ".pq"):
            arrays = _parquet(source, names)
        else:
            raise InputError(
                f"{source}: examples are read from .npy, .npz or .parquet; save them as one of those"
            )
        if not arrays.rows:
            raise InputError(f"{arrays.files[names[0]]}: holds no examples")
        yield arrays


def _find(name: str, present: Sequence[str], source: object) -> str:
    matches = matching(present, name)
    if len(matches) != 1:
        raise InputError(f"{source}: no array or column {name!r} among {', '.join(map(repr, present[:30]))}")
    return present[matches[0]]


def _unpack(path: Path, names: Sequence[str], folder: Path) -> dict[str, Path]:
    files = {name: folder / f"{index}.npy" for index, name in enumerate(names)}
    try:
        with zipfile.ZipFile(path) as archive:
            present = [entry.removesuffix(".npy") for entry in archive.namelist() if entry.endswith(".npy")]
            for name, file in files.items():
                with archive.open(f"{_find(name, present, path)}.npy") as packed, file.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{path}: truncated, damaged or not a .npz file; copy or save it again") from None
    return files


def _mapped(files: Mapping[str, Path], origins: Mapping[str, Path]) -> Arrays:
    def load(name: str) -> np.ndarray:
        try:
            return np.atleast_1d(np.lib.format.open_memmap(files[name], "r"))
        except (ValueError, EOFError) as error:
            raise InputError(
                f"{origins[name]}: {name!r} is truncated, or is not a plain array of numbers or text; "
                f"save it again with numpy ({error})"
            ) from None

    lengths = {name: len(load(name)) for name in files}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} in {origins[name]} has {length:,}" for name, length in lengths.items())
        raise InputError(f"the arrays need one row for each example, but {found}")
    rows = max(lengths.values())

    def chunks(size: int) -> Iterator[Columns]:
        # Mapped afresh for each chunk, so that pages already read leave the process's memory.
        for start in range(0, rows, size):
            yield {name: np.array(load(name)[start : start + size]) for name in files}

    return Arrays(origins, rows, chunks)


def _parquet(path: Path, names: Sequence[str]) -> Arrays:
    with open_parquet(path) as file:
        columns = {name: _find(name, file.schema_arrow.names, path) for name in names}
        return Arrays(
            dict.fromkeys(names, path), file.metadata.num_rows, partial(_parquet_chunks, path, columns)
        )


def _parquet_chunks(path: Path, columns: Mapping[str, str], size: int) -> Iterator[Columns]:
    with open_parquet(path) as file:
        start = 0
        for batch in file.iter_batches(size, columns=list(set(columns.values())), use_threads=False):
            yield {name: _dense(batch[own], f"{path}, {own!r}", start) for name, own in columns.items()}
            start += len(batch)


def _dense(column: pa.Array, place: str, start: int) -> np.ndarray:
    """Nested lists as further axes. A missing number becomes NaN, and missing text None."""
    if isinstance(column, pa.FixedShapeTensorArray) and not column.null_count:
        return column.to_numpy_ndarray()
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    shape = [len(column)]
    while hasattr(column.type, "value_field"):
        lengths = np.asarray(pc.list_value_length(column).fill_null(0))
        if (odd := (lengths != np.median(lengths).astype(int)) | (lengths == 0)).any():
            row = start + odd.argmax() // math.prod(shape[1:]) + 1
            raise InputError(
                f"{place}, row {row}: missing, or not as long as the others; pad it or delete the row"
            )
        shape.append(lengths[0])
        column = column.flatten()
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return column.to_numpy(zero_copy_only=False).reshape(shape)
