"""The event files in an observation's folder, as the archive names them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from densemble.errors import InputError

_NAME = re.compile(r"(?P<set>.+)_det(?P<unit>[123])_evt(?P<level>[12])_v(?P<version>\d+)\.fits(?P<gz>\.gz)?")
# Level 2 of an observation in parts has a set number that ends in 99, and Level 1 has 01, 02 and so on.
_PARTS = re.compile(r"(ixpe\d{6})\d\d")


@dataclass(frozen=True)
class UnitFiles:
    """One detector unit's files of one observation."""

    level1: tuple[Path, ...]
    level2: tuple[Path, ...]


def find_units(folder: Path) -> list[UnitFiles]:
    """Of each file the newest version, and of two copies the one that is not gzipped."""
    found = [
        (name, path)
        for path in sorted({*folder.rglob("*_evt?_v*"), *folder.glob("*/*_evt?_v*")})
        if (name := _NAME.fullmatch(path.name)) and not path.name.startswith(".")
    ]
    found.sort(key=lambda item: (int(item[0]["version"]), not item[0]["gz"], -len(item[1].parts)))
    newest = {(name["set"], name["unit"], name["level"]): path for name, path in found}
    units: dict[tuple[str, str], dict[str, dict[str, Path]]] = {}
    for (number, unit, level), path in sorted(newest.items()):
        units.setdefault((_PARTS.sub(r"\1", number), unit), {"1": {}, "2": {}})[level][number] = path
    if not units:
        raise InputError(
            f"{folder}: holds no file named like ixpe01001099_det1_evt2_v01.fits; give an observation's "
            "folder as the archive made it, or the files themselves"
        )
    return [UnitFiles(tuple(files["1"].values()), _whole(files["2"])) for files in units.values()]


def _whole(lists: dict[str, Path]) -> tuple[Path, ...]:
    return tuple(path for name, path in lists.items() if name.endswith("99")) or tuple(lists.values())


def expand(paths: tuple[Path, ...], tracks: bool) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
    """The files to measure, and the Level-2 files that select among the tracks of the folders."""
    files: list[Path] = []
    lists: list[Path] = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        for unit in find_units(path):
            if not unit.level2:
                raise InputError(
                    f"{unit.level1[0]}: {path} has no Level-2 file for it, which would give the good "
                    "events, their energies and the sky; download event_l2 too"
                )
            uses_tracks = tracks and bool(unit.level1)
            files += unit.level1 if uses_tracks else unit.level2
            lists += unit.level2 * uses_tracks
    return tuple(files), tuple(lists)


def level1_files(paths: Sequence[Path]) -> tuple[Path, ...]:
    """These paths, with each folder replaced by its Level-1 files."""
    files: list[Path] = []
    for path in paths:
        found = [file for unit in find_units(path) for file in unit.level1] if path.is_dir() else [path]
        if not found:
            raise InputError(
                f"{path}: has no Level-1 file, which holds the calibration sources; download event_l1"
            )
        files += found
    return tuple(files)
