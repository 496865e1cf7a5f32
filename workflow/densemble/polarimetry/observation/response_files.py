"""The mission's response files: what each is, when and for which events it holds, and its values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from astropy.io import fits

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import NETWORK_WEIGHT
from densemble.storage.parquet import Columns
from densemble.tracks.fits_stream import Table, open_stream, read_layout

CHANNELS, CHANNEL_WIDTH = 375, 0.04
MODEL_KEYWORD = "NNMODEL"
Kind = Literal["modf", "arf", "mrf", "rmf", "psf", "vign"]
KINDS: dict[Kind, str] = {
    "modf": "modulation factor",
    "arf": "effective area",
    "mrf": "modulated area (MRF)",
    "rmf": "response matrix",
    "psf": "point spread function",
    "vign": "vignetting table",
}
_CODE_NAMES: dict[str, Kind] = {"MODFACT": "modf", "MODSPECRESP": "mrf", "SPECRESP": "arf", "MATRIX": "rmf"}
_BY_COLUMN: dict[str, Kind] = {"MATRIX": "rmf", "MODFRESP": "modf", "VIGNETTING": "vign", "R_C": "psf"}
LAUNCH = datetime(2021, 12, 1)


@dataclass(frozen=True)
class ResponseFile:
    """A file as its keywords describe it. Values are read when they are first needed."""

    path: Path
    header: Mapping[str, Any]

    @classmethod
    def open(cls, path: Path) -> "ResponseFile":
        layout = read_layout(path)
        return cls(path, layout.primary | next((table.header for table in layout.tables.values()), {}))

    @cached_property
    def kind(self) -> Kind | None:
        columns = {value for key, value in self._words.items() if key.startswith("TTYPE")}
        if kind := next((kind for name, kind in _BY_COLUMN.items() if name in columns), None):
            return kind
        stated, coded = (
            self._words.get("IRFTYPE", "").lower(),
            _CODE_NAMES.get(self._words.get("CCNM0001", "")),
        )
        if "SPECRESP" not in columns or stated not in ("", *KINDS):
            return None
        named = re.search(r"\.(arf|mrf)(\.gz)?$", self.path.name.lower())
        # An MRF has an ARF's columns and unit, so any sign of one counts.
        signs = (coded, stated, named and named[1])
        if kind := next((kind for kind in ("modf", "mrf", "arf") if kind in signs), None):
            return kind
        in_cm2 = any(key.startswith("TUNIT") and "CM" in unit for key, unit in self._words.items())
        return "arf" if in_cm2 or self.curve[2].max() > 1 else "modf"

    @property
    def unit(self) -> str | None:
        return self._words.get("DETNAM")

    @cached_property
    def weights(self) -> str | None:
        """The column that events must be weighted by, "NONE" for no weights, or None if it does not say."""
        if column := self._words.get("POLWCOL"):
            return column
        # The responses that Peirson and Romani published for their network say that they are unweighted.
        if "nnw" in self.path.name.lower():
            return NETWORK_WEIGHT
        stated = self._boundary("WEIGHT")
        return stated and ("NONE" if stated in ("NONE", "UNWEIGHTED") else "W_MOM")

    @property
    def is_simple(self) -> bool:
        """Whether an area is for the sum of the weights, and not for the effective number of events."""
        return "SIMPLE" in f"{self._words.get('STOKESWT')} {self._boundary('WEIGHT')}"

    @property
    def is_gray(self) -> bool:
        return (self._boundary("FILTER") or self._words.get("FILTER")) == "GRAY"

    @property
    def is_ours(self) -> bool:
        return self._words.get("CREATOR", "").startswith("DENSEMBLE")

    @cached_property
    def start(self) -> datetime | None:
        """Of its epoch. A file that is dated before the launch claims no epoch."""
        try:
            start = datetime.fromisoformat(self._words["CVSD0001"])
        except (KeyError, ValueError):
            return None
        return start if start > LAUNCH else None

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each bin's lower and upper energy, and its value."""
        table = self._table("SPECRESP", "MODFRESP")
        with open_stream(self.path) as stream:
            rows = table.read_rows(stream, 0, table.rows)
        name = "SPECRESP" if "SPECRESP" in table.fields else "MODFRESP"
        low, high, values = (table.column(rows, n).astype(float) for n in ("ENERG_LO", "ENERG_HI", name))
        if not len(low) or not np.isfinite(values).all() or not (np.diff(low) > 0).all():
            raise InputError(f"{self.path}: its energies do not rise, or it has gaps; copy it again")
        return low, high, values

    def __call__(self, energy: np.ndarray) -> np.ndarray:
        """Linear between the bins' centres, and 0 beyond the file's range."""
        low, high, values = self.curve
        return np.interp(energy, (low + high) / 2, values) * ((energy >= low[0]) & (energy <= high[-1]))

    @cached_property
    def matrix(self) -> tuple[np.ndarray, np.ndarray]:
        """True energies, and for each the share of its events in each PI channel."""
        header, columns = self._table("MATRIX").header, self.arrays("MATRIX")
        if header.get("DETCHANS", CHANNELS) != CHANNELS:
            raise InputError(f"{self.path}: is not for IXPE's {CHANNELS} PI channels; give the mission's RMF")
        first = header.get(f"TLMIN{list(columns).index('F_CHAN') + 1}", 1)
        matrix = np.zeros((len(columns["MATRIX"]), CHANNELS))
        for row, groups in enumerate(columns["N_GRP"]):
            starts, counts = (np.atleast_1d(columns[name][row])[:groups] for name in ("F_CHAN", "N_CHAN"))
            runs = [
                np.arange(start, start + count) - first for start, count in zip(starts, counts, strict=True)
            ]
            channels = np.concatenate([np.empty(0, int), *runs]).clip(0, CHANNELS - 1)
            matrix[row, channels] = np.atleast_1d(columns["MATRIX"][row])[: len(channels)]
        return (columns["ENERG_LO"] + columns["ENERG_HI"]).astype(float) / 2, matrix

    def arrays(self, column: str) -> Columns:
        """All of the table that has this column."""
        data = fits.getdata(self.path, self._table(column).header["EXTNAME"], memmap=False)
        return {name.upper(): np.asarray(data[name]) for name in data.names}

    def mentions(self, word: bytes) -> bool:
        """Anywhere, as in its HISTORY."""
        with open_stream(self.path) as stream:
            return word in stream.read()

    def _table(self, *columns: str) -> Table:
        return next(table for table in read_layout(self.path).tables.values() if {*columns} & {*table.fields})

    @cached_property
    def _words(self) -> dict[str, str]:
        return {key: value.strip().upper() for key, value in self.header.items() if isinstance(value, str)}

    def _boundary(self, name: str) -> str | None:
        bounds = " ".join(value for key, value in self._words.items() if key.startswith("CBD"))
        stated = re.search(rf"{name}\((\w+)\)", bounds)
        return stated[1] if stated else None


def open_response(path: Path, kind: Kind) -> ResponseFile:
    """A file that a user gives as one of this kind."""
    file = ResponseFile.open(path)
    if file.kind != kind:
        found = f"is a{'n' * (file.kind == 'arf')} {KINDS[file.kind]}, so " if file.kind else ""
        raise InputError(f"{path}: {found}is no {KINDS[kind]}; give the right file, or a folder as --caldb")
    if kind == "modf" and file.curve[2].max() > 1:
        raise InputError(f"{path}: has values above 1, so is no modulation factor; give a modfact file")
    return file


@dataclass(frozen=True)
class Responses:
    """What calibrates one list. `modulation` is a modulation factor, or an MRF with the ARF it is `over`."""

    modulation: ResponseFile
    over: ResponseFile | None = None
    matrix: ResponseFile | None = None
    acceptance: ResponseFile | None = None

    def factor(self, energy: np.ndarray) -> np.ndarray:
        if self.over is None:
            return self.modulation(energy)
        area = self.over(energy)
        return np.divide(self.modulation(energy), area, out=np.zeros(len(area)), where=area > 0)

    def paths(self) -> list[Path]:
        return [file.path for file in (self.modulation, self.over, self.matrix, self.acceptance) if file]
