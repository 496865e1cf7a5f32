"""Stokes spectra in OGIP's format, as HEASoft's extractor and ixpeobssim's xpbin write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from astropy.io import fits

from densemble.errors import InputError
from densemble.polarimetry.observation.response_files import CHANNELS
from densemble.tracks.fits_stream import read_layout, skim_keywords

_ENDINGS = re.compile(r"\.(pha|pi|grp|fits|arf|mrf|rmf)(\.gz)?$", re.IGNORECASE)
_NAMED = re.compile(r"(?:^|[_.-]|pha1)([iqu])(?=[_.-])", re.IGNORECASE)
# Grouping programs give a QUALITY of 2 to channels that are merely left over, and those are as good as any.
_BAD_QUALITY = (1, 5)


def kind_of(path: Path) -> str | None:
    """Either "spectrum" or "response", or None for any other file. Only the first headers are read."""
    words = {value.upper() for value in skim_keywords(path, r"EXTNAME|HDUCLAS1").values()}
    if "SPECTRUM" in words:
        return "spectrum"
    return "response" if words & {"RESPONSE", "SPECRESP", "MATRIX", "EBOUNDS", "MODFRESP"} else None


def files_in(folder: Path, kind: str) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if _ENDINGS.search(path.name)
        and not path.name.startswith(".")
        and path.is_file()
        and kind_of(path) == kind
    ]


def find_spectra(paths: Sequence[Path]) -> tuple[Path, ...]:
    """Among these files, and in those of these folders that hold no observation's events."""
    found: list[Path] = []
    for path in paths:
        if not path.is_dir():
            found += [path] * (kind_of(path) == "spectrum")
        elif not any(path.rglob("*_evt?_v[0-9][0-9].fits*")):
            found += files_in(path, "spectrum")
    for path in paths if found else ():
        if not (any(spectrum.parent == path for spectrum in found) if path.is_dir() else kind_of(path)):
            raise InputError(
                f"{path}: is no spectrum or response, so it cannot be added to {found[0]}; measure them apart"
            )
    return tuple(found)


@dataclass(frozen=True)
class Spectrum:
    """One Stokes parameter's counts in each PI channel. `variance` is None if the file states no errors."""

    path: Path
    header: dict[str, Any]
    parameter: str
    counts: np.ndarray
    variance: np.ndarray | None
    good: np.ndarray
    scale: np.ndarray
    """BACKSCAL × AREASCAL × EXPOSURE, in proportion to which a background is subtracted."""
    good_times: np.ndarray | None

    @property
    def unit(self) -> str | None:
        return str(self.header.get("DETNAM", "")).strip().upper() or None

    def name_of(self, keyword: str) -> str | None:
        """What RESPFILE, ANCRFILE or BACKFILE says, if anything."""
        name = str(self.header.get(keyword) or "").strip()
        return None if name.lower() in ("", "none") else re.sub(r"(\{\d+\}|\[.*\])$", "", name)

    def named(self, keyword: str) -> Path | None:
        """That file. A path from another machine is looked for beside the spectrum."""
        if not (name := self.name_of(keyword)):
            return None
        places = (self.path.parent / name, self.path.parent / PureWindowsPath(name).name, Path(name))
        return next((p for place in places for p in (place, Path(f"{place}.gz")) if p.is_file()), None)


def companions(spectra: Sequence[Path]) -> tuple[Path, ...]:
    """The backgrounds and responses that a measurement may find by itself, for a workflow to watch."""
    keywords = ("BACKFILE", "ANCRFILE", "RESPFILE")
    named = (spectrum.named(keyword) for spectrum in read_spectra(spectra) for keyword in keywords)
    beside = (path for folder in {path.parent for path in spectra} for path in files_in(folder, "response"))
    return tuple(sorted({*filter(None, named), *beside}))


