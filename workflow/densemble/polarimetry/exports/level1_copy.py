"""A Level-1 file with the network's angle and weight, for HEASoft's chain. All other bytes are copied."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from astropy.io import fits
from tqdm import tqdm

from densemble.errors import InputError
from densemble.polarimetry.events import EVENTS
from densemble.polarimetry.observation.exposure import NETWORK_WEIGHT
from densemble.polarimetry.observation.response_files import MODEL_KEYWORD
from densemble.storage.atomic import atomic_path, refuse_overwrite
from densemble.storage.parquet import read_columns, read_stamp
from densemble.tracks.files import track_info
from densemble.tracks.fits_info import events_table
from densemble.tracks.fits_stream import FITS_BLOCK, Table, open_stream, parse_header

_ANGLE = "DETPHI2"
_ROWS, _BYTES = 1 << 16, 1 << 22
_NEW_TYPE = np.dtype(">f4")


def copy_name(level1: Path) -> str:
    return re.sub(r"(\.fits?)?(\.gz)?$", "", level1.name, count=1, flags=re.IGNORECASE) + "_nn.fits"


def export_level1_copies(
    files: Sequence[Path], folder: Path, model: Path | None = None, line: float | None = None
) -> list[Path]:
    """Write NAME_nn.fits and the events NAME_nn.parquet for each file, and return the events' paths."""
    # Torch takes seconds to import, and the workflow's copies, whose events exist, do not need it.
    from densemble.polarimetry.model import load_model
    from densemble.polarimetry.reconstruct import reconstruct_file

    copies = [folder / copy_name(file) for file in files]
    for file, copy in zip(files, copies, strict=True):
        if file.suffix.lower() == ".parquet":
            raise InputError(f"{file}: a Level-1 copy is made from a Level-1 FITS file; give that")
        if copies.count(copy) > 1:
            raise InputError(
                f"{file}: another input has the same name, and so would their copies; rename one"
            )
        track_info(file)
    network = load_model(model)
    for file, copy in zip(files, copies, strict=True):
        reconstruct_file(file, copy.with_suffix(".parquet"), network, line=line)
        write_level1_copy(file, copy.with_suffix(".parquet"), copy)
    return [copy.with_suffix(".parquet") for copy in copies]


def write_level1_copy(level1: Path | str, events: Path | str, output: Path | str) -> None:
    """`events` is the file's reconstruction. A flagged event gets no weight. The copy is not compressed."""
    level1, events, output = Path(level1), Path(events), Path(output)
    table, stamp = events_table(level1), read_stamp(events, EVENTS)
    refuse_overwrite(output, (level1, events))
    if not stamp.get("model"):
        raise InputError(f"{events}: holds no network's angles; reconstruct without --moments-only")
    columns = read_columns(events, names=["flag", "phi", "weight", *["time"] * ("TIME" in table.fields)])
    if len(columns["flag"]) != table.rows:
        raise _not_its_events(events, level1)
    values = {_ANGLE: columns["phi"], NETWORK_WEIGHT: columns["weight"] * (columns["flag"] == 0)}
    added = [name for name in values if name not in table.fields]

    with open_stream(level1) as source, atomic_path(output) as partial, partial.open("wb") as target:
        header = _copy_up_to(table, source, target)
        target.write(_widened(header, added, stamp["model"]).tostring().encode())
        for first in range(0, table.rows, _ROWS):
            rows = table.read_rows(source, first, min(_ROWS, table.rows - first))
            part = slice(first, first + len(rows))
            if "time" in columns and not np.array_equal(table.column(rows, "TIME"), columns["time"][part]):
                raise _not_its_events(events, level1)
            target.write(_filled(table, rows, {name: column[part] for name, column in values.items()}).data)
        _copy(source, target, table.header["PCOUNT"])
        source.read(-source.tell() % FITS_BLOCK)
        target.write(bytes(-target.tell() % FITS_BLOCK))
        shutil.copyfileobj(source, target, _BYTES)


def _not_its_events(events: Path, level1: Path) -> InputError:
    return InputError(f"{events}: not the events of {level1}; reconstruct that file again")


def _copy_up_to(table: Table, source: BinaryIO, target: BinaryIO) -> fits.Header:
    """Copy what precedes the table's header, and return that."""
    before = source.read(table.start)
    start = max(
        place for place in range(0, table.start, FITS_BLOCK) if before.startswith(b"XTENSION=", place)
    )
    target.write(before[:start])
    return parse_header(before[start:])


def _widened(header: fits.Header, added: Sequence[str], model: str) -> fits.Header:
    for name in added:
        header["TFIELDS"] += 1
        number = header["TFIELDS"]
        header.update({f"TTYPE{number}": name, f"TFORM{number}": "E"})
        header.update({f"TUNIT{number}": "rad"} if name == _ANGLE else {})
    growth = len(added) * _NEW_TYPE.itemsize
    header["NAXIS1"] += growth
    if "THEAP" in header:
        header["THEAP"] += growth * header["NAXIS2"]
    for stale in ("CHECKSUM", "DATASUM"):
        header.remove(stale, ignore_missing=True)
    header[MODEL_KEYWORD] = (model, f"densemble model behind {_ANGLE} and {NETWORK_WEIGHT}")
    return header


def _filled(table: Table, rows: np.ndarray, values: dict[str, np.ndarray]) -> np.ndarray:
    added = []
    for name, column in values.items():
        if field := table.fields.get(name):
            if field.stored.kind != "f":
                raise InputError(
                    f"{table.path}: its {name} is not a column of real numbers; remove that column"
                )
            stored = ((column - field.zero) / field.scale).astype(field.stored)
            rows[:, field.offset : field.offset + field.stored.itemsize] = stored[:, None].view(np.uint8)
        else:
            added.append(column.astype(_NEW_TYPE)[:, None].view(np.uint8))
    return np.hstack([rows, *added])


def _copy(source: BinaryIO, target: BinaryIO, size: int) -> None:
    with tqdm(total=size, unit="B", unit_scale=True, delay=3, mininterval=1) as progress:
        for done in range(0, size, _BYTES):
            progress.update(target.write(source.read(min(_BYTES, size - done))))
