"""Each format of table, opened by its own library. `Table` adds the checks and the name of the file."""

import csv
import io
import pickletools
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densemble.errors import InputError
from densemble.storage.columns import matching
from densemble.storage.delimited import Delimited
from densemble.storage.parquet import open_parquet, stamp_of
from densemble.storage.streams import File, in_memory, open_stream, reading, unpacked, whole
from densemble.storage.typed import Typed, plain_cell


def open_source(path: Path, part: str | None) -> Typed | Delimited:
    """The first bytes tell the format. The name's ending only says what a damaged file should have been."""
    file = unpacked(path)
    with open_stream(file) as stream:
        start = stream.read(1 << 16)
    for signature, _, name, opener in _FORMATS:
        if re.match(signature, start):
            with reading(name), warnings.catch_warnings(action="ignore"):
                return opener(file, part)
    for _, endings, name, _ in _FORMATS:
        if path.suffix.lower() in endings.split():
            raise InputError(f"truncated, damaged or not {name}; copy or make it again")
    if start.startswith(b"\x93NUMPY") or path.suffix.lower() == ".json":
        raise InputError("NumPy and JSON files are not read as tables; save it as CSV or Parquet")
    return Delimited(whole(file))


def _chosen(parts: Collection[str], wanted: str | None, kind: str, usual: Collection[str] = ()) -> str:
    """The `wanted` part of a file, else its only part, else its only `usual` one."""
    if wanted:
        found = [list(parts)[index] for index in matching(list(parts), wanted.lstrip("/") or "/")]
    else:
        found = [name for name in parts if name in usual or len(parts) == 1]
    if len(found) == 1:
        return found[0]
    raise InputError(f"name one of its {kind} ({', '.join(parts) or 'it has none'}) with --tree, or `tree`")


def _parquet(file: File, _: str | None) -> Typed:
    def read(name: str) -> pa.ChunkedArray:
        with open_parquet(file) as opened:
            return opened.read([name], use_threads=False).column(0)

    with open_parquet(file) as opened:
        source = Typed(opened.schema_arrow.names, opened.metadata.num_rows, read)
        source.stamp = stamp_of(opened)
        source.may_hold_lists = any(map(pa.types.is_nested, opened.schema_arrow.types))
    return source


@contextmanager
def open_root(file: File) -> Iterator[Any]:
    try:
        import uproot
    except ImportError:
        raise InputError("ROOT files need uproot: pip install uproot") from None
    with open_stream(file) as stream, reading("ROOT"):
        yield uproot.open(stream)


def _root(file: File, tree: str | None) -> Typed:
    def read(name: str) -> pa.Array:
        import awkward

        with open_root(file) as opened:
            return awkward.to_arrow(opened[tree][name].array(), extensionarray=False)

    with open_root(file) as opened:
        trees = opened.keys(filter_classname=["TTree", "TNtuple*", "ROOT::RNTuple"], cycle=False)
        tree = _chosen(trees, tree, "trees")
        return Typed(opened[tree].keys(), opened[tree].num_entries, read)


def _fits(file: File, extension: str | None) -> Typed:
    from astropy.io import fits

    with fits.open(file if isinstance(file, Path) else io.BytesIO(file)) as units:
        names = [unit.name for unit in units]
        tables = {
            unit.name if unit.name and names.count(unit.name) == 1 else str(index): unit
            for index, unit in enumerate(units)
            if isinstance(unit, fits.BinTableHDU | fits.TableHDU)
        }
        unit = tables[_chosen(tables, extension, "table extensions", tables.keys() - {"GTI", "STDGTI"})]
        data = unit.data

    def read(name: str) -> np.ndarray:
        with reading("FITS"):
            values, column = data.field(name), data.columns[name]
        if isinstance(unit, fits.TableHDU):
            stored = np.strings.strip(np.asarray(data)[name])
            return np.ma.masked_array(values, np.isin(stored, [b"", str(column.null).strip().encode()]))
        if column.format.endswith("L"):
            return np.ma.masked_array(values, np.asarray(data)[name] == 0)
        if column.null is None or values.dtype.kind not in "iuf":
            return values
        # The standard's TNULL is the value before scaling, and astropy writes the one after it.
        return np.ma.masked_array(values, (np.asarray(data)[name] == column.null) | (values == column.null))

    return Typed(list(data.names), len(data), read)


