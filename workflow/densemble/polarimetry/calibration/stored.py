"""The calibration in a model's folder: `domain.json` and `response.parquet`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.domain import Domain
from densemble.polarimetry.calibration.response import HIGHEST_MEASURED, SUMS, EnergyScale, Response
from densemble.polarimetry.detector.atlas import Atlas
from densemble.storage.atomic import write_text
from densemble.storage.formats import Format
from densemble.storage.parquet import read_columns, read_stamp, table_writer

DOMAIN = Format("domains", 2)
RESPONSES = Format("responses", 2)
DOMAIN_FILE, RESPONSE_FILE = "domain.json", "response.parquet"
NOMINAL = "nominal"
RELEASED = Path(__file__).with_name("released")
"""The calibrations of models that were once bundled, by hash, for the events that they made."""


class Part(NamedTuple):
    """Which simulated events a response sums. A varied detector is named like `gain+` or `pressure-`."""

    detector: str
    scale: EnergyScale
    in_gas: bool


@dataclass(frozen=True)
class Calibration:
    """`provenance` holds the hash of the `model` that this belongs to, and what was simulated."""

    domain: Domain
    parts: dict[Part, Response]
    provenance: dict[str, Any]
    atlas: Atlas | None = None
    """For measuring a file's detector. Format 1 has none."""

    @property
    def states(self) -> dict[str, dict[str, float]]:
        """The values of each simulated detector, named as in `DetectorState`."""
        if "states" in self.provenance:
            return self.provenance["states"]
        # Format 1 varied two values alone. Its pressures are counted in steps, since nothing measures them.
        change, names = self.provenance["settings"]["gain_change"], {part.detector for part in self.parts}
        varied = {"gain+": 1 + change, "gain-": 1 - change, "pressure+": 1.0, "pressure-": -1.0}
        nominal = {"gain": 1.0, "pressure": 0.0}
        return {NOMINAL: nominal} | {
            name: nominal | {name[:-1]: at} for name, at in varied.items() if name in names
        }

    def energy_of_charge(self, pha: np.ndarray) -> np.ndarray:
        """The scale called "charge": keV at the nominal gain."""
        return np.polyval(self.provenance["charge_to_energy"], pha)

    def responses(self, scale: EnergyScale, gas_only: bool) -> dict[str, Response]:
        """The response of each simulated detector."""
        gas = {part.detector: sums for part, sums in self.parts.items() if part[1:] == (scale, True)}
        return gas if gas_only else {name: gas[name] + self.parts[Part(name, scale, False)] for name in gas}


def write_calibration(folder: Path, calibration: Calibration) -> None:
    atlas = calibration.atlas and calibration.atlas.model_dump(mode="json")
    domain = DOMAIN.stamp(
        {"model": calibration.provenance["model"], "domain": calibration.domain.model_dump(), "atlas": atlas}
    )
    write_text(folder / DOMAIN_FILE, json.dumps(domain))
    parts = [
        {**part._asdict(), "step": response.step, "generated": response.generated.tolist()}
        for part, response in calibration.parts.items()
    ]
    provenance = {**calibration.provenance, "parts": parts}
    with table_writer(folder / RESPONSE_FILE, RESPONSES, provenance, use_byte_stream_split=list(SUMS)) as add:
        for index, response in enumerate(calibration.parts.values()):
            cells = np.flatnonzero(response.count).astype(np.int32)
            sums = {name: getattr(response, name).ravel()[cells].astype(np.float32) for name in SUMS}
            add({"part": np.full(len(cells), index, np.int8), "cell": cells, **sums})


class KnownTracks(NamedTuple):
    """What `domain.json` says of the tracks that a model knows. Format 1 has no atlas."""

    domain: Domain | None = None
    atlas: Atlas | None = None


def read_known_tracks(folder: Path, model_hash: str) -> KnownTracks:
    """Both parts are None if the model has not been calibrated."""
    path = folder / DOMAIN_FILE
    if not path.exists():
        return KnownTracks()
    stamp = DOMAIN.read(path)
    _check_model(stamp, model_hash, path)
    return KnownTracks(
        Domain.parse(stamp["domain"], str(path)) if stamp.get("domain") else None,
        Atlas.parse(stamp["atlas"], str(path)) if stamp.get("atlas") else None,
    )


def read_calibration(folder: Path, model_hash: str) -> Calibration:
    domain, atlas = read_known_tracks(folder, model_hash)
    if domain is None:
        raise InputError(
            f"{folder}: this model has no calibration; use the folder that the workflow's calibrate rule "
            "writes, or give polarized calibration files"
        )
    path = folder / RESPONSE_FILE
    stamp, columns = read_stamp(path, RESPONSES), read_columns(path)
    _check_model(stamp, model_hash, path)
    parts = {}
    for index, part in enumerate(stamp.pop("parts")):
        size, rows = round(HIGHEST_MEASURED / part["step"]), columns["part"] == index
        sums = (np.bincount(columns["cell"][rows], columns[name][rows], size**2) for name in SUMS)
        response = Response(part["step"], np.array(part["generated"]), *(s.reshape(size, size) for s in sums))
        parts[Part(*(part[name] for name in Part._fields))] = response
    return Calibration(domain, parts, stamp, atlas)


def released_folder(model_hash: str) -> Path | None:
    """Where the calibration of a model that was once bundled is kept, for `read_calibration`."""
    return next((folder for folder in RELEASED.glob("*") if folder.name == model_hash), None)


def _check_model(stamp: Mapping[str, Any], model_hash: str, path: Path) -> None:
    if stamp["model"] != model_hash:
        raise InputError(
            f"{path}: made for model {stamp['model']}, not for model {model_hash} beside it; calibrate again"
        )
