"""Parquet files with units, a format version and provenance."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densemble.errors import InputError
from densemble.storage.atomic import atomic_path
from densemble.storage.formats import Format

Columns = dict[str, np.ndarray]
_KEY = b"densemble"


@contextmanager
def table_writer(
    path: Path,
    form: Format,
    provenance: Mapping[str, Any],
    units: Mapping[str, str] | None = None,
    **parquet_options: Any,
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yield a function that appends columns as one row group. Call it at least once, if only with no rows."""
    _refuse_other_kind(path, form)
    stamp = {_KEY: json.dumps(form.stamp({**provenance, "units": dict(units or {})}))}
    options = {"compression": "zstd", "use_dictionary": False, "write_page_checksum": True, **parquet_options}
    with atomic_path(path) as partial, ExitStack() as stack:
        writer = None

        def append(columns: Mapping[str, Any]) -> None:
            nonlocal writer
            table = pa.table(dict(columns), metadata=stamp)
            writer = writer or stack.enter_context(pq.ParquetWriter(partial, table.schema, **options))
            writer.write_table(table)

        yield append


def _refuse_other_kind(path: Path, form: Format) -> None:
    """Tracks and their events are often named alike, and a mistyped output must not replace the tracks."""
    try:
        kind = read_stamp(path).get("kind", form.kind)
    except (InputError, OSError):
        return
    if kind != form.kind:
        raise InputError(f"{path}: holds {kind}, which {form.kind} would replace; choose another name")


def write_columns(
    path: Path,
    columns: Mapping[str, Any],
    form: Format,
    provenance: Mapping[str, Any],
    units: Mapping[str, str] | None = None,
) -> None:
    with table_writer(path, form, provenance, units) as append:
        append(columns)


@contextmanager
def open_parquet(path: Path | pa.Buffer, form: Format | None = None) -> Iterator[pq.ParquetFile]:
    """Open a file or its bytes, check that it is of kind `form`, and turn damage into a message."""
    is_file = not isinstance(path, pa.Buffer)
    try:
        # By default Arrow would hold all that a pass over the file has read, and whole row groups at a time.
        options = {"page_checksum_verification": True, "pre_buffer": False, "buffer_size": 1 << 20}
        status = Path(path).stat() if is_file else None
        footer = _footer(path, (status.st_ino, status.st_size, status.st_ctime_ns)) if status else None
        with pq.ParquetFile(path, metadata=footer, **options) as file:
            if form:
                form.check(stamp_of(file), path)
            yield file
    except (pa.ArrowException, OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
            raise
        cause = " ".join(str(error).split())
        message = f"truncated, damaged or not Parquet; copy or make it again ({cause})"
        raise InputError(f"{path}: {message}" if is_file else message) from None


@lru_cache(maxsize=8)
def _footer(path: Path, version: tuple[int, ...]) -> pq.FileMetaData:
    """Cached, since the footer lists every row group and a reader may reopen the file for each group."""
    return pq.read_metadata(path)


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def stamp_of(file: pq.ParquetFile) -> dict[str, Any]:
    """Kind, version, units and provenance; empty for a file from another program."""
    return json.loads((file.schema_arrow.metadata or {}).get(_KEY, b"{}"))


def read_stamp(path: Path, form: Format | None = None) -> dict[str, Any]:
    with open_parquet(path, form) as file:
        return stamp_of(file)


def read_columns(path: Path, form: Format | None = None, names: Sequence[str] | None = None) -> Columns:
    with open_parquet(path, form) as file:
        return _as_arrays(file.read(names, use_threads=False))


def iter_columns(
    path: Path, form: Format | None = None, names: Sequence[str] | None = None, rows: int = 1 << 18
) -> Iterator[Columns]:
    with open_parquet(path, form) as file:
        for batch in file.iter_batches(rows, columns=names, use_threads=False):
            yield _as_arrays(batch)


def _as_arrays(table: pa.Table | pa.RecordBatch) -> Columns:
    return {name: np.asarray(table[name]) for name in table.column_names}