def _hdf5(file: File, wanted: str | None) -> Typed:
    """A dataset with named fields, a group with a dataset for each column, or a data frame of pandas."""
    import h5py

    root = h5py.File(file if isinstance(file, Path) else io.BytesIO(file), "r")
    tables: dict[str, dict[str, tuple[Any, tuple[Any, ...]]]] = {}

    def add(path: str, item: Any) -> None:
        if (
            not (isinstance(item, h5py.Dataset) and item.shape)
            or "__table_column_meta__" in path
            or "/_i_" in path
        ):
            return
        group, _, name = path.rpartition("/")
        if "pandas_type" in item.parent.attrs:
            tables.setdefault(group, {}).update(_pandas_columns(item, name))
        elif item.dtype.names:
            tables[path] = {field: (item, (field,)) for field in item.dtype.names}
        else:
            tables.setdefault(group or "/", {})[name] = (item, ())

    def read(name: str) -> np.ndarray:
        dataset, steps = columns[name]
        with reading("HDF5"):
            try:
                values = dataset[steps[0] if steps else ()]
            except OSError:
                # pandas stores true and false as bit fields, which h5py reads only unconverted.
                if dataset.dtype.hasobject or dataset.dtype.itemsize != dataset.id.get_type().get_size():
                    raise
                values = np.empty(dataset.shape, dataset.dtype)
                dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, values, dataset.id.get_type())
                values = values[steps[0] if steps else ()]
        return values[:, steps[1]] if steps[1:] else values

    root.visititems(add)
    columns = tables[_chosen(tables, wanted, "datasets or groups")]
    lengths = {name: len(dataset) for name, (dataset, _) in columns.items()}
    # A group may hold other arrays beside its columns, such as the edges of bins.
    rows = max(sorted(lengths.values(), reverse=True), key=list(lengths.values()).count, default=0)
    return Typed([name for name in columns if lengths[name] == rows], rows, read)


def _pandas_columns(dataset: Any, name: str) -> Mapping[str, tuple[Any, tuple[Any, ...]]]:
    """Columns of one type lie side by side in a block. pandas' own reader would run the file's pickles."""
    if name.endswith("_values") and dataset.ndim == 2:
        labels = dataset.parent[name.replace("_values", "_items")]
        return {str(plain_cell(label)): (dataset, ((), index)) for index, label in enumerate(labels)}
    columns: dict[str, tuple[Any, tuple[Any, ...]]] = {}
    for field in dataset.dtype.names or ():
        if field.startswith("values_block_"):
            pickled = pickletools.genops(bytes(dataset.attrs[f"{field}_kind"]))
            labels = [str(label) for code, label, _ in pickled if re.search("UNICODE|STRING|INT", code.name)]
            columns |= {label: (dataset, (field, index)) for index, label in enumerate(labels)}
        else:
            columns[field] = (dataset, (field,))
    return columns


def _workbook(file: File, sheet: str | None) -> Delimited:
    """A sheet has titles, totals and numbers typed as text as a CSV file does, so it is read as one."""
    from python_calamine import CalamineWorkbook

    with open_stream(file) as stream:
        book = CalamineWorkbook.from_filelike(stream)
    sheets = {
        name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names
    }
    sheets = {name: rows for name, rows in sheets.items() if rows}
    numeric = [
        name for name, rows in sheets.items() if sum(float in map(type, row) for row in rows[:300]) > 1
    ]
    text = io.StringIO()
    csv.writer(text).writerows(
        map(_cell_text, row) for row in sheets[_chosen(sheets, sheet, "sheets", numeric)]
    )
    return Delimited(in_memory(io.BytesIO(text.getvalue().encode())), ",")


def _cell_text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).splitlines())


def _astropy(file: File, _: str | None, **options: str) -> Typed:
    from astropy.table import Table

    # Astropy would take a path for a URL or expand it, so it gets the bytes.
    return Typed.of(Table.read(io.BytesIO(whole(file)), **options))


# The first bytes, the endings that promise the format, its name in messages, and its reader.
_FORMATS: list[tuple[bytes, str, str, Callable[[File, str | None], Typed | Delimited]]] = [
    (rb"PAR1[\x00-\x1f]", ".parquet .parq .pq", "Parquet", _parquet),
    (rb"root\0", ".root", "ROOT", _root),
    (rb"SIMPLE  =", ".fits .fit .fts", "FITS", _fits),
    (rb"\x89HDF", ".h5 .hdf5", "HDF5", _hdf5),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", ".xlsx .xlsm .xls .ods", "a workbook", _workbook),
    (rb"(\xef\xbb\xbf)?# %ECSV", "", "ECSV", partial(_astropy, format="ecsv", engine="pyarrow")),
    (
        rb"(\\.*\n|[ \r]*\n)*(\|.*\|[ \r]*\n)+[^|\n]*\w[^|\n]*(\n|\Z)",
        "",
        "IPAC",
        partial(_astropy, format="ascii.ipac"),
    ),
    (
        rb"(?s)\s*<(\?xml|!--|VOTABLE).{0,2000}?VOTABLE",
        ".vot",
        "a VOTable",
        partial(_astropy, format="votable"),
    ),
    (
        rb"#\s+1 [A-Z].*\n#\s+\d+ [A-Z]",
        "",
        "a SExtractor catalogue",
        partial(_astropy, format="ascii.sextractor"),
    ),
    (rb"(?s).*\nByte-by-byte Description", "", "a CDS table", partial(_astropy, format="ascii.cds")),
]
