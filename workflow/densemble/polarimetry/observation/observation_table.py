"""A table of observations: a row for each file or folder. Rows of one name are measured together."""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from densemble.errors import InputError
from densemble.polarimetry.observation.caldb import caldb_folder
from densemble.polarimetry.observation.folder import expand
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.spectrum_files import companions, find_spectra
from densemble.storage.tables import Table, read_table
from densemble.tracks.fits_stream import skim_keywords

_REQUIRED = ("observation", "file")
_PER_FILE = ("level2", "barycentred", "rotation")
_PER_OBSERVATION = (
    "source_region",
    "background_region",
    "gti",
    "ephemeris",
    "phase_bins",
    "time_bins",
    "fit",
)
_NUMBERS, _TEXTS = ("rotation", "phase_bins", "time_bins"), ("observation", "fit")
_COLUMNS = (*_REQUIRED, *_PER_FILE, *_PER_OBSERVATION)
_PIXELS = {"PIX_PHAS", "PIX_PHAS_EQ"}
_IGNORED = ("", "notes", "note", "remarks", "comments", "comment")


@dataclass(frozen=True)
class Observation:
    """Folders have been replaced by their files. `tracks` are those of the `files` that need reconstructing.

    `also_read` are files that no path among the settings names, such as the backgrounds of spectra.
    """

    name: str
    files: tuple[Path, ...]
    tracks: tuple[Path, ...]
    analysis: Analysis
    also_read: tuple[Path, ...]


def read_observations(path: Path, shared: Mapping[str, Any]) -> list[Observation]:
    """`shared` holds settings of `Analysis` for all observations; the table's cells override them."""
    table = read_table(path)
    if unknown := [name for name in table.names if name.lower() not in (*_COLUMNS, *_IGNORED)]:
        raise InputError(
            f"{path}: the column {unknown[0]!r} means nothing here; use {', '.join(_COLUMNS)} or notes"
        )
    columns = {name: _cells(table, name) for name in _COLUMNS if name in _REQUIRED or table.has(name)}
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(columns["observation"]):
        rows.setdefault(unicodedata.normalize("NFKC", name or ""), []).append(row)
    return [_observation(table, columns, name, own, shared) for name, own in rows.items()]


def _cells(table: Table, name: str) -> list[Any]:
    """None stands for an empty cell."""
    if name in _NUMBERS:
        return [None if value != value else value for value in table.numbers(name, missing=True).tolist()]
    cells = [cell.strip() or None for cell in table.labels(name, missing=name not in _REQUIRED).tolist()]
    if name in _TEXTS:
        return cells
    paths = [Path(cell).expanduser() if cell else None for cell in cells]
    for row, path in enumerate(paths):
        if path and not (path.is_file() or (name == "file" and path.is_dir())):
            table.refuse(
                name, row, f"there is no file {path} (a relative path starts from the working folder)"
            )
    return paths


def _observation(
    table: Table, columns: Mapping[str, list[Any]], name: str, rows: list[int], shared: Mapping[str, Any]
) -> Observation:
    files, settings = [columns["file"][row] for row in rows], dict(shared)
    for place, file in enumerate(files):
        if file in files[:place]:
            table.refuse("file", rows[place], f"{file} is in observation {name!r} twice; delete this row")
    for column in columns.keys() - set(_REQUIRED):
        cells = [columns[column][row] for row in rows]
        given = list(dict.fromkeys(cell for cell in cells if cell is not None))
        if column == "rotation" and given:
            if None in cells:
                table.refuse(
                    column, rows[cells.index(None)], "other files of this observation have one; fill it in"
                )
            settings[column] = cells
        elif column in _PER_FILE and given:
            settings[column] = given
        elif len(given) > 1:
            table.refuse(
                column, rows[cells.index(given[1])], f"observation {name!r} has {given[0]} already; give one"
            )
        elif given:
            settings[column] = given[0]
    analysis = Analysis.parse(settings, f"{table.path}, observation {name!r}, with the study's analysis")
    for path in analysis.files():
        if not (path.is_file() or (path.is_dir() and path in analysis.unpolarized)):
            raise InputError(
                f"analysis: there is no file {path} (a relative path starts from the working folder)"
            )
    return _expanded(name, tuple(files), analysis)


def _expanded(name: str, paths: tuple[Path, ...], analysis: Analysis) -> Observation:
    """From names and headers alone, since planning must not read large files or fail on a damaged one."""
    spectra: tuple[Path, ...] = ()
    also_read = analysis.fit_files()
    with suppress(InputError):
        spectra = find_spectra(paths)
        also_read += companions(spectra)
    if spectra:
        files = (*spectra, *(path for path in paths if path.is_file() and path not in spectra))
        analysis = analysis.model_copy(update={"caldb": caldb_folder(analysis.caldb)})
        return Observation(name, files, (), analysis, also_read)
    files, level2 = expand(paths, analysis.uses_tracks)
    columns = {path: _columns(path) for path in files}
    tracks = tuple(
        p for p in files if "Q" not in columns[p] or (analysis.uses_tracks and _PIXELS & columns[p])
    )
    own = tuple(path for path in tracks if {"PI", "Q"} <= columns[path])
    caldb = caldb_folder(analysis.caldb) if analysis.caldb or tracks != files else None
    found = {"level2": tuple(dict.fromkeys((*analysis.level2, *level2, *own))), "caldb": caldb}
    return Observation(name, files, tracks, analysis.model_copy(update=found), also_read)


def _columns(path: Path) -> set[str]:
    try:
        return {column.upper() for column in skim_keywords(path, r"TTYPE\d+").values()}
    except InputError:
        return set()