def read_spectra(paths: Sequence[Path]) -> list[Spectrum]:
    spectra = []
    for path in dict.fromkeys(paths):
        if "SPECTRUM" not in read_layout(path).tables:
            raise InputError(
                f"{path}: has no SPECTRUM table; give I, Q and U spectra, and no events with them"
            )
        with fits.open(path, memmap=False) as file:
            times = (
                np.column_stack([file["GTI"].data[end] for end in ("START", "STOP")])
                if "GTI" in file
                else None
            )
            spectra += [
                _spectrum(path, dict(file[0].header) | dict(table.header), table.data, times)
                for table in file
                if table.name == "SPECTRUM"
            ]
    return spectra


def _spectrum(path: Path, header: dict[str, Any], table: Any, good_times: np.ndarray | None) -> Spectrum:
    names = {name.upper() for name in table.names}
    if "CHANNEL" not in names or table["CHANNEL"].shape != (CHANNELS,) or not names & {"RATE", "COUNTS"}:
        raise InputError(
            f"{path}: is not one spectrum of IXPE's {CHANNELS} PI channels; give it as it was extracted, or "
            "grouped by grppha or ftgrouppha, but not rebinned"
        )
    if re.search("PHA1[QU]N", str(header.get("BINALG"))) or re.search(
        "mfact|modf", str(header.get("ANCRFILE"))
    ):
        raise InputError(
            f"{path}: holds Q/I or U/I; give xpbin's PHA1, PHA1Q and PHA1U, which are not normalised"
        )
    exposure = header.get("EXPOSURE")
    if not isinstance(exposure, int | float) or exposure <= 0:
        raise InputError(f"{path}: has no EXPOSURE; extract it again")

    def column(name: str, default: float) -> np.ndarray:
        values = table[name] if name in names else header.get(name, default)
        return np.broadcast_to(np.asarray(values, float), CHANNELS)

    to_counts = exposure if "RATE" in names else 1
    counts = to_counts * column("RATE" if "RATE" in names else "COUNTS", 0)
    variance = (to_counts * column("STAT_ERR", 0)) ** 2
    good = ~np.isin(column("QUALITY", 0), _BAD_QUALITY) & np.isfinite(counts) & np.isfinite(variance)
    if good_times is None and {"TSTART", "TSTOP"} <= header.keys():
        good_times = np.array([[header["TSTART"], header["TSTOP"]]], float)
    return Spectrum(
        path,
        header,
        _parameter(path, header),
        np.where(good, counts, 0),
        np.where(good, variance, 0) if variance[good].any() else None,
        good,
        exposure * column("BACKSCAL", 1) * column("AREASCAL", 1),
        good_times,
    )


def _parameter(path: Path, header: dict[str, Any]) -> str:
    if stated := re.fullmatch(r"stokes\s*:\s*([012])", str(header.get("XFLT0001")).strip(), re.IGNORECASE):
        return "IQU"[int(stated[1])]
    letters = re.findall("[IQU]", str(header.get("STOKESPR", ""))) or _NAMED.findall(path.name)
    if len(letters) != 1:
        raise InputError(
            f"{path}: does not say which Stokes parameter it holds; set XFLT0001 to Stokes:0, Stokes:1 or "
            "Stokes:2"
        )
    return str(letters[0]).upper()


def stokes_sets(spectra: Sequence[Spectrum]) -> list[tuple[Spectrum, ...]]:
    """I, Q and U of each extraction, which share their unit, exposure and region."""
    sets: dict[tuple[Any, ...], list[Spectrum]] = {}
    for spectrum in spectra:
        key = spectrum.unit, spectrum.header.get("TSTART"), float(f"{spectrum.scale.mean():.6g}")
        sets.setdefault(key, []).append(spectrum)
    for members in sets.values():
        members.sort(key=lambda spectrum: spectrum.parameter)
        if (held := "".join(spectrum.parameter for spectrum in members)) != "IQU":
            raise InputError(
                f"{', '.join(str(spectrum.path) for spectrum in members)}: of this unit, exposure and "
                f"BACKSCAL there are the spectra {', '.join(held)}; give one each of I, Q and U, and any "
                "background as --background"
            )
    return [tuple(members) for members in sets.values()]
